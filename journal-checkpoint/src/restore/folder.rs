//! What the engine needs of a fold, whether that is typed, built in or another program's.

use journal_core::{Fold, JsonBuf, Record};

use crate::folds::{self, BuiltIn, JsonState};
use crate::{Error, Result, SnapshotFault};

/// Makes states, and folds records into them.
pub(crate) trait Folder {
    type State;

    /// The state before any record.
    fn init(&self) -> Result<Self::State>;

    fn load(&self, snapshot: JsonBuf) -> Result<Self::State, SnapshotFault>;

    /// Offers the fold a record of its branch, and returns whether it took it.
    fn offer(&self, state: &mut Self::State, record: &Record) -> Result<bool>;
}

/// A [`Fold`] as a [`Folder`].
pub(crate) struct Typed<'a, F>(pub &'a F);

impl<F: Fold> Folder for Typed<'_, F> {
    type State = F::State;

    fn init(&self) -> Result<F::State> {
        Ok(self.0.init())
    }

    fn load(&self, snapshot: JsonBuf) -> Result<F::State, SnapshotFault> {
        folds::load(self.0, snapshot.as_json())
    }

    fn offer(&self, state: &mut F::State, record: &Record) -> Result<bool> {
        let accepts = self.0.accepts(record);
        if accepts {
            let failed = |cause: journal_core::LoadError| Error::FoldFailed {
                offset: record.offset(),
                cause: cause.into(),
            };
            self.0.try_apply(state, record).map_err(failed)?;
        }
        Ok(accepts)
    }
}

impl Folder for BuiltIn {
    type State = Box<dyn JsonState>;

    fn init(&self) -> Result<Self::State> {
        (self.start)(None).map_err(Error::UnrestorableSnapshot)
    }

    fn load(&self, snapshot: JsonBuf) -> Result<Self::State, SnapshotFault> {
        (self.start)(Some(snapshot))
    }

    fn offer(&self, state: &mut Self::State, record: &Record) -> Result<bool> {
        state.offer(record).map_err(Error::UnrestorableSnapshot)
    }
}

/// A fold that this program doesn't have. Its state is the snapshot, and it takes no record.
pub(super) struct External;

impl Folder for External {
    type State = Option<JsonBuf>;

    fn init(&self) -> Result<Self::State> {
        Ok(None)
    }

    fn load(&self, snapshot: JsonBuf) -> Result<Self::State, SnapshotFault> {
        Ok(Some(snapshot))
    }

    fn offer(&self, _: &mut Self::State, _: &Record) -> Result<bool> {
        Ok(false)
    }
}
