//! How far an adapter has read one session, and its turn at writing it.

use journal_checkpoint::LivePath;
use journal_core::{Digest, ErrorKind, MAIN_BRANCH, Offset, Record};
use journal_fs::{Depth, Durability, Journal, Parent, Reader, Relation, View};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::head::{digest_at, head_digest};
use super::parking::{Turn, parking};
use super::{compaction, salvaged, values};
use crate::error::{Error, Result};
use crate::json::{event_texts, records_to_python};
use crate::store::{Store, options_with_meta};

/// One thread uses it at a time.
#[pyclass(module = "agent_journal._native")]
pub struct Cursor {
    store: journal_fs::Store,
    reader: Reader,
    /// `None` if the session did not exist.
    seen: Option<Seen>,
    /// The bytes of the records that were handed out since the last start from the beginning.
    #[pyo3(get)]
    size: usize,
    turn: Option<Turn>,
}

/// The session as of the last record that was handed out.
struct Seen {
    view: View,
    /// Tells it from another copy, such as a pull or a backup puts in its place.
    head: Digest,
}

impl Seen {
    fn new(view: View) -> journal_fs::Result<Self> {
        Ok(Self { head: head_digest(&view)?, view })
    }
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

    /// Fails if they end in the report of a salvage that lost something.
    fn refuse_salvaged_with_losses(&self) -> Result<()> {
        salvaged::refuse_losses(&self.0)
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
    fn appended_since(&self, seen: &Seen) -> Option<(Seen, Vec<Record>)> {
        let now = match &self.turn {
            Some(turn) => turn.journal.latest().ok()?,
            None => seen.view.refresh().ok()?.intact().ok()?,
        };
        let mut records: Vec<_> = now.records_since(&seen.view)?.collect::<Result<_, _>>().ok()?;
        let last_seen = seen.view.last_offset();
        // In a chain, the old head has been compared already: with the next record's link, or else
        // with the head that the writer knows.
        let is_compared =
            seen.view.head().is_some() && (!records.is_empty() || self.turn.is_some());
        if last_seen.plus(records.len() as u64) != now.last_offset()
            || !(is_compared || digest_at(&now, last_seen).ok()? == seen.head)
        {
            return None;
        }
        let head = if records.is_empty() { seen.head } else { head_digest(&now).ok()? };
        records.retain(is_for_adapters);
        let has_rewind = records.iter().any(|record| record.rewind().is_some());
        (!has_rewind).then_some((Seen { view: now, head }, records))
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
        let seen = Seen::new(view)?;
        let records = live_records(&seen.view)?;
        self.seen = Some(seen);
        Ok(records)
    }
}

/// The records that an adapter's state is built from.
fn live_records(view: &View) -> journal_checkpoint::Result<Vec<Record>> {
    let mut records = read_on_all_cores(view)?;
    records.retain(is_for_adapters);
    if records.iter().any(|record| record.rewind().is_some()) {
        let path = LivePath::of(view, MAIN_BRANCH)?;
        records.retain(|record| record.rewind().is_none() && path.is_live(record));
    }
    Ok(records)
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
        self.seen.as_ref().map_or(0, |seen| seen.view.last_offset().get())
    }

    /// The hash of that record, as [`Reader::head`](crate::reader::Reader) gives it.
    #[getter]
    fn head(&self) -> Option<&str> {
        self.seen.as_ref().map(|seen| seen.head.as_str())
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
        let events = compaction::rewind_events(journal, Offset::new(to), open_turn)?;
        let seen = py.detach(|| {
            journal.append_many(events)?;
            Seen::new(journal.latest()?)
        })?;
        self.seen = Some(seen);
        Ok(())
    }

    /// Makes the conversation, in one step, its live events above `after` and up to `through`, and
    /// then `events`. `open_turn` is as for a [rewind](Self::rewind) to `through`.
    fn compact(
        &mut self,
        after: u64,
        through: u64,
        open_turn: Option<&str>,
        events: &Bound<'_, PyAny>,
    ) -> Result<()> {
        self.forget();
        let (journal, new) = (self.journal()?, event_texts(events)?);
        let kept = Offset::new(after).next()..=Offset::new(through);
        events.py().detach(|| {
            let live = if kept.is_empty() { Vec::new() } else { live_records(&journal.latest()?)? };
            compaction::compact(&self.store, journal, &live, kept, open_turn, &new)
        })
    }

    /// Stores a file beside the records, for what can be worked out from them. It is not synced.
    fn put_cache(&self, py: Python<'_>, name: &str, text: &str) -> Result<()> {
        let journal = self.journal()?;
        Ok(py.detach(|| journal.put_cache(name, text.as_bytes()))?)
    }

    fn pack<'py>(&self, value: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        values::pack(self.journal()?, value)
    }

    fn unpack<'py>(&self, packed: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        values::unpack(&self.reader, packed)
    }
}
