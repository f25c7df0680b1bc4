//! One type for every fold that Python can name, so that the engine is compiled once.

use std::sync::{Arc, Mutex, PoisonError};

use journal_core::{Fold, FoldId, LoadError, Record};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use serde_json::value::RawValue;

use crate::error::Result;

/// What differs between a fold in Python and a built-in one.
pub trait Rules: Send + Sync {
    fn accepts(&self, record: &Record) -> bool;
    fn init(&self) -> Box<dyn State>;
    fn load(&self, snapshot: &str) -> Result<Box<dyn State>, LoadError>;
}

/// A state, together with its fold.
pub trait State: Send + Sync {
    /// Takes in a record, now or at the next [`settle`](Self::settle).
    fn apply(&mut self, record: &Record) -> Result<(), LoadError>;

    /// Takes in the records that [`apply`](Self::apply) has put off.
    fn settle(&self) -> Result<(), LoadError> {
        Ok(())
    }

    /// The snapshot, unless it can't be made.
    fn save(&self) -> Option<Box<RawValue>>;

    /// The state as an object that the caller may change.
    fn to_python<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>>;
}

/// The first exception from a fold's code. The engine can't carry it, so it waits here until the
/// engine has returned.
#[derive(Clone, Default)]
pub struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    /// Keeps `exception`, and returns the error that stops the engine.
    pub fn keep(&self, exception: PyErr) -> LoadError {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(exception);
        "the fold raised an exception".into()
    }

    fn take(&self) -> Option<PyErr> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

#[derive(Clone)]
pub struct AnyFold {
    id: FoldId,
    branch: String,
    sees_undone: bool,
    rules: Arc<dyn Rules>,
    raised: Raised,
    applies_at_once: bool,
}

impl AnyFold {
    pub fn new(
        id: FoldId,
        branch: &str,
        sees_undone: bool,
        rules: impl Rules + 'static,
        raised: Raised,
    ) -> Self {
        let (branch, rules) = (branch.to_owned(), Arc::new(rules));
        Self { id, branch, sees_undone, rules, raised, applies_at_once: false }
    }

    /// The same fold, but one that fails at the very record that it refuses.
    pub fn applying_at_once(&self) -> Self {
        Self { applies_at_once: true, ..self.clone() }
    }

    /// Fails with the exception that the fold has raised since the last check, if any.
    pub fn check(&self) -> PyResult<()> {
        self.raised.take().map_or(Ok(()), Err)
    }

    /// Like [`check`](Self::check), but only for the likes of `KeyboardInterrupt`.
    pub fn check_interrupted(&self, py: Python<'_>) -> Result<()> {
        match self.check() {
            Err(raised) if !raised.is_instance_of::<PyException>(py) => Err(raised.into()),
            _ => Ok(()),
        }
    }
}

impl Fold for AnyFold {
    type State = Box<dyn State>;
    /// `None` is written as `null`, which the engine refuses for a snapshot.
    type Snapshot = Option<Box<RawValue>>;

    fn name(&self) -> &str {
        &self.id.name
    }

    fn version(&self) -> u32 {
        self.id.version
    }

    fn branch(&self) -> &str {
        &self.branch
    }

    fn sees_undone(&self) -> bool {
        self.sees_undone
    }

    fn accepts(&self, record: &Record) -> bool {
        self.rules.accepts(record)
    }

    fn init(&self) -> Self::State {
        self.rules.init()
    }

    fn apply(&self, state: &mut Self::State, record: &Record) {
        // The engine calls only `try_apply`, and an exception is kept in `raised` either way.
        let _ = self.try_apply(state, record);
    }

    fn try_apply(&self, state: &mut Self::State, record: &Record) -> Result<(), LoadError> {
        state.apply(record)?;
        if self.applies_at_once { state.settle() } else { Ok(()) }
    }

    fn save(&self, state: &Self::State) -> Self::Snapshot {
        state.save()
    }

    fn load(&self, snapshot: Self::Snapshot) -> Result<Self::State, LoadError> {
        self.rules.load(snapshot.ok_or("the snapshot is null")?.get())
    }
}
