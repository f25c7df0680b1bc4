//! Finding a session's responses among its records.

use std::ops::ControlFlow::{self, Continue};
use std::sync::LazyLock;

use journal_adapters::langgraph::timeline::TimelineBuilder;
use journal_checkpoint::history::rewind_target;
use journal_core::{Json, Line, Offset, Record, SOURCE_LINE, UsageReport};
use journal_fs::threads::Emit;
use journal_fs::{Depth, Finding, Meta, Reader, Result, Sieve, Skim, View, skim_all};
use journal_transcript::{Provenance, reread};
use memchr::memmem;
use regex::bytes::Regex;

use crate::models::Models;
use crate::responses::Responses;

/// Finds the type or key that each record of interest has, or an escape that may be in the place of one
/// of its letters.
static WORDS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(usage|model|rewind|salvaged)"|"turn_c|\\u00[5-7]"#).ok());

/// One pass over a session's records.
pub(crate) struct Scan<'a> {
    reader: &'a Reader,
    pub responses: Responses,
    /// The newest record with which a salvage ended its copy.
    pub salvaged_at: Offset,
    /// Whether the session is a LangGraph thread that has encrypted records, which can't be counted.
    pub is_encrypted: bool,
    is_thread: bool,
    /// Whether the session's first source line was read by today's rules, once that line has been met.
    is_current_reading: Option<bool>,
    /// The view in which rewinds are followed. Most sessions need none.
    view: Option<View>,
}

impl<'a> Scan<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        let (responses, salvaged_at, is_encrypted, is_thread) = Default::default();
        Self {
            reader,
            responses,
            salvaged_at,
            is_encrypted,
            is_thread,
            is_current_reading: None,
            view: None,
        }
    }

    /// Whether another version began the import. Its events may miss responses or name them otherwise,
    /// so its source lines are read again.
    fn is_old_import(&self) -> bool {
        self.is_current_reading == Some(false)
    }

    /// Whether it had to parse every record, and not only to skim them.
    pub fn was_slow(&self) -> bool {
        self.is_old_import() || self.is_thread
    }

    /// Collects the responses up to the session's end, or up to the error.
    pub fn run(&mut self, skim: &Skim, meta: Option<&Meta>) -> Result<()> {
        if let Some(timeline) = TimelineBuilder::if_thread(self.reader, meta) {
            return self.run_over_thread(timeline);
        }
        let mut scanned = Ok(());
        let sessions = std::slice::from_ref(skim);
        let _ = skim_all(sessions, UsageSieve::default(), None, |_, mut findings| {
            scanned = findings.try_for_each(|finding| match finding? {
                Finding::Found(record) => self.observe(&record),
                Finding::Progress(_) => Ok(()),
            });
            Continue::<()>(())
        });
        self.finish(scanned)
    }

    /// The parts of a thread's message may be in any earlier record, so no sieve can pick the ones that matter.
    fn run_over_thread(&mut self, mut timeline: TimelineBuilder<'_>) -> Result<()> {
        let (view, mut sieve) = (self.reader.survey(Depth::Whole)?, UsageSieve::default());
        let scanned = view.clone().without_damage().records(..).try_for_each(|record| {
            let record = record?;
            timeline.add(&record);
            if sieve.wants(&record) { self.observe(&record) } else { Ok(()) }
        });
        let timeline = timeline.finish();
        (self.is_thread, self.is_encrypted) = (true, timeline.is_encrypted);
        timeline.responses.into_iter().for_each(|it| self.responses.add_from_thread(it));
        self.finish(scanned.and(view.intact().map(drop)))
    }

    /// Reads the source lines of an old import again.
    fn finish(&mut self, scanned: Result<()>) -> Result<()> {
        if !self.is_old_import() {
            return scanned;
        }
        let view = self.reader.survey(Depth::Whole)?;
        let read_again = reread(&view.clone().without_damage(), |event| {
            if let Some(report) = UsageReport::of_event(event) {
                self.responses.add(&report, event.get("ts").and_then(Json::as_i64));
            }
        });
        scanned.and(view.intact()).and(read_again)
    }

    fn observe(&mut self, record: &Record) -> Result<()> {
        if let Some(report) = UsageReport::of(record) {
            // An import ends a turn with the sum of its `usage` events. That adds nothing, even if it
            // ends the turn a second time because the transcript was rewritten.
            let is_counted_elsewhere = self.is_current_reading.is_some()
                && record.is_imported()
                && (self.is_old_import() || record.event_type().as_deref() != Some("usage"));
            if !is_counted_elsewhere {
                self.responses.add(&report, record.ts());
            }
        } else if record.is_source_line() {
            let is_current = Provenance::of(record).map(|it| it.is_current_reading());
            self.is_current_reading = self.is_current_reading.or(is_current);
        } else if is_salvage_report(record) {
            self.salvaged_at = record.offset();
        } else if record.rewind().is_some() {
            self.follow_rewind(record)?;
        } else {
            self.responses.models.set(record);
        }
        Ok(())
    }

    /// Puts the model of a branch back to what it was at the rewind's target.
    fn follow_rewind(&mut self, rewind: &Record) -> Result<()> {
        if !self.responses.models.has_been_set(&rewind.branch()) {
            return Ok(());
        }
        let view = match &self.view {
            Some(view) if view.last_offset() >= rewind.offset() => view,
            // The skim reports any damage when it gets there.
            _ => self.view.insert(self.reader.survey(Depth::Glance)?.without_damage()),
        };
        match rewind_target(view, rewind) {
            Ok(target) => self.responses.models.go_back(rewind, target),
            Err(journal_checkpoint::Error::Journal(error)) => return Err(error),
            // A rewind with no valid target leaves the model as it is. The tokens count all the same.
            Err(_) => {}
        }
        Ok(())
    }
}

/// Picks the few records that matter to a [`Scan`].
#[derive(Clone, Default)]
struct UsageSieve {
    /// Whether this thread has found an imported source line. The scan needs only the first of them.
    has_source_line: bool,
}

impl UsageSieve {
    fn wants(&mut self, record: &Line<impl AsRef<str>>) -> bool {
        let is_first_source_line =
            !self.has_source_line && record.is_source_line() && record.is_imported();
        self.has_source_line |= is_first_source_line;
        is_first_source_line
            || UsageReport::of(record).is_some()
            || Models::is_set_by(record)
            || record.rewind().is_some()
            || is_salvage_report(record)
    }
}

impl Sieve for UsageSieve {
    type Session = Skim;
    type Found = Record;

    fn pick(&mut self, _: &Skim, lines: &[u8], picked: &mut Vec<usize>) {
        match &*WORDS {
            Some(words) => picked.extend(words.find_iter(lines).map(|found| found.start())),
            None => picked.extend(0..lines.len()),
        }
        if !self.has_source_line {
            picked.extend(memmem::find_iter(lines, SOURCE_LINE));
        }
    }

    fn read(&mut self, _: &Skim, record: &Line<&str>, emit: Emit<'_, Record>) -> ControlFlow<()> {
        if self.wants(record) { emit(record.to_record()) } else { Continue(()) }
    }
}

fn is_salvage_report(record: &Line<impl AsRef<str>>) -> bool {
    record.event_type().is_some_and(|name| name == "salvaged")
        && record.family().is_some_and(|family| family == "meta")
}
