//! Calls on many sessions, of which one that fails stops no other.

use journal_core::SessionId;
use pyo3::prelude::*;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::json::to_python;
use crate::waiting::log_warning;

/// The failures of such a call.
#[derive(Default)]
pub struct Failures(Vec<Error>);

impl Failures {
    pub fn add(&mut self, error: impl Into<Error>) {
        self.0.push(error.into());
    }

    /// Adds an error whose own message may not name its session.
    pub fn add_for(&mut self, session: &SessionId, error: impl Into<Error>) {
        self.add(error.into().about(session));
    }

    /// Returns `result` if nothing has failed. Otherwise it raises the last failure, whose attribute `result`
    /// has the result, and logs the others.
    pub fn finish<'py>(
        mut self,
        py: Python<'py>,
        result: &impl Serialize,
    ) -> Result<Bound<'py, PyAny>> {
        let result = to_python(py, result)?;
        let Some(last) = self.0.pop() else { return Ok(result) };
        for failure in self.0 {
            log_warning(py, &PyErr::from(failure).value(py).to_string())?;
        }
        let last = PyErr::from(last);
        last.value(py).setattr("result", result)?;
        Err(last.into())
    }
}
