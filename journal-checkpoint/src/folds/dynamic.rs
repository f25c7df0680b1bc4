//! A fold together with its state, behind a trait that can be an object.

use std::borrow::{Borrow, Cow};

use journal_core::{Fold, FoldId, Json, JsonBuf, Record};

use crate::{Error, Result, SnapshotFault, snapshot};

/// A fold and its state, for a caller who chooses the fold at run time. Saving and restoring work on
/// nothing else.
///
/// To write a fold, implement [`Fold`]. [`WithState`] makes one of these from any `Fold`, and
/// [`built_in`](super::built_in) from a name.
pub trait DynFold {
    /// As [`Fold::id`].
    fn id(&self) -> FoldId;

    /// As [`Fold::branch`].
    fn branch(&self) -> &str;

    /// As [`Fold::sees_undone`].
    fn sees_undone(&self) -> bool;

    /// Goes back to the state before any record.
    fn reset(&mut self);

    /// Takes the state from a snapshot. If it refuses the snapshot, the state stays as it was.
    fn load(&mut self, snapshot: JsonBuf) -> Result<(), SnapshotFault>;

    /// Takes in the next record of the branch, if the fold accepts it. After an error, the state is of
    /// no use until it is reset.
    fn offer(&mut self, record: &Record) -> Result<()>;

    /// The state as a JSON object on one line, which [`load`](Self::load) would take.
    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault>;

    /// The state as JSON, for a caller to read. That is its snapshot, but a built-in fold may leave out
    /// notes that only its own next steps need.
    fn state_json(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        self.snapshot()
    }

    /// Like [`state_json`](Self::state_json), but it may give up the state to spare a copy.
    fn take_state_json(&mut self) -> Result<Vec<u8>, SnapshotFault> {
        Ok(self.state_json()?.into_owned())
    }
}

/// A [`DynFold`] of any type.
pub type BoxedFold = Box<dyn DynFold + Send + Sync>;

impl<D: DynFold + ?Sized> DynFold for Box<D> {
    fn id(&self) -> FoldId {
        (**self).id()
    }

    fn branch(&self) -> &str {
        (**self).branch()
    }

    fn sees_undone(&self) -> bool {
        (**self).sees_undone()
    }

    fn reset(&mut self) {
        (**self).reset();
    }

    fn load(&mut self, snapshot: JsonBuf) -> Result<(), SnapshotFault> {
        (**self).load(snapshot)
    }

    fn offer(&mut self, record: &Record) -> Result<()> {
        (**self).offer(record)
    }

    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        (**self).snapshot()
    }

    fn state_json(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        (**self).state_json()
    }

    fn take_state_json(&mut self) -> Result<Vec<u8>, SnapshotFault> {
        (**self).take_state_json()
    }
}

/// Writes the state of a built-in fold for a caller to read.
pub(super) type Show<S> = fn(&mut S) -> serde_json::Result<Vec<u8>>;

/// A [`Fold`] and its state. `B` holds the fold, or borrows it.
#[derive(Debug)]
pub struct WithState<F: Fold, B = F> {
    fold: B,
    /// The state as of the last record that was offered.
    pub state: F::State,
    /// Only a built-in fold has this. Its snapshots are known to load again, which spares checking each.
    show: Option<Show<F::State>>,
}

impl<F: Fold, B: Borrow<F>> WithState<F, B> {
    /// The fold with its state before any record.
    pub fn new(fold: B) -> Self {
        Self { state: fold.borrow().init(), fold, show: None }
    }

    pub(super) fn built_in(fold: B, show: Show<F::State>) -> Self {
        Self { show: Some(show), ..Self::new(fold) }
    }

    /// The fold.
    pub fn fold(&self) -> &F {
        self.fold.borrow()
    }
}

impl<F: Fold, B: Borrow<F>> DynFold for WithState<F, B> {
    fn id(&self) -> FoldId {
        self.fold().id()
    }

    fn branch(&self) -> &str {
        self.fold().branch()
    }

    fn sees_undone(&self) -> bool {
        self.fold().sees_undone()
    }

    fn reset(&mut self) {
        self.state = self.fold().init();
    }

    fn load(&mut self, snapshot: JsonBuf) -> Result<(), SnapshotFault> {
        self.state = load(self.fold(), snapshot.as_json())?;
        Ok(())
    }

    fn offer(&mut self, record: &Record) -> Result<()> {
        let fold: &F = self.fold.borrow();
        if is_wanted(fold, record) { apply(fold, &mut self.state, record) } else { Ok(()) }
    }

    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        let mut bytes = Vec::new();
        if self.show.is_some() {
            let written = self.fold().write_snapshot(&self.state, &mut bytes);
            written.or(Err(SnapshotFault::Unserializable))?;
        } else {
            bytes = restorable_snapshot(self.fold(), &self.state)?.into_text().into_bytes();
        }
        Ok(bytes.into())
    }

    fn state_json(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        let Some(show) = self.show else { return self.snapshot() };
        Ok(show(&mut self.state).or(Err(SnapshotFault::Unserializable))?.into())
    }
}

fn is_wanted(fold: &impl Fold, record: &Record) -> bool {
    let sees_rewinds = || fold.sees_undone() || fold.sees_stopped_turns();
    (record.rewind().is_none() || sees_rewinds()) && fold.accepts(record)
}

/// Folds a record that the fold accepts.
pub(crate) fn apply<F: Fold>(fold: &F, state: &mut F::State, record: &Record) -> Result<()> {
    let applied = fold.try_apply(state, record);
    applied.map_err(|cause| Error::FoldFailed { offset: record.offset(), cause: cause.into() })
}

/// Makes a fold's state from a snapshot that has passed the checks on its text.
pub(crate) fn load<F: Fold>(fold: &F, snapshot: Json<'_>) -> Result<F::State, SnapshotFault> {
    let snapshot = snapshot.parse().map_err(SnapshotFault::wrong_type)?;
    fold.load(snapshot).map_err(|error| SnapshotFault::Refused(error.into()))
}

/// The snapshot of a fold's state, once it has been shown to load again.
pub(crate) fn restorable_snapshot<F: Fold>(
    fold: &F,
    state: &F::State,
) -> Result<JsonBuf, SnapshotFault> {
    let json = snapshot::encode(fold, state)?;
    load(fold, json.as_json())?;
    Ok(json)
}

/// Another program's fold. It accepts no record, so its state is the snapshot that it was given.
pub(crate) struct External {
    pub id: FoldId,
    pub branch: String,
    pub snapshot: Option<JsonBuf>,
}

impl External {
    pub fn new(id: FoldId, branch: &str) -> Self {
        Self { id, branch: branch.to_owned(), snapshot: None }
    }
}

impl DynFold for External {
    fn id(&self) -> FoldId {
        self.id.clone()
    }

    fn branch(&self) -> &str {
        &self.branch
    }

    fn sees_undone(&self) -> bool {
        false
    }

    fn reset(&mut self) {
        self.snapshot = None;
    }

    fn load(&mut self, snapshot: JsonBuf) -> Result<(), SnapshotFault> {
        self.snapshot = Some(snapshot);
        Ok(())
    }

    fn offer(&mut self, _: &Record) -> Result<()> {
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>, SnapshotFault> {
        Ok(self.snapshot.as_ref().ok_or(SnapshotFault::Unserializable)?.text().as_bytes().into())
    }
}
