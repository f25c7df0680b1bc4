//! Reading past damage, for salvage.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use journal_core::{Digest, Line, Offset, Record};

use super::layout::list_segments;
use super::lines::Lines;
use super::rows::{Rows, Source};
use super::scan::Verdict;
use super::survey::{Depth, survey};
use crate::backend::Backend;
use crate::error::unless_damaged;
use crate::head::HeadFile;
use crate::seal::{ChainMode, without_editor_marks};
use crate::session_dir::SessionDir;
use crate::stop::Stop;
use crate::{Flaw, Meta, Result, lock};

/// How many places in one bad line are tried as the start of a record.
const MAX_RESTARTS: usize = 64;

/// One thing that is left in a journal's segments.
#[derive(Clone, Debug)]
pub enum RawEntry {
    /// A line that reads as a record. Nothing is known of its place among the others.
    Record {
        /// The record.
        record: Record,
        /// Whether it is in canonical form and matches its own `hash`.
        sealed: bool,
    },
    /// Bytes that don't.
    Unreadable {
        /// The segment.
        file: PathBuf,
        /// Where they start.
        byte: u64,
        /// How many they are.
        len: u64,
        /// What is wrong with them.
        flaw: Flaw,
    },
}

/// Everything that a journal's segments held at one moment, in stored order, whatever `HEAD` and
/// `meta.json` say. None of it is to be believed without further checks.
#[derive(Debug)]
pub struct RawScan {
    session: Arc<SessionDir>,
    created: Option<SystemTime>,
    /// The last record that is known to have been stored, and its hash.
    head: (Offset, Option<Digest>),
    /// On a backend, these take the place of the segments.
    rows: Option<Box<Rows>>,
    segments: VecDeque<u32>,
    /// Where the last of the segments ends.
    last_len: u64,
    current: Option<(u32, Lines)>,
    ready: VecDeque<RawEntry>,
}

impl RawScan {
    pub(crate) fn new(session: &Arc<SessionDir>) -> Result<Self> {
        if let Some(backend) = &session.backend {
            return Self::of_backend(session, backend);
        }
        let created = unless_damaged(Meta::read(session))?.and_then(|meta| meta.created_at());
        // HEAD is read first, so that it can't name a record that is written after the scan's end.
        let head = unless_damaged(HeadFile::read(session))?;
        let end = sound_end(session)?;
        let mut segments = list_segments(session, head.as_ref())?;
        let (last, last_len) = match end {
            Some(end) => end,
            None => {
                let last = segments.last().copied().unwrap_or_default();
                let stat = session.stat_segment(last)?.unwrap_or_default();
                (last, if stat.is_packed { u64::MAX } else { stat.len })
            }
        };
        segments.retain(|&segment| segment <= last);
        let (session, segments) = (session.clone(), segments.into());
        let hash = head.as_ref().filter(|head| head.anchors()).and_then(HeadFile::tip_hash);
        Ok(Self {
            session,
            created,
            head: (head.and_then(|head| head.offset()).unwrap_or_default(), hash),
            rows: None,
            segments,
            last_len,
            current: None,
            ready: VecDeque::new(),
        })
    }

    fn of_backend(session: &Arc<SessionDir>, backend: &Arc<dyn Backend>) -> Result<Self> {
        let stored = session.stored()?.ok_or_else(|| session.not_found())?;
        let (backend, incarnation) = (backend.clone(), stored.incarnation);
        let source = Source {
            backend,
            incarnation,
            meta: Meta::parse(&stored.meta).unwrap_or_else(Meta::empty),
            recent: Arc::default(),
        };
        Ok(Self {
            session: session.clone(),
            created: None,
            head: (stored.last, stored.hash),
            rows: Some(Box::new(Rows::new(session, &source, Offset::FIRST..=stored.last))),
            segments: VecDeque::new(),
            last_len: 0,
            current: None,
            ready: VecDeque::new(),
        })
    }

    /// The offset in `HEAD`, or zero. Every record up to it should be among the entries.
    pub fn head_offset(&self) -> Offset {
        self.head.0
    }

    /// The hash that `HEAD` has for that record.
    pub fn head_hash(&self) -> Option<Digest> {
        self.head.1
    }

    /// Reads one more line into `ready`. Returns whether the segment has more.
    fn read_line(&mut self, segment: u32, lines: &mut Lines) -> Result<bool, Stop> {
        let start = lines.position();
        let (session, ready) = (&self.session, &mut self.ready);
        let mut lost = |len: u64, flaw| {
            ready.push_back(RawEntry::Unreadable {
                file: session.file_of(session.segment(segment)),
                byte: start,
                len,
                flaw,
            });
        };
        let (bytes, end) = match lines.next(u64::MAX, false) {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(false),
            Err(Stop::Bad(flaw @ (Flaw::NotRegular | Flaw::MissingSegment))) => {
                self.session.refuse_gone(self.created).map_err(Stop::Failed)?;
                lost(0, flaw);
                return Ok(false);
            }
            Err(Stop::Bad(Flaw::Nul)) => {
                lines.skip_zeros()?;
                lost(lines.position() - start, Flaw::Nul);
                return Ok(true);
            }
            Err(Stop::Bad(Flaw::Unterminated)) => lines.take_rest(),
            Err(Stop::Bad(flaw)) => {
                lines.skip_line(u64::MAX)?;
                lost(lines.position() - start, flaw);
                return Ok(true);
            }
            Err(failed) => return Err(failed),
        };
        ready.extend(entries_of_line(session, segment, start..end, bytes));
        Ok(true)
    }
}

/// What is left of one line, which has the bytes `range` of its segment.
fn entries_of_line(
    session: &SessionDir,
    segment: u32,
    range: Range<u64>,
    bytes: &[u8],
) -> Vec<RawEntry> {
    let record = |line: Line<&str>| {
        let sealed = session.seal.as_ref().is_some_and(|seal| seal.check(line.line()).is_ok());
        RawEntry::Record { record: line.to_record(), sealed }
    };
    let bytes = without_editor_marks(bytes);
    let flaw = match ChainMode::Plain.examine(bytes) {
        _ if bytes.is_empty() => return Vec::new(),
        Ok(line) => return vec![record(line)],
        Err(flaw) => flaw,
    };
    // A line that lost its end runs into the next one, which may be whole.
    let is_opening = |&at: &usize| at > 0 && !b":,[".contains(&bytes[at - 1]);
    let zeros_end = memchr::memrchr(0, bytes).map(|at| at + 1);
    let openings = memchr::memmem::find_iter(bytes, b"{\"").filter(is_opening);
    let first_key = memchr::memchr(b':', bytes).map_or(bytes, |colon| &bytes[..colon]);
    let alike = memchr::memmem::find_iter(bytes, first_key).skip(1).take(MAX_RESTARTS);
    let mut starts = zeros_end.into_iter().chain(openings.take(MAX_RESTARTS)).chain(alike);
    let found = starts.find_map(|at| Some((at, ChainMode::Plain.examine(&bytes[at..]).ok()?)));

    let len = found.as_ref().map_or(range.end - range.start, |(at, _)| *at as u64);
    let lost = RawEntry::Unreadable {
        file: session.file_of(session.segment(segment)),
        byte: range.start,
        len,
        flaw,
    };
    [lost].into_iter().chain(found.map(|(_, line)| record(line))).collect()
}

/// The segment and byte at which the journal ends, if its end is sound. What a live writer has begun
/// after that is no part of it, whereas a dead writer's torn tail is there to be salvaged.
fn sound_end(session: &Arc<SessionDir>) -> Result<Option<(u32, u64)>> {
    let was_written = unless_damaged(lock::writer(session))?.is_some();
    let Some(survey) = unless_damaged(survey(session, Depth::Glance).map(Some))? else {
        return Ok(None);
    };
    let is_sound = match (&survey.verdict, survey.layout.live) {
        (Verdict::Torn, Some((live, len))) => {
            was_written || session.stat_segment(live)?.is_some_and(|it| it.len != len)
        }
        (verdict, _) => *verdict == Verdict::Ok,
    };
    Ok(is_sound.then_some((survey.scan.end.segment, survey.scan.end.byte)))
}

impl Iterator for RawScan {
    type Item = Result<RawEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            if let Some(rows) = &mut self.rows {
                match rows.next().transpose()? {
                    Ok(line) => self.ready.extend(entries_of_line(
                        &self.session,
                        1,
                        0..line.len() as u64,
                        line,
                    )),
                    Err(error) => return Some(Err(error)),
                }
                continue;
            }
            let (segment, mut lines) = match self.current.take() {
                Some(current) => current,
                None => {
                    let segment = self.segments.pop_front()?;
                    let limit = if self.segments.is_empty() { self.last_len } else { u64::MAX };
                    (segment, Lines::new(&self.session, segment, 0, limit).past_bad_frames())
                }
            };
            match self.read_line(segment, &mut lines) {
                Ok(true) => self.current = Some((segment, lines)),
                Ok(false) | Err(Stop::Bad(_)) => {}
                Err(Stop::Failed(error)) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
