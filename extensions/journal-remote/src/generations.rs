//! The rule for two copies of which one has been replaced on purpose.
//!
//! A replacement keeps no hash of the old version, since that would cover the text that was to go. So the old version
//! is recognised by where it ended: its last offset, and that record's time.

use std::cmp::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::error::{Error, Result};
use crate::session_copy::SessionCopy;
use crate::target::Target;

const WENT_FURTHER: &str = "the old version has gone further than it had when it was replaced";
const IS_ANOTHER: &str = "the old version has other records than the one that was replaced";

/// What a transfer is to do with the receiver's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Add to it, if the records agree.
    Extend,
    Replace,
}

/// Fails unless the two are of one generation, or `sender` is a replacement of `receiver` and may take its place.
pub fn compare(
    sender: &dyn SessionCopy,
    receiver: &dyn SessionCopy,
    target: &Target,
) -> Result<Step> {
    let (session, url) = (sender.id().clone(), target.url.clone());
    match sender.generation()?.cmp(&receiver.generation()?) {
        Ordering::Equal => Ok(Step::Extend),
        Ordering::Less => Err(Error::Replaced { session, url, newer: target.receiver }),
        Ordering::Greater if !target.may_replace => {
            Err(Error::Replaced { session, url, newer: target.receiver.other() })
        }
        Ordering::Greater => match objection(sender, receiver)? {
            None => Ok(Step::Replace),
            Some(reason) => {
                let session = receiver.id().clone();
                Err(Error::NotReplaceable { session, url, older: target.receiver, reason })
            }
        },
    }
}

/// Why `old` may have records that the maker of `new` never saw, if it may.
fn objection(new: &dyn SessionCopy, old: &dyn SessionCopy) -> Result<Option<&'static str>> {
    let (meta, next) = (new.meta()?, old.generation()? + 1);
    let (end, end_ts) = (old.last_offset(), old.ts_at(old.last_offset())?);
    let has_same_origin =
        || Ok::<_, Error>(meta.first_created_at() == old.meta()?.first_created_at());
    let is_after = |limit: Option<i64>| end_ts.zip(limit).is_some_and(|(ts, limit)| ts > limit);

    let replacement = meta.replacements().into_iter().find(|it| it.generation >= next);
    let Some(replaced) = replacement.filter(|it| it.generation == next) else {
        // That replacement is too long ago to be remembered. It was made before the next one that is.
        let made_by = replacement.map_or(meta.created_at(), |it| it.created_at);
        return Ok(match has_same_origin()? {
            true => is_after(made_by.and_then(micros)).then_some(WENT_FURTHER),
            false => Some(IS_ANOTHER),
        });
    };
    let is_same = match end.cmp(&replaced.offset) {
        Ordering::Greater => return Ok(Some(WENT_FURTHER)),
        Ordering::Equal if replaced.ts.is_some() => end_ts == replaced.ts,
        Ordering::Equal => end_ts.is_none() && has_same_origin()?,
        // A redaction leaves each record in its place, so it shows what the old version had there.
        Ordering::Less
            if end_ts.is_some()
                && replaced.ts.is_some()
                && new.ts_at(replaced.offset)? == replaced.ts =>
        {
            new.ts_at(end)? == end_ts
        }
        Ordering::Less => !is_after(replaced.ts) && has_same_origin()?,
    };
    Ok((!is_same).then_some(IS_ANOTHER))
}

fn micros(time: SystemTime) -> Option<i64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_micros().try_into().ok()
}
