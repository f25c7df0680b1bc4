//! Counting what a run does, and telling the caller's sink about it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use journal_core::{ErrorKind, Progress, SessionId};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::report::Sink;

/// What a run of an [`Archive`](crate::Archive) did. A subagent's file counts as a transcript.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Archived {
    /// The transcripts that had something new, in their lines, their side files or their titles.
    pub imported: u64,
    /// The transcripts that had nothing new.
    pub unchanged: u64,
    /// The files that are no transcripts.
    pub skipped: u64,
    /// The files and folders that could not be read or stored, the sessions that were found
    /// damaged, and the blobs that could not be put back. The sink is told of each.
    pub failed: u64,
    /// The sessions that got a blob back, or that were imported again because they were damaged.
    pub mended: u64,
    /// The transcripts that were left out, because their sessions were [removed](crate::remove).
    pub removed: u64,
    /// The transcripts that this run found [rewritten](crate::Rewrite). They count as imported too.
    pub rewritten: u64,
}

/// What has happened so far in one run.
pub(super) struct Tally<'a> {
    pub sink: &'a mut dyn Sink,
    pub counts: Archived,
    pub progress: Progress,
    /// The sessions in which something is wrong.
    pub faulty: BTreeSet<SessionId>,
    /// The files that failed because their sessions were locked. They are worth another try.
    pub locked: BTreeSet<PathBuf>,
    /// Whether the sink has asked to stop.
    pub is_stopped: bool,
    mended: BTreeSet<SessionId>,
}

impl<'a> Tally<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            counts: Archived::default(),
            progress: Progress::default(),
            faulty: BTreeSet::new(),
            locked: BTreeSet::new(),
            is_stopped: false,
            mended: BTreeSet::new(),
        }
    }

    pub fn fail(&mut self, path: &Path, error: Error) {
        self.counts.failed += 1;
        self.locked.extend((error.kind() == ErrorKind::Locked).then(|| path.to_owned()));
        self.sink.failure(path, error);
    }

    /// Counts a session in which something was put right. Each session counts once.
    pub fn mend(&mut self, session: &SessionId) {
        self.counts.mended += u64::from(self.mended.insert(session.clone()));
    }

    /// Notes that more bytes of transcripts were read.
    pub fn advance(&mut self, bytes: u64) {
        self.progress.bytes += bytes;
        self.is_stopped |= self.sink.progress(self.progress).is_break();
    }

    /// Asks the sink whether to go on, and fails if it says no.
    pub fn go_on(&mut self) -> Result<()> {
        self.advance(0);
        if self.is_stopped { Err(Error::Stopped) } else { Ok(()) }
    }
}
