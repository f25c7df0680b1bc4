//! A state that is built from a session's records, and follows the session as it changes.

use journal_core::{Digest, Offset, Record};
use journal_fs::{Journal, Paused, Reader, Summary};

use super::cursor::Cursor;
use crate::error::Result;
use crate::host::Host;

/// What an adapter knows of one session. The default is that of a session with no records.
pub trait State: Default + Send + 'static {
    type Host: Host;

    /// For a state that can do with a session's end: how many records to start with.
    const FIRST_RECORDS: Option<usize> = None;

    /// Tells a new state that the records which come first are not the session's first.
    fn start_in_the_middle(&mut self) {}

    /// Applies the next records that no rewind has undone. After a failure, the state is thrown away.
    fn apply(&mut self, records: Vec<Record>, reader: &Reader, host: &Self::Host) -> Result<()>;

    /// Drops whatever a write has put into the state before storing it, since it was not stored after all.
    /// It is `false` if the state can't do that, and must be built anew.
    fn drop_staged(&mut self) -> bool {
        true
    }

    /// Whether a call on this state is short and reads no blob, so that an event loop can make it.
    fn is_quick(&self) -> bool {
        false
    }

    /// About how much memory it holds beyond the bytes of its records.
    fn extra_bytes(&self) -> usize {
        0
    }
}

/// One session and its state. One thread uses it at a time.
pub struct Session<S: State> {
    pub state: S,
    pub cursor: Cursor,
    /// A write may leave here the summary that the session has after it.
    pub new_summary: Option<Summary>,
    /// In a directory, where the last write left off.
    pub paused: Option<Paused>,
    /// The bytes of the records that the state was built from.
    record_bytes: usize,
    /// Whether the state is still the default, so that starting again need not replace it.
    is_new: bool,
}

impl<S: State> Session<S> {
    pub fn new(reader: Reader) -> Self {
        let cursor = Cursor::new(reader, S::FIRST_RECORDS);
        Self {
            state: S::default(),
            cursor,
            new_summary: None,
            paused: None,
            record_bytes: 0,
            is_new: true,
        }
    }

    pub fn reader(&self) -> &Reader {
        self.cursor.reader()
    }

    /// Whether the session existed when it was last read.
    pub fn exists(&self) -> bool {
        self.head().is_some()
    }

    /// The offset and the hash of the last record that was read.
    pub fn head(&self) -> Option<(Offset, Digest)> {
        self.cursor.head()
    }

    /// What it counts for in the cache.
    pub fn bytes(&self) -> usize {
        self.record_bytes + self.state.extra_bytes()
    }

    /// Has the next use start from the beginning, with a new state.
    pub fn forget(&mut self) {
        self.cursor.forget();
    }

    /// Brings the state up to the session's end, and returns whether it had to start from the beginning.
    /// A caller who has the session's `journal` passes it, which saves a look at the disk.
    pub fn catch_up(&mut self, host: &S::Host, journal: Option<&Journal>) -> Result<bool> {
        let news = self.cursor.read_new(journal)?;
        if news.is_restart && !self.is_new {
            self.clear();
        }
        if news.is_partial {
            self.state.start_in_the_middle();
        }
        self.is_new = false;
        self.record_bytes += news.records.iter().map(|record| record.line().len()).sum::<usize>();
        self.state
            .apply(news.records, self.cursor.reader(), host)
            .inspect_err(|_| self.forget())?;
        Ok(news.is_restart)
    }

    /// Builds the state anew, from more of the session's end than before, or from all of the session.
    pub fn read_further_back(
        &mut self,
        host: &S::Host,
        journal: Option<&Journal>,
        to_start: bool,
    ) -> Result<()> {
        self.cursor.widen(to_start);
        self.catch_up(host, journal).map(drop)
    }

    /// Catches up, and returns what `read` makes of the state and of the blobs that the state names.
    ///
    /// Reading takes no lock, so another process may delete or replace the session, with its blobs, at any
    /// moment. If `read` fails after that has happened, it is given the new state.
    pub fn read<T>(
        &mut self,
        host: &S::Host,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.catch_up(host, None)?;
        loop {
            let (head, result) = (self.head(), read(self));
            if result.is_ok() || !self.catch_up(host, None)? || self.head() == head {
                return result;
            }
        }
    }

    /// Catches up, runs `write`, and has `commit` store what that has written. After a failure, the state
    /// has nothing that was not stored.
    pub fn write<T>(
        &mut self,
        host: &S::Host,
        journal: &Journal,
        write: impl FnOnce(&mut Self, &Journal) -> Result<T>,
        commit: impl FnOnce(Option<Summary>) -> journal_fs::Result<()>,
    ) -> Result<T> {
        self.catch_up(host, Some(journal))?;
        let before = self.head();
        let (result, summary) = (write(self, journal), self.new_summary.take());
        let result = result.and_then(|result| Ok(commit(summary).map(|()| result)?));
        if result.is_err() && self.head() != before {
            self.forget();
        } else if result.is_err() {
            self.drop_staged();
        } else if self.exists() {
            // The next write goes on from the new records, which are still at hand. They are stored even
            // if they can't be read back, and the next call then starts again.
            let _ = self.catch_up(host, Some(journal));
        }
        result
    }

    /// Rids the state of what a write has put there and has not stored.
    pub fn drop_staged(&mut self) {
        if !S::Host::attached(|| self.state.drop_staged()) {
            self.forget();
        }
    }

    fn clear(&mut self) {
        self.record_bytes = 0;
        S::Host::attached(|| self.state = S::default());
    }
}

/// A state may hold the host's objects, and the cache drops it on any adapter's thread.
impl<S: State> Drop for Session<S> {
    fn drop(&mut self) {
        self.clear();
    }
}
