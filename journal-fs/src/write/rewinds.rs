//! The check that an append makes of a rewind.

use journal_core::{Event, Line, Offset, Stamp, Target};

use crate::error::{Error, Result, RewindFault};
use crate::read::View;

/// A rewind that is about to be appended, and goes back to a record.
pub(crate) struct Rewind {
    to: Offset,
    branch: String,
}

impl Rewind {
    /// What `event` would be once stamped, if that is a rewind with a target to check.
    pub fn of(event: &Event, stamp: &Stamp<'_>) -> Option<Self> {
        let mut text = Vec::new();
        event.write_record(stamp, &mut text);
        let line = Line::scan(str::from_utf8(&text).ok()?).ok()?;
        match line.rewind()? {
            Target::After(to) if to > Offset::ZERO => {
                Some(Self { to, branch: line.branch().into_owned() })
            }
            _ => None,
        }
    }

    /// Refuses it, as the event at `index` of its call, unless its target is on its branch in
    /// `before`, which ends with the record before it.
    pub fn check(&self, before: &View, index: usize) -> Result<()> {
        let fault = match before.get(self.to)? {
            Some(target) if target.branch() == self.branch => return Ok(()),
            Some(_) => RewindFault::OtherBranch(self.to),
            None => RewindFault::NoSuchRecord { last: before.last_offset() },
        };
        Err(Error::InvalidRewind { index, fault })
    }
}
