//! How far an adapter has read one session, and its turn at writing it.

use journal_checkpoint::LivePath;
use journal_core::{AgentEvent, ErrorKind, MAIN_BRANCH, Offset, Record};
use journal_fs::{Depth, Durability, Journal, Parent, Reader, Relation, View};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::parking::{Turn, parking};
use super::values;
use crate::error::{Error, Result};
use crate::json::{event_texts, records_to_python};
use crate::store::{Store, options_with_meta};

/// One thread uses it at a time.
#[pyclass(module = "agent_journal._native")]
pub struct Cursor {
    store: journal_fs::Store,
    reader: Reader,
    /// The session as of the last record that was handed out. `None` if it did not exist.
    seen: Option<View>,
    /// The bytes of the records that were handed out since the last start from the beginning.
    #[pyo3(get)]
    size: usize,
    turn: Option<Turn>,
}

/// The live records that a caller lacks.
struct News {
    /// Whether they start from the beginning, so that all that the caller had is void.
    is_restart: bool,
    records: Vec<Record>,
}

/// Records on their way to an adapter's state. One that is written in Rust takes them as they are.
#[pyclass(module = "agent_journal._native")]
pub struct Records(pub Vec<Record>);

#[pymethods]
impl Records {
    fn as_dicts<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyList>> {
        records_to_python(py, &self.0)
    }
}

impl Cursor {
    pub fn store(&self) -> &journal_fs::Store {
        &self.store
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// It fails unless the session is [locked](Self::lock).
    pub fn journal(&self) -> Result<&Journal> {
        let unlocked =
            || Error::new(ErrorKind::Refused, "journal_closed", "the session is not locked");
        self.turn.as_ref().map(|turn| &turn.journal).ok_or_else(unlocked)
    }

    fn read_news(&mut self) -> Result<News> {
        if let Some(seen) = self.seen.take()
            && let Some((now, records)) = self.appended_since(&seen)
        {
            self.seen = Some(now);
            return Ok(News { is_restart: false, records });
        }
        loop {
            match self.read_all() {
                Ok(records) => return Ok(News { is_restart: true, records }),
                Err(journal_checkpoint::Error::Journal(
                    journal_fs::Error::SessionNotFound { .. } | journal_fs::Error::Replaced { .. },
                )) => {}
                Err(error) => return Err(error.into()),
            }
            // If it exists, it was replaced while it was being read.
            if !self.reader.exists()? {
                return Ok(News { is_restart: true, records: Vec::new() });
            }
        }
    }

    /// The session now and its new records, unless it has done more than grow. Whatever has gone
    /// wrong is left for a reading from the beginning to name.
    fn appended_since(&self, seen: &View) -> Option<(View, Vec<Record>)> {
        let now = match &self.turn {
            Some(turn) => turn.journal.latest().ok()?,
            None => seen.refresh().ok()?.intact().ok()?,
        };
        let mut records: Vec<_> = now.records_since(seen)?.collect::<Result<_, _>>().ok()?;
        records.retain(is_for_adapters);
        records.iter().all(|record| record.rewind().is_none()).then_some((now, records))
    }

    fn read_all(&mut self) -> journal_checkpoint::Result<Vec<Record>> {
        let view = match &self.turn {
            Some(turn) => turn.journal.latest()?,
            None => self.reader.survey(Depth::Glance)?.intact()?,
        };
        if view.first_offset() > Offset::FIRST {
            let first = view.first_offset();
            return Err(journal_checkpoint::Error::HistoryMissing { needed: Offset::FIRST, first });
        }
        let mut records = read_on_all_cores(&view)?;
        records.retain(is_for_adapters);
        if records.iter().any(|record| record.rewind().is_some()) {
            let path = LivePath::of(&view, MAIN_BRANCH)?;
            records.retain(|record| record.rewind().is_none() && path.is_live(record));
        }
        self.seen = Some(view);
        Ok(records)
    }
}

/// Most of the time goes on checking the records' hashes, which threads can share.
fn read_on_all_cores(view: &View) -> journal_fs::Result<Vec<Record>> {
    const PART: u64 = 500;
    let firsts: Vec<_> =
        (1..=view.last_offset().get()).step_by(PART as usize).map(Offset::new).collect();
    let read =
        |first: &Offset| view.records(*first..first.plus(PART)).collect::<Result<Vec<_>, _>>();
    let mut records = Vec::new();
    for part in journal_fs::threads::map_on_all_cores(&firsts, 1, read) {
        records.append(&mut part?);
    }
    Ok(records)
}

fn is_for_adapters(record: &Record) -> bool {
    record.branch() == MAIN_BRANCH && !record.is_pointer()
}

#[pymethods]
impl Cursor {
    #[new]
    fn new(store: &Store, name: &str) -> Result<Self> {
        let (store, reader) = (store.0.clone(), store.0.reader(name)?);
        Ok(Self { store, reader, seen: None, size: 0, turn: None })
    }

    /// Whether the session existed at the last [`catch_up`](Self::catch_up).
    #[getter]
    fn exists(&self) -> bool {
        self.seen.is_some()
    }

    /// The last record that it has passed, or zero.
    #[getter]
    fn offset(&self) -> u64 {
        self.seen.as_ref().map_or(0, |seen| seen.last_offset().get())
    }

    /// Returns the live records since the last call. If the session has been rewound, replaced or
    /// removed, it returns all that it has now, and says so with `true`.
    fn catch_up(&mut self, py: Python<'_>) -> Result<(bool, Records)> {
        let News { is_restart, records } = py.detach(|| self.read_news())?;
        let before = if is_restart { 0 } else { self.size };
        self.size = before + records.iter().map(|record| record.line().len()).sum::<usize>();
        Ok((is_restart, Records(records)))
    }

    /// Has the next [`catch_up`](Self::catch_up) start from the beginning.
    fn forget(&mut self) {
        (self.seen, self.size) = (None, 0);
    }

    /// Takes the writer's lock, unless another has it. With `create`, a
    /// session that does not exist is made, with the keys of `meta`, as a subagent of any `parent`.
    /// With `batched`, it is for the caller to sync what it appends.
    #[pyo3(signature = (meta, *, create, parent, batched))]
    fn lock(
        &mut self,
        meta: &Bound<'_, PyAny>,
        create: bool,
        parent: Option<&str>,
        batched: bool,
    ) -> Result<()> {
        let mut options = options_with_meta(meta)?.create(create).exclusive(true);
        if batched {
            options = options.durability(Durability::Batched).immediate_types(None::<String>);
        }
        if let Some(parent) = parent {
            let parent = self.store.reader(parent)?;
            // A subagent's first entries may come before its parent's.
            let view = meta.py().detach(|| parent.survey(Depth::Glance));
            let offset = view.map_or(Offset::ZERO, |view| view.last_offset());
            options = options.parent(Parent::new(parent.id(), offset, Relation::Spawn));
        }
        let parking = parking(meta.py());
        let attempt = || match parking.take(self.reader.dir()) {
            Some(turn) => Ok(turn),
            None => self.store.open(self.reader.id(), options).map(Turn::begin),
        };
        self.turn = Some(meta.py().detach(attempt)?);
        Ok(())
    }

    fn unlock(&mut self, py: Python<'_>) {
        if let Some(turn) = self.turn.take() {
            let parking = parking(py);
            py.detach(|| parking.park(turn));
        }
    }

    /// Appends one durable batch.
    fn append(&self, events: &Bound<'_, PyAny>) -> Result<()> {
        let (journal, texts) = (self.journal()?, event_texts(events)?);
        events.py().detach(|| journal.append_many(texts))?;
        Ok(())
    }

    /// Appends a rewind, and moves past it. The caller must be caught up, and undo its own state. It
    /// names the open turn that this undoes, if any, which saves reading the session to find out.
    fn rewind(&mut self, py: Python<'_>, to: u64, open_turn: Option<&str>) -> Result<()> {
        let journal = self.journal()?;
        let cancel = open_turn.map(|turn| AgentEvent::turn_canceled(turn, "rewound"));
        let events = cancel.into_iter().chain([AgentEvent::rewind(Offset::new(to))]);
        let events = Vec::from_iter(events.map(|event| event.session(journal.id())));
        py.detach(|| journal.append_many(events))?;
        self.seen = Some(journal.latest()?);
        Ok(())
    }

    /// Stores a file beside the records, for what can be worked out from them. It is not synced.
    fn put_cache(&self, py: Python<'_>, name: &str, text: &str) -> Result<()> {
        let journal = self.journal()?;
        Ok(py.detach(|| journal.put_cache(name, text.as_bytes()))?)
    }

    fn pack<'py>(&self, value: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        values::pack(self.journal()?, value)
    }

    fn pack_text<'py>(&self, py: Python<'py>, text: &str) -> Result<Bound<'py, PyAny>> {
        values::pack_text(py, self.journal()?, text)
    }

    fn unpack<'py>(&self, packed: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        values::unpack(&self.reader, packed)
    }

    fn unpack_text<'py>(&self, packed: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        values::unpack_text(&self.reader, packed)
    }
}
