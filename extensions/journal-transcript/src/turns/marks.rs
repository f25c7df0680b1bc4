//! Where earlier lines lie in the session, for the rewinds and compactions that name them.

use std::collections::VecDeque;

use journal_core::Offset;
use serde::{Deserialize, Serialize};

use crate::recent_map::CAPACITY;

/// A turn that has no end yet.
#[derive(Clone, Debug)]
pub(super) struct Unended {
    pub id: String,
    /// Whether it ends in a message so far, with no call waiting.
    pub is_answered: bool,
}

/// The point just before the events of a line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "SavedMark", into = "SavedMark")]
pub(super) struct Mark {
    pub line: u64,
    /// The line's `source_line`.
    pub at: Offset,
    /// The turn that was open on `main`.
    pub open: Option<Unended>,
    /// Whether the line's first event ends that turn.
    pub starts_with_end: bool,
}

/// There is a mark for most lines, so it is saved without the names of its fields.
type SavedMark = (u64, Offset, Option<(String, bool)>, bool);

impl From<SavedMark> for Mark {
    fn from((line, at, open, starts_with_end): SavedMark) -> Self {
        let open = open.map(|(id, is_answered)| Unended { id, is_answered });
        Self { line, at, open, starts_with_end }
    }
}

impl From<Mark> for SavedMark {
    fn from(mark: Mark) -> Self {
        let open = mark.open.map(|turn| (turn.id, turn.is_answered));
        (mark.line, mark.at, open, mark.starts_with_end)
    }
}

/// The marks of the most recent lines that gave events.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Marks(VecDeque<Mark>);

impl Marks {
    pub fn push(&mut self, mark: Mark) {
        if self.0.len() == CAPACITY {
            self.0.pop_front();
        }
        self.0.push_back(mark);
    }

    pub fn newest_line(&self) -> Option<u64> {
        self.0.back().map(|mark| mark.line)
    }

    /// Stops relying on the stored events of the newest line being the ones that it gave here.
    pub fn doubt_newest(&mut self) {
        if let Some(mark) = self.0.back_mut() {
            mark.starts_with_end = false;
        }
    }

    /// The point just before `line`, or `None` if no line has given an event since.
    pub fn before(&self, line: u64) -> Option<&Mark> {
        self.0.get(self.0.partition_point(|mark| mark.line < line))
    }
}
