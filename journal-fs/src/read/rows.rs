//! The lines and objects of a session on a backend, fetched a page at a time.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use journal_core::Offset;
use memchr::{memchr, memchr_iter, memrchr};

use crate::backend::{Backend, Incarnation, NewObject, Object, Page, Span, Which};
use crate::error::Result;
use crate::meta::Meta;
use crate::session_dir::SessionDir;

/// Pages start small, for a caller who wants a few records, and grow for one who goes on.
const FIRST_PAGE_BYTES: u64 = 64 << 10;
pub(super) const MAX_PAGE_BYTES: u64 = 2 << 20;

/// The lines of one incarnation of a session.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub backend: Arc<dyn Backend>,
    pub incarnation: Incarnation,
    pub meta: Meta,
    pub recent: Arc<RecentLines>,
}

/// The newest lines, as far as this process has them: those that came with a look at the session, or those
/// that its writer has just stored or has yet to store.
#[derive(Debug, Default)]
pub(crate) struct RecentLines(Mutex<Buffer>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    text: Vec<u8>,
    /// Where each line ends in `text`, after its newline.
    ends: Vec<usize>,
    /// The offset of the last line.
    last: Offset,
    /// The offset of the last line that the backend has.
    pub committed: Offset,
}

impl RecentLines {
    pub fn of(page: &Page) -> Arc<Self> {
        let mut buffer = Buffer { committed: page.session.last, ..Buffer::default() };
        buffer.push(&page.text, page.session.last.min(*page.offsets.end()));
        Arc::new(Self(Mutex::new(buffer)))
    }

    /// Only the lines that the backend does not have yet.
    pub fn uncommitted(&self) -> Arc<Self> {
        let mut buffer = self.lock().clone();
        buffer.forget_up_to(buffer.committed, 0);
        Arc::new(Self(Mutex::new(buffer)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Buffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Buffer {
    /// Adds whole lines, of which the last has the offset `last`.
    pub fn push(&mut self, lines: &[u8], last: Offset) {
        self.ends.extend(memchr_iter(b'\n', lines).map(|at| self.text.len() + at + 1));
        self.text.extend_from_slice(lines);
        self.last = last;
    }

    /// Takes back the lines after the one at `last`.
    pub fn cut_after(&mut self, last: Offset) {
        let kept = self.count_up_to(last);
        self.ends.truncate(kept);
        self.text.truncate(self.start_of(kept));
        self.last = last;
    }

    /// Forgets the lines up to the one at `last`, but for the newest `bytes` of them.
    pub fn forget_up_to(&mut self, last: Offset, bytes: usize) {
        let count = self.count_up_to(last);
        let cut = self.start_of(count).saturating_sub(bytes);
        let dropped = (0..count).find(|&line| self.start_of(line) >= cut).unwrap_or(count);
        let start = self.start_of(dropped);
        self.text.drain(..start);
        self.text.shrink_to(bytes.max(self.text.len()) * 2);
        self.ends.drain(..dropped);
        self.ends.iter_mut().for_each(|end| *end -= start);
    }

    fn first(&self) -> Offset {
        Offset::new(self.last.next().get().saturating_sub(self.ends.len() as u64))
    }

    fn count_up_to(&self, last: Offset) -> usize {
        (last.next().get().saturating_sub(self.first().get()) as usize).min(self.ends.len())
    }

    fn start_of(&self, line: usize) -> usize {
        line.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// The lines that it has among `offsets`.
    pub fn lines(&self, offsets: &RangeInclusive<Offset>) -> &[u8] {
        let (from, to) =
            (self.count_up_to(offsets.start().previous()), self.count_up_to(*offsets.end()));
        &self.text[self.start_of(from.min(to))..self.start_of(to)]
    }
}

/// A stream of lines, in one direction.
#[derive(Debug)]
pub(crate) struct Rows {
    session: Arc<SessionDir>,
    created: Option<SystemTime>,
    source: Source,
    /// The offsets that have not been fetched.
    rest: RangeInclusive<Offset>,
    page_bytes: u64,
    text: Vec<u8>,
    /// The part of `text` that has not been given out.
    unread: std::ops::Range<usize>,
}

impl Rows {
    pub fn new(
        session: &Arc<SessionDir>,
        source: &Source,
        offsets: RangeInclusive<Offset>,
    ) -> Self {
        Self {
            session: session.clone(),
            created: source.meta.created_at(),
            source: source.clone(),
            rest: offsets,
            page_bytes: FIRST_PAGE_BYTES,
            text: Vec::new(),
            unread: 0..0,
        }
    }

    /// The oldest line that has not been given out, without its newline.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        while self.unread.is_empty() && !self.rest.is_empty() {
            self.fetch(false)?;
        }
        let start = self.unread.start;
        let Some(len) = memchr(b'\n', &self.text[self.unread.clone()]) else { return Ok(None) };
        self.unread.start += len + 1;
        Ok(Some(&self.text[start..start + len]))
    }

    /// The newest line that has not been given out, with its newline.
    pub fn previous(&mut self) -> Result<Option<&[u8]>> {
        while self.unread.is_empty() && !self.rest.is_empty() {
            self.fetch(true)?;
        }
        let Some(newline) = self.unread.end.checked_sub(1) else { return Ok(None) };
        self.unread.end = memrchr(b'\n', &self.text[..newline]).map_or(0, |at| at + 1);
        Ok(Some(&self.text[self.unread.end..=newline]))
    }

    fn fetch(&mut self, from_end: bool) -> Result<()> {
        let (first, last) = (*self.rest.start(), *self.rest.end());
        let recent = self.source.recent.lock();
        let fetched =
            if (recent.first()..=recent.last).contains(if from_end { &last } else { &first }) {
                let offsets = first.max(recent.first())..=last.min(recent.last);
                self.text = recent.lines(&offsets).to_vec();
                offsets
            } else {
                // The backend may not have the recent lines yet.
                let is_below = !recent.ends.is_empty() && first < recent.first();
                let last =
                    if is_below && !from_end { last.min(recent.first().previous()) } else { last };
                drop(recent);
                let span = Span { offsets: first..=last, from_end, max_bytes: self.page_bytes };
                let page = self
                    .source
                    .backend
                    .read(Which::Incarnation(self.source.incarnation), Some(span))?;
                let page = page.ok_or_else(|| self.session.why_gone(self.created))?;
                self.session.bytes_read.fetch_add(page.text.len() as u64, Ordering::Relaxed);
                (self.text, self.page_bytes) = (page.text, MAX_PAGE_BYTES.min(self.page_bytes * 4));
                page.offsets
            };
        self.unread = 0..self.text.len();
        self.rest = match from_end {
            true => first..=fetched.start().previous().min(last.previous()),
            false => fetched.end().next().max(first.next())..=last,
        };
        Ok(())
    }
}

/// The content of a snapshot or a blob, in order.
#[derive(Debug)]
pub(crate) struct Parts {
    backend: Arc<dyn Backend>,
    pub object: Object,
    /// How many parts have been fetched, the last of them, and how much of that has been given out.
    fetched: u32,
    part: Vec<u8>,
    taken: usize,
    /// For an object that waits for its commit: the number and the content of the part that was not staged.
    unstaged: Option<(u32, Vec<u8>)>,
}

impl Parts {
    pub fn new(backend: Arc<dyn Backend>, object: Object) -> Self {
        Self { backend, object, fetched: 0, part: Vec::new(), taken: 0, unstaged: None }
    }

    /// The content of an object that waits for its commit.
    pub fn of_new(source: &Source, new: &NewObject) -> Self {
        let NewObject { name, upload, staged_parts, last_part, bytes } = new.clone();
        let object = Object { session: source.incarnation, name, upload, bytes };
        Self {
            unstaged: Some((staged_parts, last_part)),
            ..Self::new(source.backend.clone(), object)
        }
    }

    /// Fills `buffer`, unless the parts end first. Returns how many bytes it gave.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.taken == self.part.len() {
                let part = match &self.unstaged {
                    Some((number, part)) if *number == self.fetched => Some(part.clone()),
                    _ => self.backend.read_part(&self.object, self.fetched)?,
                };
                let Some(part) = part else { break };
                (self.fetched, self.part, self.taken) = (self.fetched + 1, part, 0);
            }
            let count = (buffer.len() - filled).min(self.part.len() - self.taken);
            buffer[filled..][..count].copy_from_slice(&self.part[self.taken..][..count]);
            (filled, self.taken) = (filled + count, self.taken + count);
        }
        Ok(filled)
    }

    /// Goes back to the start.
    #[cfg(feature = "blobs")]
    pub fn rewind(&mut self) {
        if self.fetched > 1 {
            (self.fetched, self.part) = (0, Vec::new());
        }
        self.taken = 0;
    }

    /// Whether the object has been deleted or replaced since it was found.
    pub fn is_gone(&self) -> Result<bool> {
        let Object { session, name, .. } = &self.object;
        Ok(!self.backend.objects(Which::Incarnation(*session), Some(name))?.contains(&self.object))
    }
}
