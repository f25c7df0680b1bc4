//! A session's events, in a form that another session can be given by appending them.

use journal_core::{Line, Offset};

use super::restamp::{Restamper, without_keys};

/// Turns consecutive records into the lines to append to a new session, in which they mean the same.
///
/// An append refuses checkpoints and savepoints, so those are left out and the offsets shift. A
/// rewind's `to`, a compaction's `keep_from`, a `request_ref` and a `call_ref` follow their records.
/// The files of blobs are no part of the lines; [`fork`](crate::fork) takes those along.
#[derive(Debug, Default)]
pub struct EventLines {
    /// `None` until the first record.
    restamper: Option<Restamper>,
    /// The offset in the new session of the last line that was given.
    last: Offset,
    /// Whether any record so far is not at its own offset in the new session.
    has_shifted: bool,
    /// The last line that had to be changed.
    changed: String,
}

impl EventLines {
    /// The line to append for the next record, or `None` if it is left out. It is the stored line,
    /// unless an offset in its payload has changed: it then lacks `hash` and `prev_hash`.
    pub fn line_for<'a>(&'a mut self, record: &'a Line<impl AsRef<str>>) -> Option<&'a str> {
        let restamper =
            self.restamper.get_or_insert_with(|| Restamper::starting_at(record.offset()));
        if record.is_pointer() {
            return None;
        }
        self.last = self.last.next();
        self.has_shifted |= self.last != record.offset();
        let payload = if self.has_shifted { restamper.moved_payload(record) } else { None };
        restamper.copied(record, self.last);
        if payload.is_none() {
            return Some(record.line());
        }
        self.changed = without_keys(record, &["hash", "prev_hash"], payload).into_text();
        Some(&self.changed)
    }
}
