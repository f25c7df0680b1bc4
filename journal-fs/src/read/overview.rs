//! A session at a glance, for listings.

use journal_core::{Body, MAIN_BRANCH, Record, SessionId};

use super::lines::LinesBackward;
use super::reader::Reader;
use super::survey::Depth;
use super::view::State;
use crate::{Error, Meta, Result};

/// How far from either end a prompt or a time is looked for. Upkeep counts only as bytes.
const LOOK_RECORDS: usize = 64;
const LOOK_BYTES: usize = 512 << 10;
const PROMPT_CHARS: usize = 200;

/// What a bounded part of a session tells about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overview {
    /// The session.
    pub id: SessionId,
    /// Its `meta.json`.
    pub meta: Option<Meta>,
    /// The condition of its last 64 KiB.
    pub state: Option<State>,
    /// The number of records.
    pub records: Option<u64>,
    /// The bytes in its segments and snapshots.
    pub bytes: Option<u64>,
    /// The start of its first prompt's text, if that comes early. Text that the harness injected
    /// stands in only if nobody typed a prompt there.
    pub first_prompt: Option<String>,
    /// The last event's `ts`, else `created_at`, in microseconds since the Unix epoch. Never a file's time.
    pub last_activity: Option<i64>,
    /// The process that is writing it.
    pub writer_pid: Option<u32>,
    /// Why the fields that are `None` could not be read.
    pub error: Option<Error>,
}

impl Overview {
    pub(crate) fn read(reader: &Reader) -> Self {
        let meta = reader.meta().ok();
        let created = meta.as_ref().and_then(Meta::created_micros);
        let mut overview = Self {
            id: reader.id().clone(),
            meta,
            state: None,
            records: None,
            bytes: None,
            first_prompt: None,
            last_activity: created,
            writer_pid: None,
            error: None,
        };
        overview.error = overview.fill(reader).err();
        if let Some(Error::Replaced { .. }) = overview.error {
            return Self::read(reader);
        }
        if overview.error.as_ref().is_some_and(|error| error.damage().is_some()) {
            overview.state = Some(State::Damaged);
        }
        overview
    }

    fn fill(&mut self, reader: &Reader) -> Result<()> {
        self.bytes = Some(reader.size()?);
        self.writer_pid = reader.writer_pid()?;
        let view = reader.survey(Depth::Glance)?.intact()?;
        (self.state, self.records) = (Some(view.state()), Some(view.len()));
        self.last_activity = look(view.backward(), Record::ts)?.or(self.last_activity);

        let mut injected = None;
        let typed = look(view.records(..), |record| {
            let Body::TurnStarted { prompt: Some(prompt) } = record.body() else { return None };
            if record.branch() != MAIN_BRANCH {
                return None;
            }
            let text = prompt.to_plain_text().chars().take(PROMPT_CHARS).collect();
            if record.payload()?.get("origin").is_none() {
                return Some(text);
            }
            injected.get_or_insert(text);
            None
        })?;
        self.first_prompt = typed.or(injected);
        Ok(())
    }
}

impl Reader {
    /// The session at a glance, as a listing has it.
    pub fn overview(&self) -> Overview {
        Overview::read(self)
    }

    /// The session's date, as [`Overview::last_activity`] has it, for far less work: the last lines are
    /// believed unchecked if they give one.
    pub fn last_activity(&self) -> Option<i64> {
        self.date_of_last_lines().or_else(|| Overview::read(self).last_activity)
    }

    /// In a directory: the time of the last event among the last lines that has one.
    pub(crate) fn date_of_last_lines(&self) -> Option<i64> {
        let session = Some(&self.session).filter(|session| session.backend.is_none())?;
        let segment = *session.segment_numbers().ok()?.last()?;
        let len = session.segment_len(segment).ok()?;
        let mut lines = LinesBackward::new(session, segment, len);
        let records = std::iter::from_fn(|| {
            let (_, line) = lines.previous().ok()??;
            Record::parse(str::from_utf8(line.strip_suffix(b"\n")?).ok()?).ok().map(Ok)
        });
        look(records, Record::ts).ok()?
    }
}

/// The first thing that `find` finds in the events among the next few `records`.
fn look<T>(
    records: impl Iterator<Item = Result<Record>>,
    mut find: impl FnMut(&Record) -> Option<T>,
) -> Result<Option<T>> {
    let (mut events, mut bytes) = (0, 0);
    for record in records {
        let record = record?;
        if is_event(&record) {
            if let Some(found) = find(&record) {
                return Ok(Some(found));
            }
            events += 1;
        }
        bytes += record.line().len();
        if events >= LOOK_RECORDS || bytes >= LOOK_BYTES {
            break;
        }
    }
    Ok(None)
}

/// The time that a record gives its session, if it is the last to give one.
pub(crate) fn time_of_event(record: &Record) -> Option<i64> {
    record.ts().filter(|_| is_event(record))
}

/// Whether a record tells of something that happened in the session, and not of its upkeep. In a
/// salvaged or redacted copy, a checkpoint has become a `former_checkpoint`. An import stores blobs
/// and side files long after the session took place.
pub(crate) fn is_event(record: &Record) -> bool {
    let is_upkeep = matches!(
        record.event_type().as_deref(),
        Some(
            "former_checkpoint" | "former_savepoint" | "blob_stored" | "blob_erased" | "side_file"
        )
    );
    record.kind() == "event" && !is_upkeep
}
