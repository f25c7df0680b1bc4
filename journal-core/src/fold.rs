//! The trait through which a harness plugs in its own state.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{FoldId, MAIN_BRANCH, Record};

/// Why a fold can't load a snapshot, or can't take in a record. Its message is shown to people, so
/// leave the content out of it.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

/// Builds a state from the records of one branch.
///
/// Undo takes no code here: a fold is given only the records that no rewind has undone.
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

    /// Which records of its branch the fold wants. Return `true` for all of them: decisions, costs,
    /// compactions, settings and your own events. The default is the
    /// [conversational](Record::is_conversational) ones alone.
    ///
    /// Raise the [`version`](Self::version) when you change this.
    fn accepts(&self, record: &Record) -> bool {
        record.is_conversational(&record.branch())
    }

    /// Whether the fold wants the records that a rewind has undone too, and the rewinds themselves,
    /// as one that counts spent tokens does.
    fn sees_undone(&self) -> bool {
        false
    }

    /// Whether the fold wants each rewind that has [stopped turns](Record::stopped_turns), though it sees
    /// no undone records. Only so can it recognise a reply that lands after its turn was undone.
    fn sees_stopped_turns(&self) -> bool {
        false
    }

    /// Takes in the next record that the fold accepts.
    fn apply(&self, state: &mut Self::State, record: &Record);

    /// What is called in place of [`apply`](Self::apply), for a fold that can fail. After an error
    /// the state is thrown away, and the caller gets `fold_failed`.
    fn try_apply(&self, state: &mut Self::State, record: &Record) -> Result<(), LoadError> {
        self.apply(state, record);
        Ok(())
    }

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

    fn accepts(&self, record: &Record) -> bool {
        self.0.accepts(record)
    }

    fn sees_undone(&self) -> bool {
        self.0.sees_undone()
    }

    fn sees_stopped_turns(&self) -> bool {
        self.0.sees_stopped_turns()
    }

    fn apply(&self, state: &mut F::State, record: &Record) {
        self.0.apply(state, record);
    }

    fn try_apply(&self, state: &mut F::State, record: &Record) -> Result<(), LoadError> {
        self.0.try_apply(state, record)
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
