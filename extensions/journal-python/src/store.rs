//! The sessions in a directory or a database.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::time::Duration;

use journal_adapters::{Expiry, FrameworkId};
use journal_checkpoint::{Durability, ForkOptions, Meta, Options, Overview, State};
use journal_core::{JsonBuf, Offset};
use journal_fs::Selection;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_redact::Redaction;
use pyo3::prelude::*;
use serde_json::json;

use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::json::{Dialect, Place, decode_exact, to_python, to_text};
use crate::reader::Reader;
use crate::waiting::interruptibly;

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Store(pub journal_fs::Store);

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
        Ok(Journal::new(meta.py().detach(|| self.0.open(id, options))?))
    }

    fn reader(&self, id: &str) -> Result<Reader> {
        Ok(Reader(self.0.reader(id)?))
    }

    fn list<'py>(&self, py: Python<'py>, limit: Option<usize>) -> Result<Vec<Bound<'py, PyAny>>> {
        let (store, limit) = (self.0.clone(), limit.unwrap_or(usize::MAX));
        let (overviews, tools) = interruptibly(py, move |_| {
            let overviews = store.list_newest(limit)?;
            let tools = map_on_all_cores(&overviews, SESSIONS_PER_THREAD, |it| {
                journal_adapters::tool_of(&store.reader(&it.id).ok()?, it.meta.as_ref())
            });
            Ok((overviews, tools))
        })?;
        overviews.iter().zip(tools).map(|(overview, tool)| row(py, overview, tool)).collect()
    }

    /// It raises the last failure once it has done the rest, and logs the others.
    fn expire(
        &self,
        py: Python<'_>,
        idle: Duration,
        prefix: String,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let (store, expiry) = (self.0.clone(), Expiry { idle, prefix, dry_run, only: None });
        interruptibly(py, move |caller| {
            let mut names = Vec::new();
            let mut failures = journal_adapters::expire(&store, &expiry, |name, _| {
                names.push(name.to_string());
                if caller.has_left() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            let last = failures.pop();
            failures.into_iter().for_each(|failure| caller.warn(failure));
            names.sort();
            last.map_or(Ok(names), |failure| Err(failure.into()))
        })
    }

    fn remove(&self, py: Python<'_>, id: &str) -> Result<()> {
        Ok(py.detach(|| journal_import::remove(&self.0, id).map(drop))?)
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

fn row<'py>(py: Python<'py>, overview: &Overview, tool: Option<&str>) -> Result<Bound<'py, PyAny>> {
    let meta = overview.meta.as_ref();
    let known = FrameworkId::of(&overview.id, meta);
    let row = json!({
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
        "framework": known.as_ref().map(|known| known.framework.name()),
        "tool": tool,
        "rewritten": meta.is_some_and(journal_import::was_rewritten),
    });
    let row = to_python(py, &row)?;
    // An id may have a lone surrogate, which only exact JSON can spell.
    row.set_item("framework_id", known.map(|it| decode_exact(py, it.id.text())).transpose()?)?;
    Ok(row)
}
