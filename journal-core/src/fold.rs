//! The trait through which a harness plugs in its own state.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{FoldId, MAIN_BRANCH, Record};

/// Why a snapshot can't become a state. Its message is shown to people, so leave the snapshot's
/// content out of it.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

/// Builds a state from the conversational records of one branch.
///
/// **The law:** saving, loading and going on must give the same as never having stopped, in all
/// that `save` keeps. So `apply` depends on nothing but its arguments: no clock, no randomness.
pub trait Fold {
    /// What the harness works with.
    type State;
    /// What a checkpoint stores. It must serialize as a JSON object.
    type Snapshot: Serialize + DeserializeOwned;

    /// The name under which this fold's checkpoints are found.
    fn name(&self) -> &str;

    /// Raise this whenever `apply` or the snapshot changes, so that older snapshots are not used.
    fn version(&self) -> u32;

    /// The state before any record.
    fn init(&self) -> Self::State;

    /// Takes in the next conversational record.
    fn apply(&self, state: &mut Self::State, record: &Record);

    /// Makes the snapshot. This is the place to redact.
    fn save(&self, state: &Self::State) -> Self::Snapshot;

    /// Makes a state from a snapshot.
    fn load(&self, snapshot: Self::Snapshot) -> Result<Self::State, LoadError>;

    /// Writes the snapshot as JSON, which must be what [`save`](Self::save) would serialize to.
    ///
    /// Override it if `save` has to copy a large state. `out` fails once the snapshot passes the
    /// size limit, so that a state that can't fit is given up on early.
    fn write_snapshot(&self, state: &Self::State, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, &self.save(state))
    }

    /// The branch whose records the fold sees. [`OnBranch`] moves any fold to another.
    fn branch(&self) -> &str {
        MAIN_BRANCH
    }

    /// The name and the version together.
    fn id(&self) -> FoldId {
        FoldId::new(self.name(), self.version())
    }
}

/// A fold, applied to the named branch.
#[derive(Clone, Debug)]
pub struct OnBranch<F>(pub F, pub String);

impl<F: Fold> Fold for OnBranch<F> {
    type State = F::State;
    type Snapshot = F::Snapshot;

    fn name(&self) -> &str {
        self.0.name()
    }

    fn version(&self) -> u32 {
        self.0.version()
    }

    fn init(&self) -> F::State {
        self.0.init()
    }

    fn apply(&self, state: &mut F::State, record: &Record) {
        self.0.apply(state, record);
    }

    fn save(&self, state: &F::State) -> F::Snapshot {
        self.0.save(state)
    }

    fn load(&self, snapshot: F::Snapshot) -> Result<F::State, LoadError> {
        self.0.load(snapshot)
    }

    fn write_snapshot(&self, state: &F::State, out: &mut dyn Write) -> serde_json::Result<()> {
        self.0.write_snapshot(state, out)
    }

    fn branch(&self) -> &str {
        &self.1
    }
}
