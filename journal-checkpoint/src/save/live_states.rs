//! The states of the built-in folds that were checkpointed lately, kept up to date for next time.

use std::collections::VecDeque;
use std::fmt;

use journal_core::{FoldId, Offset, Record, SnapshotRef};

use crate::folds::JsonState;

/// How many states are kept, and how many bytes of snapshot they may come to together.
const MAX_STATES: usize = 256;
const MAX_BYTES: usize = SnapshotRef::MAX_BYTES;

/// A fold and a branch.
pub(super) type Key = (FoldId, String);

/// A state, and the last conversational record that counts for it.
pub(super) struct Live {
    pub state: Box<dyn JsonState>,
    pub tip: Option<Offset>,
}

/// The states, least recently used first. One that is dropped can be restored from its checkpoint.
#[derive(Default)]
pub(super) struct LiveStates(VecDeque<(Key, Live)>);

impl LiveStates {
    pub fn take(&mut self, key: &Key) -> Option<Live> {
        let index = self.0.iter().position(|(kept, _)| kept == key)?;
        self.0.remove(index).map(|(_, state)| state)
    }

    /// Keeps a state, which must have taken in every record that the others have.
    pub fn keep(&mut self, key: Key, state: Live) {
        self.0.push_back((key, state));
        self.trim();
    }

    /// Offers the next record to the states of its branch. A rewind drops them.
    pub fn offer(&mut self, record: &Record) {
        if record.is_pointer() {
            return;
        }
        let branch = record.branch();
        let tip = record.is_conversational(&branch).then(|| record.offset());
        self.0.retain_mut(|((_, its), live)| {
            if *its != branch {
                return true;
            }
            live.tip = live.tip.max(tip);
            // A state that fails is dropped, and whoever restores it next gets the error.
            record.rewind().is_none() && live.state.offer(record).is_ok()
        });
        self.trim();
    }

    fn trim(&mut self) {
        let mut bytes: usize = self.0.iter().map(|(_, live)| live.state.known_size()).sum();
        while (bytes > MAX_BYTES || self.0.len() > MAX_STATES)
            && let Some((_, live)) = self.0.pop_front()
        {
            bytes -= live.state.known_size();
        }
    }
}

impl fmt::Debug for LiveStates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(key, _)| key)).finish()
    }
}
