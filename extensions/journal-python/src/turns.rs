//! The appends that depend on what is open in a journal.

use std::sync::{Mutex, PoisonError};

use journal_checkpoint::{Keep, Rewound, Undo};
use journal_core::Offset;
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::journal::{Journal, append_options};
use crate::json::{event_texts, to_python};

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Turns {
    journal: Py<Journal>,
    /// Those that no thread is using, each with what it has read. The list is locked only under the GIL.
    idle: Mutex<Vec<journal_checkpoint::Turns>>,
}

/// Reads the arguments `keep` and `repeat`.
pub fn keep(keep: &str, repeat: Vec<u64>) -> Result<Keep> {
    match keep {
        "turns" => Ok(Keep::TurnsRepeating(repeat.into_iter().map(Offset::new).collect())),
        _ if !repeat.is_empty() => Err(Error::invalid_option("`repeat` needs keep='turns'")),
        "nothing" => Ok(Keep::Nothing),
        "waiting" => Ok(Keep::Waiting),
        _ => Err(Error::invalid_option("`keep` must be 'nothing', 'waiting' or 'turns'")),
    }
}

/// With no `to`, it undoes the newest turn.
pub fn undo(to: Option<u64>, key: Option<String>, events: &Bound<'_, PyAny>) -> Result<Undo> {
    let undo = to.map(Offset::new).map_or_else(Undo::last_turn, Undo::to);
    Ok(key.into_iter().fold(undo, Undo::key).then(event_texts(events)?))
}

pub fn rewound_to_python<'py>(
    py: Python<'py>,
    rewound: &Rewound,
    has_key: bool,
) -> Result<Bound<'py, PyAny>> {
    let result = to_python(py, rewound)?;
    if has_key {
        result.set_item("repeated", rewound.batch.is_repeated())?;
    }
    Ok(result)
}

impl Turns {
    /// Runs `work` without the GIL.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut journal_checkpoint::Turns) -> journal_checkpoint::Result<T> + Send,
    ) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let journal = self.journal.get().handle(py)?;
        let mut turns = idle().pop().unwrap_or_else(|| journal_checkpoint::Turns::new(&journal));
        let result = py.detach(|| work(&mut turns));
        idle().push(turns);
        Ok(result?)
    }
}

#[pymethods]
impl Turns {
    #[new]
    fn new(journal: Py<Journal>) -> Self {
        Self { journal, idle: Mutex::default() }
    }

    fn interrupted<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.run(py, |turns| turns.interrupted())?)
    }

    fn decide(
        &self,
        py: Python<'_>,
        request: u64,
        decision: &str,
        reason: Option<&str>,
    ) -> Result<u64> {
        Ok(self.run(py, |turns| turns.decide(Offset::new(request), decision, reason))?.get())
    }

    fn start(&self, py: Python<'_>, call: u64) -> Result<u64> {
        Ok(self.run(py, |turns| turns.start(Offset::new(call)))?.get())
    }

    /// Returns what `Journal.append_many` does.
    fn append_while_open(
        &self,
        turn_id: &str,
        events: &Bound<'_, PyAny>,
        key: Option<String>,
        expect: Option<u64>,
    ) -> Result<(u64, u64, bool)> {
        let (texts, options) = (event_texts(events)?, append_options(key, expect));
        let appended = self.run(events.py(), |it| it.append_while_open(turn_id, texts, options))?;
        Ok((appended.len(), appended.last().get(), appended.is_repeated()))
    }

    fn cancel<'py>(
        &self,
        py: Python<'py>,
        turn_id: &str,
        branch: &str,
    ) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.run(py, |turns| turns.cancel(branch, turn_id))?)
    }

    fn undo<'py>(
        &self,
        to: Option<u64>,
        branch: &str,
        key: Option<String>,
        events: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, has_key, undo) = (events.py(), key.is_some(), undo(to, key, events)?);
        rewound_to_python(py, &self.run(py, |turns| turns.undo(undo.branch(branch)))?, has_key)
    }

    fn close_interrupted<'py>(
        &self,
        py: Python<'py>,
        keep: &str,
        repeat: Vec<u64>,
    ) -> Result<Bound<'py, PyAny>> {
        let keep = self::keep(keep, repeat)?;
        to_python(py, &self.run(py, |turns| turns.close_interrupted(&keep))?)
    }

    fn take_up(&self, py: Python<'_>, offset: u64) -> Result<()> {
        let journal = self.journal.get().handle(py)?;
        Ok(py.detach(|| journal.take_up(Offset::new(offset)))?)
    }
}
