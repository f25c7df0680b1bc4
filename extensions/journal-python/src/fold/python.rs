//! A fold that is written in Python.
//!
//! The engine runs without the GIL. Beside a busy thread, taking that back costs 5 ms each time, so
//! records are saved up and handed over many at once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use journal_checkpoint::folds;
use journal_core::{Fold, FoldId, LoadError, Record};
use pyo3::intern;
use pyo3::prelude::*;
use serde_json::value::RawValue;

use crate::callbacks;
use crate::error::{Error, Result};
use crate::json::{Dialect, Place, copy, decode, records_to_python, to_text};

/// How many bytes of records are saved up.
const MAX_PENDING_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct PythonFold {
    object: Arc<Py<PyAny>>,
    id: FoldId,
    branch: String,
    sees_undone: bool,
    max_pending_bytes: usize,
    /// The first exception from the fold's code. The engine can't carry it, so it waits here until the
    /// engine has returned.
    raised: Arc<Mutex<Option<PyErr>>>,
}

impl PythonFold {
    /// Takes an `agent_journal.Fold`. It fails if that lacks a name or a version of its own.
    pub fn new(fold: &Bound<'_, PyAny>, branch: &str) -> Result<Self> {
        let name: String = fold.getattr("name")?.extract()?;
        if name.is_empty() || folds::built_in(&name, branch).is_ok() {
            return Err(Error::invalid_option(
                "a fold's name can't be empty, or a built-in fold's",
            ));
        }
        Ok(Self {
            object: Arc::new(fold.clone().unbind()),
            id: FoldId::new(&name, fold.getattr("version")?.extract()?),
            branch: branch.to_owned(),
            sees_undone: fold.getattr("sees_undone")?.is_truthy()?,
            max_pending_bytes: MAX_PENDING_BYTES,
            raised: Arc::default(),
        })
    }

    /// The same fold, but one that fails at the very record that it refuses.
    pub fn applying_at_once(self) -> Self {
        Self { max_pending_bytes: 0, ..self }
    }

    /// Fails with the exception that the fold has raised since the last check, if any.
    pub fn check(&self) -> PyResult<()> {
        lock(&self.raised).take().map_or(Ok(()), Err)
    }

    /// Runs the fold's code with the GIL, and keeps any exception for the caller.
    fn run<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> Result<T>) -> Result<T, LoadError> {
        callbacks::run(|py| {
            work(self.object.bind(py)).map_err(|error| {
                lock(&self.raised).get_or_insert(error.into());
                "the fold raised an exception".into()
            })
        })
    }

    /// Has `state` take in the records that were saved up.
    pub fn settle(&self, state: &PythonState) -> Result<(), LoadError> {
        self.run(|fold| state.settled(fold).map(drop))
    }

    /// The state as an object that the caller may change.
    pub fn copy_of<'py>(&self, py: Python<'py>, state: &PythonState) -> Result<Bound<'py, PyAny>> {
        Ok(copy(&callbacks::run(|_| state.settled(self.object.bind(py)))?)?)
    }
}

impl Fold for PythonFold {
    type State = PythonState;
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

    fn accepts(&self, _: &Record) -> bool {
        true
    }

    fn init(&self) -> PythonState {
        PythonState::default()
    }

    fn apply(&self, state: &mut PythonState, record: &Record) {
        // The engine calls only `try_apply`, and an exception is kept in `raised` either way.
        let _ = self.try_apply(state, record);
    }

    fn try_apply(&self, state: &mut PythonState, record: &Record) -> Result<(), LoadError> {
        let progress = state.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        progress.pending.push(record.clone());
        progress.pending_bytes += record.line().len();
        if progress.pending_bytes >= self.max_pending_bytes { self.settle(state) } else { Ok(()) }
    }

    fn save(&self, state: &PythonState) -> Self::Snapshot {
        let text = self.run(|fold| {
            let snapshot = fold.call_method1("save", (state.settled(fold)?,))?;
            to_text(&snapshot, Dialect::Plain, Place::Named("snapshot"))
        });
        RawValue::from_string(text.ok()?).ok()
    }

    fn load(&self, snapshot: Self::Snapshot) -> Result<PythonState, LoadError> {
        let snapshot = snapshot.ok_or("the snapshot is null")?;
        let value = self.run(|fold| {
            Ok(fold.call_method1("load", (decode(fold.py(), snapshot.get())?,))?.unbind())
        })?;
        Ok(PythonState(Mutex::new(Progress { value: Some(value), ..Progress::default() })))
    }
}

/// Only one thread has a state at a time. The mutex lets `&self` settle it.
#[derive(Default)]
pub struct PythonState(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    /// `None` until the fold's `init` has been called.
    value: Option<Py<PyAny>>,
    /// The records that `value` has not taken in yet.
    pending: Vec<Record>,
    pending_bytes: usize,
}

/// Python's `==` on the fold's own objects, which must have taken in every record.
impl PartialEq for PythonState {
    fn eq(&self, other: &Self) -> bool {
        callbacks::run(|py| {
            let [this, other] =
                [self, other].map(|it| lock(&it.0).value.as_ref().map(|it| it.clone_ref(py)));
            this.zip(other).is_some_and(|(this, other)| this.bind(py).eq(other).unwrap_or(false))
        })
    }
}

impl PythonState {
    /// The fold's own object, once it has taken in every record.
    fn settled<'py>(&self, fold: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let (py, mut progress) = (fold.py(), lock(&self.0));
        let pending = std::mem::take(&mut progress.pending);
        progress.pending_bytes = 0;
        let mut value = match progress.value.take() {
            Some(value) => value.into_bound(py),
            None => fold.call_method0("init")?,
        };
        let apply = fold.getattr(intern!(py, "apply"))?;
        for (record, as_dict) in pending.iter().zip(records_to_python(py, &pending)?) {
            let returned = apply.call1((&value, as_dict)).inspect_err(|raised| {
                let note = format!("while folding the record at offset {}", record.offset());
                // The exception matters more than its note.
                let _ = raised.add_note(py, note);
            })?;
            if !returned.is_none() {
                value = returned;
            }
        }
        progress.value = Some(value.clone().unbind());
        Ok(value)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
