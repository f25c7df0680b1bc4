//! Replacing the end of a conversation in one step, and with it any of its start.

use std::io;
use std::ops::RangeInclusive;

use journal_core::{AgentEvent, Event, IntoEvent, JsonBuf, Offset, Record};
use journal_fs::{BlobError, Error, Journal, Store};

use crate::error::Result;

/// The keys that a writer gives a record for its place in the journal.
const STAMPS: [&str; 4] = ["id", "hash", "prev_hash", "batch_size"];

/// Leaves the session with those conversational events of `live` that lie in `kept`, and then `new`.
/// `open_turn` is the turn that is open now, if it began after `kept`.
///
/// The session is replaced, so that the rest is gone from the disk. Where the file system can't do
/// that, the rest is undone by a rewind, in one batch with the new events.
pub fn compact(
    store: &Store,
    journal: &Journal,
    live: &[Record],
    kept: RangeInclusive<Offset>,
    open_turn: Option<&str>,
    new: &[String],
) -> Result<()> {
    let is_kept = |record: &&Record| {
        kept.contains(&record.offset()) && record.family().is_some_and(|family| family == "loop")
    };
    let copies = || events(live.iter().filter(is_kept).map(without_stamps));

    let draft = store.replacement(journal)?;
    draft.append_many(copies()?.into_iter().chain(events(new.iter().cloned())?))?;
    for hash in draft.latest()?.blobs()?.wanted() {
        match draft.share_blob(journal, &hash) {
            // Reading its item is an error, before and after.
            Err(BlobError::Missing { .. }) => {}
            shared => shared?,
        }
    }
    match draft.publish() {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::Unsupported => {}
        published => return Ok(published?),
    }

    // A rewind can undo only an end. To drop a start, it undoes everything.
    let (to, again) = match *kept.start() == Offset::FIRST {
        true => (*kept.end(), Vec::new()),
        false => (Offset::ZERO, copies()?),
    };
    let batch = [rewind_events(journal, to, open_turn)?, again, events(new.iter().cloned())?];
    journal.append_many(batch.into_iter().flatten())?;
    Ok(())
}

/// The events that go back to `to`. They first cancel `open_turn`, whose start that undoes.
pub fn rewind_events(journal: &Journal, to: Offset, open_turn: Option<&str>) -> Result<Vec<Event>> {
    let cancel = open_turn.map(|turn| AgentEvent::turn_canceled(turn, "rewound"));
    events(cancel.into_iter().chain([AgentEvent::rewind(to)]).map(|it| it.session(journal.id())))
}

fn events(events: impl Iterator<Item = impl IntoEvent>) -> Result<Vec<Event>> {
    Ok(events.map(IntoEvent::into_event).collect::<Result<_, _>>().map_err(Error::from)?)
}

fn without_stamps(record: &Record) -> JsonBuf {
    JsonBuf::object(record.json().members().filter(|(key, _)| !STAMPS.contains(&&**key)))
}
