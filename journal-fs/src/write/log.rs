//! Putting lines into segments: stamping, writing, rolling back and rotating.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use journal_core::{Classify, Event, EventError, JsonBuf, Line, Offset, Stamp};

use super::appended::Appended;
use super::commit::Commit;
use super::keys::{BatchKeys, RecentKeys, stored_as};
use super::outbox::MAX_COMMIT_BYTES;
use super::request::{Atomicity, Request};
use super::rewinds::Rewind;
use super::state::{OpenSegment, Output, State};
use crate::disk::{DiskFile, Open};
use crate::error::{IoContext, io_error};
use crate::position::{BatchTracker, Position};
use crate::read::View;
use crate::seal::ChainMode;
use crate::session_dir::{LAST_SEGMENT, Permissions, SEGMENTS, SessionDir};
use crate::{Error, Result};

/// Staged lines are written once they reach this size, which keeps them in the processor's cache.
const WRITE_BYTES: usize = 256 << 10;

/// What is fixed for the life of a writer.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub session: Arc<SessionDir>,
    /// The journal as it was found, which says where it starts.
    pub found: View,
    pub mode: ChainMode,
    pub permissions: Permissions,
    pub segment_cap: u64,
    pub schema_version: JsonBuf,
    pub checks_rewinds: bool,
    /// Whether it lets go too soon for any background work.
    pub is_brief: bool,
}

impl Settings {
    /// The journal as it is written, with no look at the disk.
    pub fn view(&self, state: &State) -> Result<View> {
        state.healthy()?;
        let first_offset = state.first_written().unwrap_or(self.found.first_offset);
        Ok(View { end: state.written(), first_offset, ..self.found.clone() })
    }
}

/// Why a request was not staged.
enum Failure {
    /// It was refused, or what it had to be checked against could not be read. Others go on.
    Request(Error),
    /// Writing failed, which ends the round.
    Round(Error),
}

/// One round of writing to the open segment. Only the holder of the writer's log lock makes one.
///
/// A **unit** is a single record or an atomic batch. Readers return a unit only once all of it is
/// in the file, so a rollback cuts the unfinished unit and keeps every whole one.
pub(crate) struct Log<'a> {
    settings: &'a Settings,
    commit: &'a Commit,
    /// Once they are loaded, they cover every unit that is written or staged.
    keys: &'a mut Option<RecentKeys>,
    output: Output,
    /// The end of the last whole unit in the file.
    written: Position,
    /// The length of the file. It is past `written` only inside a batch.
    len: u64,
    /// Lines that belong at `len`, and the place after them.
    buffer: Vec<u8>,
    staged: Position,
    /// The ends of the whole units in `buffer`.
    units: Vec<Position>,
    /// The offset of the first line that was copied into an empty journal.
    first: Option<Offset>,
}

impl<'a> Log<'a> {
    pub fn begin(
        settings: &'a Settings,
        commit: &'a Commit,
        keys: &'a mut Option<RecentKeys>,
    ) -> Result<Self> {
        let (output, written) = commit.state().open_end()?;
        let (buffer, units) = (Vec::new(), Vec::new());
        Ok(Self {
            settings,
            commit,
            keys,
            output,
            written,
            len: written.byte,
            buffer,
            staged: written,
            units,
            first: None,
        })
    }

    /// Writes the requests in order, and tells each ticket how it went.
    pub fn write(mut self, requests: &[Request]) {
        let size: usize = requests.iter().map(Request::size).sum();
        self.buffer.reserve(size.min(WRITE_BYTES * 2));

        let mut failure = None;
        let mut staged = Vec::with_capacity(requests.len());
        for request in requests {
            let before = self.staged.offset;
            let result = match failure.clone() {
                None => self.stage(request),
                Some(error) => Err(Failure::Round(error)),
            };
            let whole = Appended::after(before, request.events.len() as u64);
            staged.push(match result {
                Ok(first_try) => (first_try.unwrap_or(whole), None),
                Err(Failure::Request(error)) => (whole.up_to(self.staged.offset), Some(error)),
                Err(Failure::Round(error)) => {
                    failure = Some(error);
                    (whole, failure.clone())
                }
            });
        }
        let failure = failure.or_else(|| self.finish().err());
        if failure.is_some() {
            // Some of the keys may belong to units that were cut.
            *self.keys = None;
        }

        let mut state = self.commit.state();
        for (request, (planned, error)) in requests.iter().zip(staged) {
            let appended = planned.up_to(self.written.offset);
            let error = if appended == planned { error } else { failure.clone() };
            state.settle(&request.ticket, appended, error);
        }
    }

    /// Stages a request's events. If an earlier try has stored them, it returns their offsets.
    fn stage(&mut self, request: &Request) -> Result<Option<Appended>, Failure> {
        if let Some(key) = &request.options.key
            && let Some(first_try) = self.find_first_try(key, &request.events)?
        {
            return Ok(Some(first_try.again()));
        }
        let actual = self.staged.offset;
        if let Some(expected) = request.options.expect.filter(|&expected| expected != actual) {
            return Err(Failure::Request(Error::Conflict { expected, actual }));
        }
        self.stage_events(request).map(|()| None)
    }

    /// The batch that has `key`, if there is one. It is a conflict unless its events are `events`.
    fn find_first_try(&mut self, key: &str, events: &[Event]) -> Result<Option<Appended>, Failure> {
        let keys = match self.keys.take() {
            Some(keys) => keys,
            None => RecentKeys::load(&self.staged_view()?).map_err(Failure::Request)?,
        };
        let batches = self.keys.insert(keys).find(key);
        let Some(&first) = batches.first() else { return Ok(None) };
        let view = self.staged_view()?;
        for batch in batches {
            if let Some(offsets) = stored_as(&view, batch, events).map_err(Failure::Request)? {
                return Ok(Some(offsets));
            }
        }
        Err(Failure::Request(Error::KeyConflict { first }))
    }

    /// Writes all that is staged, so that it can be read, and returns a view that ends with it.
    fn staged_view(&mut self) -> Result<View, Failure> {
        let view = self.flush().and_then(|()| self.settings.view(&self.commit.state()));
        Ok(View { end: self.staged, ..view.map_err(Failure::Round)? })
    }

    fn stage_events(&mut self, request: &Request) -> Result<(), Failure> {
        match request.atomicity {
            Atomicity::Batch => self.stage_unit(&request.events, 0),
            Atomicity::EachEvent => {
                let mut units = request.events.chunks(1).enumerate();
                units.try_for_each(|(index, unit)| self.stage_unit(unit, index))
            }
        }
    }

    /// Stages all of `events` or none of them. The first has the index `first_index` in its request.
    fn stage_unit(&mut self, events: &[Event], first_index: usize) -> Result<(), Failure> {
        self.make_room().map_err(Failure::Round)?;
        let before = self.staged;
        let mut batch_size = Some(events.len() as u64).filter(|&size| size > 1);
        let mut keys = BatchKeys::default();
        for (index, event) in (first_index..).zip(events) {
            self.spill().map_err(Failure::Round)?;
            if event.may_be_rewind() && self.settings.checks_rewinds {
                self.check_rewind(event, index, before)?;
            }
            if self.keys.is_some() {
                keys.collect_key(event.json(), self.staged.offset.next());
            }
            if let Err(cause) = self.stamp(event, batch_size.take()) {
                return Err(self.unstage(before, Error::Refused { index, cause }));
            }
        }
        if let Output::Backend(outbox) = &self.output
            && outbox.waiting_bytes(self.staged.byte) > MAX_COMMIT_BYTES
        {
            let class = EventError::TooLarge.class();
            let message = "a batch for a database may have at most 512 MiB; split it".to_owned();
            return Err(self.unstage(before, Error::Backend { class, message }));
        }
        if let Some(recent) = self.keys {
            recent.add(keys, &self.staged);
        }
        self.units.push(self.staged);
        Ok(())
    }

    /// Takes back the unit that began at `start`, whose request fails with `error`.
    #[cold]
    fn unstage(&mut self, start: Position, error: Error) -> Failure {
        self.buffer.truncate(start.byte.saturating_sub(self.len) as usize);
        self.staged = start;
        match self.roll_back() {
            Ok(()) => Failure::Request(error),
            Err(error) => Failure::Round(error),
        }
    }

    /// Takes back the unit that began at `start` if its next event is a rewind with no valid target.
    #[cold]
    fn check_rewind(
        &mut self,
        event: &Event,
        index: usize,
        start: Position,
    ) -> Result<(), Failure> {
        let (offset, schema_version) = (Offset::FIRST, self.settings.schema_version.as_json());
        let any_stamp = Stamp { offset, schema_version, batch_size: None, prev_hash: None };
        let Some(rewind) = Rewind::of(event, &any_stamp) else { return Ok(()) };
        rewind.check(&self.staged_view()?, index).map_err(|error| self.unstage(start, error))
    }

    fn stamp(&mut self, event: &Event, batch_size: Option<u64>) -> Result<(), EventError> {
        let offset = self.staged.offset.next();
        if offset > Offset::MAX {
            return Err(EventError::TooLarge);
        }
        let schema_version = self.settings.schema_version.as_json();
        let stamp =
            Stamp { offset, schema_version, batch_size, prev_hash: self.staged.hash.as_ref() };
        self.staged.hash = self.settings.mode.write(event, &stamp, &mut self.buffer)?;
        (self.staged.offset, self.staged.byte) = (offset, self.len + self.buffer.len() as u64);
        Ok(())
    }

    /// Writes stored lines as they are, having checked that each is the next record. Returns
    /// whether the last of them left a batch unfinished. After an error, whole units stay.
    pub fn copy<E: From<Error>>(
        &mut self,
        lines: impl Iterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<bool, E> {
        // The lines may have keys. The next append with one reads them from the journal.
        *self.keys = None;
        let mut batch = BatchTracker::default();
        for line in lines {
            let line = line?;
            if !batch.is_inside_batch() {
                self.make_room()?;
            }
            self.spill()?;
            batch.advance(&self.stage_stored(line.as_ref())?);
            if !batch.is_inside_batch() {
                self.units.push(self.staged);
            }
        }
        // The source may end inside a batch. The caller then moves HEAD past it, so that it counts.
        let unfinished = batch.is_inside_batch();
        if unfinished {
            self.units.push(self.staged);
        }
        self.finish()?;
        Ok(unfinished)
    }

    /// Stages one stored line, if it is the next record.
    fn stage_stored<'b>(&mut self, bytes: &'b [u8]) -> Result<Line<&'b str>> {
        let Settings { session, mode, .. } = self.settings;
        let is_first = self.staged.offset == Offset::ZERO;
        let line = self.staged.advance_over_copy(bytes, mode, is_first).map_err(|flaw| {
            session.damage(self.staged.offset.next(), "the copied lines".into(), flaw)
        })?;
        if is_first {
            self.first = Some(self.staged.offset);
        }
        self.buffer.extend_from_slice(bytes);
        self.buffer.push(b'\n');
        Ok(line)
    }

    /// Gets ready for a unit, which must lie in one segment.
    fn make_room(&mut self) -> Result<()> {
        if self.is_full() {
            self.flush()?;
            self.rotate()?;
        }
        Ok(())
    }

    /// Writes what is staged if that is a lot, so that the disk works while the rest is hashed.
    fn spill(&mut self) -> Result<()> {
        if self.buffer.len() >= WRITE_BYTES {
            let start = self.len;
            self.flush()?;
            if let Output::Segment(segment) = &self.output {
                segment.file.start_writing_back(start..self.len);
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        match &self.output {
            Output::Segment(_) => {
                self.staged.byte >= self.settings.segment_cap && self.staged.segment < LAST_SEGMENT
            }
            Output::Backend(outbox) => outbox.is_full(self.staged.byte),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()?;
        if self.is_full() {
            // The records are written whatever becomes of this. If it fails, the next append
            // tries again or learns of the poison.
            let _ = self.rotate();
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.commit.state().healthy()?;
        let (result, count) = match &self.output {
            Output::Segment(segment) => self.write_to(segment)?,
            Output::Backend(outbox) => {
                outbox.put(&self.buffer, self.staged.offset);
                (Ok(()), self.buffer.len())
            }
        };
        self.len += count as u64;
        self.buffer.clear();
        if let Some(unit) = self.units.drain(..).take_while(|unit| unit.byte <= self.len).last() {
            self.written = unit;
            self.commit.mark_written(unit, self.first);
        }
        result.or_else(|error| self.roll_back().and(Err(error)))
    }

    /// Writes the buffer, and returns how that went and how many bytes reached the file.
    fn write_to(
        &self,
        OpenSegment { file, path, identity }: &OpenSegment,
    ) -> Result<(Result<()>, usize)> {
        let found = self.settings.session.stat(path)?.map(|stat| (stat.identity, stat.len));
        if found != Some((*identity, self.len)) {
            return Err(self.commit.poison(Error::SegmentChanged { path: path.clone() }));
        }
        Ok(match file.put(&self.buffer, self.len) {
            Ok(()) => (Ok(()), self.buffer.len()),
            Err((error, count)) => (Err(io_error("write", path, error)), count),
        })
    }

    /// Cuts an unfinished unit from the file.
    fn roll_back(&mut self) -> Result<()> {
        if self.len == self.written.byte {
            return Ok(());
        }
        self.commit.state().healthy()?;
        let OpenSegment { file, path, .. } = match &self.output {
            Output::Segment(segment) => &**segment,
            Output::Backend(outbox) => {
                outbox.cut_after(self.written.offset);
                self.len = self.written.byte;
                return Ok(());
            }
        };
        file.set_len(self.written.byte)
            .context("cut", path)
            .map_err(|error| self.commit.poison(error))?;
        self.len = self.written.byte;
        // If the cut were lost in a crash, the old bytes could mix with the next write's into a
        // bad line that has its newline, which is damage.
        self.commit.sync_if(|_| true)
    }

    fn rotate(&mut self) -> Result<()> {
        // Only the newest segment may be torn, so this one is durable before the next exists.
        self.commit.sync()?;
        if let Output::Backend(_) = self.output {
            return Ok(());
        }
        let next = self.written.enter(self.written.segment + 1);
        let Settings { session, permissions, .. } = self.settings;
        let path = session.segment(next.segment);
        let file = match session.disk.open(&path, Open::CreateNew(permissions.file)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(self.commit.poison(Error::SegmentChanged { path }));
            }
            opened => opened.context("create", &path)?,
        };
        let segment = adopt(session, file, path).map_err(|error| self.commit.poison(error))?;
        self.output = Output::Segment(segment.clone());
        if let Some(keys) = self.keys {
            keys.leave_segment(self.written.byte);
        }
        (self.written, self.staged, self.len) = (next, next, 0);
        self.commit.enter_segment(next, segment);
        Ok(())
    }
}

impl Drop for Log<'_> {
    /// A copy that stops inside a batch, by an error or a panic, leaves no part of it behind.
    fn drop(&mut self) {
        let _ = self.roll_back();
    }
}

/// Readies an opened segment for appends: its name must be durable before any record in it is.
#[track_caller]
pub(crate) fn adopt(
    session: &SessionDir,
    file: Box<dyn DiskFile>,
    path: PathBuf,
) -> Result<Arc<OpenSegment>> {
    let dir = session.join(SEGMENTS);
    session.disk.sync_dir(&dir).context("sync", &dir)?;
    let identity = file.stat().context("examine", &path)?.identity;
    Ok(Arc::new(OpenSegment { file, path, identity }))
}
