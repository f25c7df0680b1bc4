//! The states of the built-in folds that were checkpointed lately, kept up to date for next time.

use std::collections::VecDeque;
use std::fmt;

use journal_core::{FoldId, Record, SnapshotRef};

use crate::folds::JsonState;

/// How many states are kept, and how many bytes of snapshot they may come to together.
const MAX_STATES: usize = 256;
const MAX_BYTES: usize = SnapshotRef::MAX_BYTES;

/// A fold and a branch.
pub(super) type Key = (FoldId, String);

/// The states, least recently used first. One that is dropped can be restored from its checkpoint.
#[derive(Default)]
pub(super) struct LiveStates(VecDeque<(Key, Box<dyn JsonState>)>);

impl LiveStates {
    pub fn take(&mut self, key: &Key) -> Option<Box<dyn JsonState>> {
        let index = self.0.iter().position(|(kept, _)| kept == key)?;
        self.0.remove(index).map(|(_, state)| state)
    }

    /// Keeps a state, which must have taken in every record that the others have.
    pub fn keep(&mut self, key: Key, state: Box<dyn JsonState>) {
        self.0.push_back((key, state));
        self.trim();
    }

    /// Gives the next record to the states of its branch.
    pub fn apply(&mut self, record: &Record) {
        let branch = record.branch();
        if record.is_conversational(&branch) {
            // A state that fails is dropped, and whoever restores it next gets the error.
            self.0.retain_mut(|((_, its), state)| *its != branch || state.apply(record).is_ok());
            self.trim();
        }
    }

    fn trim(&mut self) {
        let mut bytes: usize = self.0.iter().map(|(_, state)| state.known_size()).sum();
        while (bytes > MAX_BYTES || self.0.len() > MAX_STATES)
            && let Some((_, state)) = self.0.pop_front()
        {
            bytes -= state.known_size();
        }
    }
}

impl fmt::Debug for LiveStates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(key, _)| key)).finish()
    }
}
