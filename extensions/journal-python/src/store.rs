//! The sessions in a directory or a database.

use std::ffi::{OsStr, OsString};

use journal_checkpoint::{Durability, ForkOptions, Meta, Options, Overview, State};
use journal_core::{JsonBuf, Offset};
use journal_fs::Selection;
use journal_redact::Redaction;
use pyo3::prelude::*;
use serde_json::json;

use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::json::{Dialect, Place, to_python, to_text};
use crate::reader::Reader;
use crate::waiting::interruptibly;

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Store(pub journal_fs::Store);

impl Store {
    /// Lets go of the session's lock, if an adapter in this process has kept it from its last write.
    pub fn release(&self, py: Python<'_>, id: &str) -> Result<()> {
        let dir = self.0.session_dir(id)?;
        Ok(py.detach(|| journal_adapters::release_locks(Some(&dir)))?)
    }

    /// Like [`release`](Self::release), for every session. It is for work that takes in subagents.
    #[cfg(feature = "command")]
    pub fn release_all(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| journal_adapters::release_locks(Some(self.0.base())))?)
    }
}

/// The options for a session whose `meta.json` gets the keys of the dict `meta`, if it is created.
fn options_with_meta(meta: &Bound<'_, PyAny>) -> Result<Options> {
    let text = to_text(meta, Dialect::Plain, Place::Named("meta"))?;
    let meta = JsonBuf::parse(&text).map_err(Error::invalid_option)?;
    let mut options = Options::default();
    for (key, value) in meta.as_json().members() {
        options = options.meta(&key, value);
    }
    Ok(options)
}

/// The sessions with these ids and their subagents, or all sessions.
pub fn select(
    store: &journal_fs::Store,
    ids: Option<&[String]>,
) -> Result<Vec<journal_fs::Reader>> {
    if ids.is_some_and(<[_]>::is_empty) {
        return Ok(Vec::new());
    }
    let mut selection = Selection::default();
    for id in ids.unwrap_or_default() {
        // The slash makes it an exact id, where the command would take a prefix too.
        selection = selection.session(format!("{id}/"));
    }
    Ok(store.select(&selection)?)
}

#[pymethods]
impl Store {
    #[new]
    fn new(base: OsString) -> Result<Self> {
        Ok(Self(journal_postgres::store_at(base)?))
    }

    #[staticmethod]
    fn default_base() -> Result<OsString> {
        Ok(journal_postgres::default_base()?)
    }

    fn require_directory(&self) -> Result<()> {
        Ok(self.0.require_directory("`base`")?)
    }

    #[getter]
    fn is_directory(&self) -> bool {
        self.0.is_directory()
    }

    #[getter]
    fn base(&self) -> &OsStr {
        self.0.base().as_os_str()
    }

    #[pyo3(signature = (id, meta, *, create, exclusive, durability))]
    fn open(
        &self,
        id: &str,
        meta: &Bound<'_, PyAny>,
        create: bool,
        exclusive: bool,
        durability: &str,
    ) -> Result<Journal> {
        let durability = match durability {
            "synced" => Durability::Synced,
            "batched" => Durability::Batched,
            _ => return Err(Error::invalid_option("`durability` must be 'synced' or 'batched'")),
        };
        let options =
            options_with_meta(meta)?.create(create).exclusive(exclusive).durability(durability);
        self.release(meta.py(), id)?;
        Ok(Journal::new(meta.py().detach(|| self.0.open(id, options))?))
    }

    fn reader(&self, id: &str) -> Result<Reader> {
        Ok(Reader(self.0.reader(id)?))
    }

    fn list<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let store = self.0.clone();
        let overviews = interruptibly(py, move |_| Ok(store.list()?))?;
        to_python(py, &overviews.iter().map(row).collect::<Vec<_>>())
    }

    fn remove(&self, py: Python<'_>, id: &str) -> Result<()> {
        self.release(py, id)?;
        Ok(py.detach(|| self.0.remove(id).map(drop))?)
    }

    fn fork<'py>(
        &self,
        py: Python<'py>,
        source: String,
        new: String,
        at: Option<u64>,
        redact: Option<&str>,
    ) -> Result<Bound<'py, PyAny>> {
        let (store, pattern) = (self.0.clone(), redact.map(str::to_owned));
        let options = ForkOptions::default();
        let options = at.map_or(options, |at| options.at(Offset::new(at)));
        let forked = interruptibly(py, move |_| {
            Ok(match pattern.as_deref().map(Redaction::of_pattern).transpose()? {
                Some(redaction) => journal_redact::fork(&store, &source, &new, options, redaction)?,
                None => journal_checkpoint::fork(&store, &source, &new, options)?.into(),
            })
        })?;
        to_python(py, &forked)
    }
}

fn row(overview: &Overview) -> serde_json::Value {
    let meta = overview.meta.as_ref();
    json!({
        "session": overview.id,
        "title": meta.and_then(Meta::title),
        "first_prompt": overview.first_prompt,
        "cwd": meta.and_then(Meta::cwd),
        "git_branch": meta.and_then(Meta::git_branch),
        "records": overview.records,
        "bytes": overview.bytes,
        "last_activity": overview.last_activity,
        "pid": overview.writer_pid,
        "state": overview.state.map_or("unreadable", State::as_str),
        "error": overview.error.as_ref().map(journal_fs::Error::code),
    })
}
