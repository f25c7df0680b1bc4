//! The fold that a caller names: a built-in one, or one that is written in Python.

use journal_checkpoint::Error::UnrestorableSnapshot;
use journal_checkpoint::folds::{self, BoxedFold, DynFold, WithState};
use pyo3::prelude::*;

use super::python::PythonFold;
use crate::error::Result;
use crate::json::decode;

/// What Python needs of a fold and its state, besides what the engine does.
pub trait State: DynFold + Send + Sync {
    /// Takes in the records that it has put off. An exception is left for [`Chosen::check`].
    fn settle(&self) {}

    /// The state as an object that the caller may change.
    fn to_python<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>>;
}

/// Python gets the state of a built-in fold as JSON.
impl State for BoxedFold {
    fn to_python<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        decode(py, &String::from_utf8_lossy(&self.state_json().map_err(UnrestorableSnapshot)?))
    }
}

impl State for WithState<PythonFold> {
    fn settle(&self) {
        let _ = self.fold().settle(&self.state);
    }

    fn to_python<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.fold().copy_of(py, &self.state)
    }
}

pub enum Chosen {
    BuiltIn { name: String, branch: String },
    Python(PythonFold),
}

impl Chosen {
    /// Takes a built-in fold's name, or an `agent_journal.Fold`.
    pub fn new(fold: &Bound<'_, PyAny>, branch: &str) -> Result<Self> {
        Ok(match fold.extract() {
            Ok(name) => Self::BuiltIn { name, branch: branch.to_owned() },
            Err(_) => Self::Python(PythonFold::new(fold, branch)?),
        })
    }

    /// The fold with its initial state. It fails with `unknown_fold` if no built-in fold has its name.
    pub fn start(&self) -> Result<Box<dyn State>> {
        Ok(match self {
            Self::BuiltIn { name, branch } => Box::new(folds::built_in(name, branch)?),
            Self::Python(fold) => Box::new(WithState::<PythonFold>::new(fold.clone())),
        })
    }

    /// Fails with the exception that the fold has raised since the last check, if any.
    pub fn check(&self) -> PyResult<()> {
        if let Self::Python(fold) = self { fold.check() } else { Ok(()) }
    }
}
