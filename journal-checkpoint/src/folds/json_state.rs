//! A fold's state for a caller who wants only its JSON, and does not know its type.

use std::borrow::Cow;

use journal_core::{Fold, Json, JsonBuf, Record};

use crate::SnapshotFault;

/// A fold and its state in one.
pub(crate) trait JsonState: Send + Sync {
    /// Offers the fold the next record of its branch, and returns whether it took it.
    fn offer(&mut self, record: &Record) -> Result<bool, SnapshotFault>;

    /// A size that the snapshot is known to have reached. It costs nothing to ask.
    fn known_size(&self) -> usize;

    /// The snapshot, on one line.
    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault>;

    /// Gives up the state for its snapshot.
    fn into_snapshot(mut self: Box<Self>) -> Result<Vec<u8>, SnapshotFault> {
        Ok(self.snapshot()?.into_owned())
    }
}

/// Makes a fold's state from a snapshot that has passed the checks on its text.
pub(crate) fn load<F: Fold>(fold: &F, snapshot: Json<'_>) -> Result<F::State, SnapshotFault> {
    let snapshot = snapshot.parse().map_err(SnapshotFault::wrong_type)?;
    fold.load(snapshot).map_err(|error| SnapshotFault::Refused(error.into()))
}

/// Any fold as a [`JsonState`].
pub(super) struct Typed<F: Fold> {
    fold: F,
    state: F::State,
    last_snapshot_size: usize,
}

impl<F: Fold<State: Send + Sync> + Default + Send + Sync + 'static> Typed<F> {
    pub fn start(snapshot: Option<JsonBuf>) -> Result<Box<dyn JsonState>, SnapshotFault> {
        let fold = F::default();
        let (state, last_snapshot_size) = match snapshot {
            Some(snapshot) => (load(&fold, snapshot.as_json())?, snapshot.text().len()),
            None => (fold.init(), 0),
        };
        Ok(Box::new(Self { fold, state, last_snapshot_size }))
    }
}

impl<F: Fold<State: Send + Sync> + Send + Sync> JsonState for Typed<F> {
    fn offer(&mut self, record: &Record) -> Result<bool, SnapshotFault> {
        let accepts = self.fold.accepts(record);
        if accepts {
            self.fold.apply(&mut self.state, record);
        }
        Ok(accepts)
    }

    fn known_size(&self) -> usize {
        self.last_snapshot_size
    }

    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        let mut bytes = Vec::new();
        self.fold.write_snapshot(&self.state, &mut bytes).or(Err(SnapshotFault::Unserializable))?;
        self.last_snapshot_size = bytes.len();
        Ok(bytes.into())
    }
}
