//! How far one fold has got on its branch, and how much of that no snapshot holds.

use journal_core::{Body, Checkpoint, Offset, Record, SnapshotRef};

use crate::Error;
use crate::folds::DynFold;
use crate::restore::Replay;

/// How much the unsaved records may grow while one turn or reserve holds up a checkpoint that is
/// due, before that is logged. A long turn gets there too, but one that was never ended always does.
const HELD_UP_GROWTH: u64 = 4;

/// What the [engine](super::engine::Engine) knows of one fold on one branch. Each part is found out
/// when a request first needs it, and kept up to date until the branch is rewound.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub unsaved: Option<Unsaved>,
    /// How the fold's state was reached. Without this, the fold has its initial state.
    pub replay: Option<Replay>,
    /// Why the fold has lost its state.
    pub failure: Option<Error>,
    /// Why the save that is due has not been made.
    obstacle: Option<Obstacle>,
    /// The last offset that a caller gave for a state of its own, which was found to be live.
    pub checked_live: Option<Offset>,
}

/// What has happened since the snapshot that a resume would start from.
#[derive(Debug, Default)]
pub(super) struct Unsaved {
    /// The pointer to that snapshot, or zero.
    pub since: Offset,
    pub file: Option<SnapshotRef>,
    pub snapshot_bytes: u64,
    /// The bytes of the records after the pointer, on all branches.
    pub bytes: u64,
    /// Whether any of those is an event of the branch.
    pub has_events: bool,
    /// Whether a new snapshot is needed at once: a newer one is gone or bad, or this one's pointer
    /// doesn't list what is open, so that a resume scans the whole history.
    pub is_urgent: bool,
}

impl Unsaved {
    pub fn after(pointer: &Checkpoint, snapshot_bytes: u64) -> Self {
        Self { since: pointer.offset, file: pointer.file(), snapshot_bytes, ..Self::default() }
    }

    /// Whether the records are more than both the snapshot and `min_bytes`.
    pub fn outweighs_snapshot(&self, min_bytes: u64) -> bool {
        self.has_events && self.bytes > self.snapshot_bytes.max(min_bytes)
    }
}

#[derive(Debug)]
struct Obstacle {
    error: Error,
    /// The unsaved bytes at which to log it next. A state that no snapshot could hold is not tried
    /// again before then.
    until: u64,
}

impl Progress {
    /// Takes in the journal's next record, and offers it to `fold` if that has its state.
    pub fn take(&mut self, fold: &mut dyn DynFold, record: &Record, is_live: bool) {
        let is_event = !record.is_pointer() && record.branch() == fold.branch();
        if is_event && record.rewind().is_some() {
            fold.reset();
            *self = Self::default();
            return;
        }
        if let Some(unsaved) = self.unsaved.as_mut().filter(|it| record.offset() > it.since) {
            unsaved.bytes += record.line().len() as u64 + 1;
            unsaved.has_events |= is_event;
        }
        // A compaction may make the state small enough for a snapshot.
        if is_event && self.obstacle.is_some() && matches!(record.body(), Body::Compaction { .. }) {
            self.obstacle = None;
        }
        if let Some(replay) = self.replay.as_mut().filter(|_| is_event && is_live)
            && let Err(error) = replay.offer(fold, record)
        {
            self.lose_state(fold, error);
        }
    }

    /// Throws the state away, so that nothing half applied can pass for it.
    pub fn lose_state(&mut self, fold: &mut dyn DynFold, error: Error) {
        fold.reset();
        (self.replay, self.failure) = (None, Some(error));
    }

    /// Notes that a pointer has been written.
    pub fn saved(&mut self, pointer: &Checkpoint, snapshot_bytes: u64) {
        (self.unsaved, self.obstacle) = (Some(Unsaved::after(pointer, snapshot_bytes)), None);
        if let Some(replay) = &mut self.replay {
            replay.state_bytes = snapshot_bytes;
        }
    }

    fn unsaved_bytes(&self) -> u64 {
        self.unsaved.as_ref().map_or(0, |unsaved| unsaved.bytes)
    }

    /// Why the last try at a snapshot failed, unless enough has happened since to try again.
    pub fn lasting_obstacle(&self) -> Option<&Error> {
        let obstacle = self.obstacle.as_ref().filter(|it| self.unsaved_bytes() <= it.until)?;
        Some(&obstacle.error).filter(|error| !error.is_retryable())
    }

    /// Remembers why a save that was due was skipped. Returns the unsaved bytes if it is time to log it.
    pub fn note_obstacle(&mut self, error: &Error) -> Option<u64> {
        let unsaved_bytes = self.unsaved_bytes();
        let earlier = self.obstacle.as_ref().filter(|it| it.error.offset() == error.offset());
        let (is_lasting, growth) = match earlier {
            _ if !error.is_retryable() => (true, 2),
            Some(earlier) if unsaved_bytes <= earlier.until => return None,
            Some(_) => (true, HELD_UP_GROWTH),
            None => (false, HELD_UP_GROWTH),
        };
        let until = unsaved_bytes.saturating_mul(growth);
        self.obstacle = Some(Obstacle { error: error.clone(), until });
        is_lasting.then_some(unsaved_bytes)
    }
}
