//! A fold's live state.

use journal_checkpoint::{Due, Reason, Skipped};
use journal_core::Offset;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use super::chosen::{Chosen, State};
use crate::error::Result;
use crate::journal::Journal;
use crate::json::to_python;
use crate::turns;
use crate::waiting::log_warning;

type Live = journal_checkpoint::DynProjection<Box<dyn State>>;

#[pyclass(module = "agent_journal._native")]
pub struct Projection {
    journal: Py<Journal>,
    fold: Chosen,
    /// `None` after the fold has raised, which may have left its state half changed.
    live: Option<Live>,
    /// Whether the last save that was due was skipped, and that has been logged.
    has_warned: bool,
}

/// Tells of the checkpoints that resuming had to pass over.
pub fn log_skipped(py: Python<'_>, skipped: &[Skipped]) -> PyResult<()> {
    skipped.iter().try_for_each(|skipped| log_warning(py, &skipped.error.to_string()))
}

impl Projection {
    /// Runs `work` without the GIL, having resumed first if need be. If the fold raises, the state
    /// is thrown away and that exception is the error.
    fn run<T: Send>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Live) -> journal_checkpoint::Result<T> + Send,
    ) -> Result<(T, &mut Live)> {
        let (result, live) = self.attempt(py, work)?;
        self.fold.check()?;
        let live = self.live.insert(live);
        Ok((result?, live))
    }

    /// Like [`run`](Self::run), for work that appends and must not be repeated. Once the work has
    /// succeeded, an exception of the fold is only logged, since the caller might try again.
    fn run_append<T: Send>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Live) -> journal_checkpoint::Result<T> + Send,
    ) -> Result<T> {
        let (result, live) = self.attempt(py, work)?;
        match self.fold.check() {
            Ok(()) => self.live = Some(live),
            Err(raised) if result.is_ok() && raised.is_instance_of::<PyException>(py) => {
                log_warning(
                    py,
                    &format!("the change is stored, but then the fold raised {raised}"),
                )?;
            }
            Err(raised) => return Err(raised.into()),
        }
        Ok(result?)
    }

    /// Takes the state out, and runs `work` on it. The caller must check whether the fold has raised.
    fn attempt<T: Send>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Live) -> journal_checkpoint::Result<T> + Send,
    ) -> Result<(journal_checkpoint::Result<T>, Live)> {
        let journal = self.journal.get().handle(py)?;
        let mut live = match self.live.take() {
            Some(live) => live,
            None => {
                let state = self.fold.start()?;
                let resumed = py.detach(|| Live::resume_dyn(&journal, state));
                self.fold.check()?;
                let live = resumed?;
                log_skipped(py, live.skipped())?;
                live
            }
        };
        let result = py.detach(|| work(&mut live));
        live.fold().settle();
        Ok((result, live))
    }

    fn catch_up(&mut self, py: Python<'_>) -> Result<&mut Live> {
        Ok(self.run(py, Live::catch_up_dyn)?.1)
    }
}

#[pymethods]
impl Projection {
    #[new]
    fn new(journal: Py<Journal>, fold: &Bound<'_, PyAny>, branch: &str) -> Result<Self> {
        let (py, fold) = (fold.py(), Chosen::new(fold, branch)?);
        let mut projection = Self { journal, fold, live: None, has_warned: false };
        projection.catch_up(py)?;
        Ok(projection)
    }

    #[getter]
    fn offset(&self) -> u64 {
        self.live.as_ref().map_or(0, |live| live.offset().get())
    }

    fn state<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.catch_up(py)?.fold().to_python(py)
    }

    fn interrupted<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.catch_up(py)?.interrupted())
    }

    fn close_interrupted<'py>(
        &mut self,
        py: Python<'py>,
        keep: &str,
        repeat: Vec<u64>,
    ) -> Result<Bound<'py, PyAny>> {
        let keep = turns::keep(keep, repeat)?;
        to_python(py, &self.run_append(py, |live| live.close_interrupted(&keep))?)
    }

    fn decide(&mut self, py: Python<'_>, request: u64, decision: &str) -> Result<u64> {
        Ok(self.run_append(py, |live| live.decide(Offset::new(request), decision))?.get())
    }

    fn undo<'py>(
        &mut self,
        to: Option<u64>,
        key: Option<String>,
        events: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, has_key, undo) = (events.py(), key.is_some(), turns::undo(to, key, events)?);
        turns::rewound_to_python(py, &self.run_append(py, |live| live.undo(undo))?, has_key)
    }

    fn checkpoint(&mut self, py: Python<'_>) -> Result<u64> {
        Ok(self.run(py, |live| live.checkpoint(Reason::Manual))?.0.offset.get())
    }

    fn savepoint(&mut self, py: Python<'_>) -> Result<u64> {
        Ok(self.run(py, |live| live.savepoint(Reason::Manual))?.0.offset.get())
    }

    fn save_if_due(&mut self, py: Python<'_>) -> Result<Option<u64>> {
        let (due, _) = self.run(py, Live::save_if_due)?;
        match due {
            Due::Written(pointer) => {
                self.has_warned = false;
                return Ok(Some(pointer.offset.get()));
            }
            Due::Skipped(why) if !self.has_warned => {
                self.has_warned = true;
                log_warning(py, &format!("a save is due, but {why}"))?;
            }
            Due::Skipped(_) | Due::NotYet => {}
        }
        Ok(None)
    }
}
