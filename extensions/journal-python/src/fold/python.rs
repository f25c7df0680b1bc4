//! A fold that is written in Python.
//!
//! The engine runs without the GIL. Beside a busy thread, taking that back costs 5 ms each time, so
//! records are saved up and handed over many at once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use journal_core::{FoldId, LoadError, Record};
use pyo3::intern;
use pyo3::prelude::*;
use serde_json::value::RawValue;

use super::any::{AnyFold, Raised, Rules, State};
use super::built_in;
use crate::callbacks;
use crate::error::{Error, Result};
use crate::json::{Dialect, Place, copy, decode, records_to_python, to_text};

/// How many bytes of records are saved up.
const MAX_PENDING_BYTES: usize = 256 << 10;

/// Takes an `agent_journal.Fold`. It fails if that lacks a name or a version of its own.
pub fn wrap(fold: &Bound<'_, PyAny>, branch: &str) -> Result<AnyFold> {
    let name: String = fold.getattr("name")?.extract()?;
    if name.is_empty() || built_in::named(&name, branch).is_ok() {
        return Err(Error::invalid_option("a fold's name can't be empty, or a built-in fold's"));
    }
    let id = FoldId::new(&name, fold.getattr("version")?.extract()?);
    let sees_undone = fold.getattr("sees_undone")?.is_truthy()?;
    let raised = Raised::default();
    let rules = PythonFold { object: Arc::new(fold.clone().unbind()), raised: raised.clone() };
    Ok(AnyFold::new(id, branch, sees_undone, rules, raised))
}

#[derive(Clone)]
struct PythonFold {
    object: Arc<Py<PyAny>>,
    raised: Raised,
}

impl PythonFold {
    /// Runs the fold's code with the GIL, and keeps any exception for the caller.
    fn run<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> Result<T>) -> Result<T, LoadError> {
        callbacks::run(|py| work(self.object.bind(py)).map_err(|it| self.raised.keep(it.into())))
    }

    fn state(&self, value: Option<Py<PyAny>>) -> Box<dyn State> {
        let progress = Progress { value, pending: Vec::new(), pending_bytes: 0 };
        Box::new(PythonState { fold: self.clone(), progress: Mutex::new(progress) })
    }
}

impl Rules for PythonFold {
    fn accepts(&self, _: &Record) -> bool {
        true
    }

    fn init(&self) -> Box<dyn State> {
        self.state(None)
    }

    fn load(&self, snapshot: &str) -> Result<Box<dyn State>, LoadError> {
        let value = self
            .run(|fold| Ok(fold.call_method1("load", (decode(fold.py(), snapshot)?,))?.unbind()))?;
        Ok(self.state(Some(value)))
    }
}

struct PythonState {
    fold: PythonFold,
    /// Only one thread has a state at a time. The mutex lets `&self` settle it.
    progress: Mutex<Progress>,
}

struct Progress {
    /// `None` until the fold's `init` has been called.
    value: Option<Py<PyAny>>,
    /// The records that `value` has not taken in yet.
    pending: Vec<Record>,
    pending_bytes: usize,
}

impl PythonState {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The fold's own object, once it has taken in every record.
    fn settled<'py>(&self, fold: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let (py, mut progress) = (fold.py(), self.progress());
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

impl State for PythonState {
    fn apply(&mut self, record: &Record) -> Result<(), LoadError> {
        let progress = self.progress.get_mut().unwrap_or_else(PoisonError::into_inner);
        progress.pending.push(record.clone());
        progress.pending_bytes += record.line().len();
        if progress.pending_bytes >= MAX_PENDING_BYTES { self.settle() } else { Ok(()) }
    }

    fn settle(&self) -> Result<(), LoadError> {
        self.fold.run(|fold| self.settled(fold).map(drop))
    }

    fn save(&self) -> Option<Box<RawValue>> {
        let text = self.fold.run(|fold| {
            let snapshot = fold.call_method1("save", (self.settled(fold)?,))?;
            to_text(&snapshot, Dialect::Plain, Place::Named("snapshot"))
        });
        RawValue::from_string(text.ok()?).ok()
    }

    fn to_python<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(copy(&callbacks::run(|_| self.settled(self.fold.object.bind(py)))?)?)
    }
}
