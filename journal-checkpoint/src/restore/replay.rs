//! Folding the records that come after a snapshot.

use journal_core::{Body, Checkpoint, Interrupted, Offset};

use super::folder::Folder;
use super::select::{Selector, Skipped, Start, require_history};
use crate::Result;
use crate::history::Tail;
use crate::turns::Tracker;

/// A state, and how it was reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored<S> {
    /// The state.
    pub state: S,
    /// The checkpoint or savepoint that was used, if any.
    pub checkpoint: Option<Checkpoint>,
    /// The offset that the state is as of.
    pub last_offset: Offset,
    /// The newest live conversational record of the branch, up to `last_offset`.
    pub tip: Option<Offset>,
    /// The checkpoints that were passed over, newest first. Only resuming does that.
    pub skipped: Vec<Skipped>,
    /// What is open at `last_offset`. Only resuming looks.
    pub interrupted: Interrupted,
}

/// How far a state has got in a journal. The caller holds the state itself.
#[derive(Debug)]
pub(crate) struct Replay {
    branch: String,
    sees_undone: bool,
    /// The pointer that was selected, and those that were passed over.
    pub started_from: Option<Checkpoint>,
    pub skipped: Vec<Skipped>,
    /// What the first state was as of.
    pub began_at: Offset,
    /// The last record that was seen.
    pub reached: Offset,
    /// The last conversational record that counts for the state.
    pub tip: Option<Offset>,
    /// What is open at `reached`, if it keeps track.
    pub tracker: Option<Tracker>,
    pub unsaved: Unsaved,
}

/// What has happened since a fold's last snapshot.
#[derive(Debug, Default)]
pub(crate) struct Unsaved {
    /// The pointer to that snapshot, or zero, and the snapshot's size.
    pub since: Offset,
    pub snapshot_bytes: u64,
    /// The bytes of the records after the pointer, on all branches.
    pub bytes: u64,
    /// Whether a new snapshot would spare a resume any work on the branch.
    pub has_news: bool,
    /// The newest compaction, which may have made the state smaller.
    pub compacted_at: Offset,
}

impl Replay {
    /// Selects a pointer, loads its snapshot, and folds the records after it to the end of `tail`.
    /// With `tracks_open`, it also finds out what is open there.
    pub fn run<F: Folder>(
        folder: &F,
        selector: &Selector<'_>,
        tail: &mut Tail,
        start: Start,
        tracks_open: bool,
    ) -> Result<(Self, F::State)> {
        if !selector.sees_undone {
            tail.skip_undone();
        }
        loop {
            let selection = selector.select(tail, start, |json| folder.load(json))?;
            let (mut state, saved, snapshot_bytes) = match selection.seed {
                Some(seed) => (seed.state, Some(seed.checkpoint), seed.snapshot_bytes),
                None => (folder.init()?, None, 0),
            };
            let began_at =
                saved.as_ref().map_or(selector.not_before.previous(), Checkpoint::reaches);
            require_history(tail.view(), began_at.next())?;
            let tracker = tracks_open.then(|| Tracker::at_newest_pointer(tail)).transpose()?;
            if tail.has_rewinds() {
                tail.find_rewinds_after(began_at)?;
            }
            if !selector.sees_undone {
                tail.require_valid_rewinds(selector.branch, began_at)?;
            }
            let mut replay = Self {
                branch: selector.branch.to_owned(),
                sees_undone: selector.sees_undone,
                started_from: selection.checkpoint,
                skipped: selection.skipped,
                began_at,
                reached: tracker.as_ref().map_or(began_at, |it| it.reached.min(began_at)),
                tip: saved.as_ref().map(|it| it.tip).filter(|tip| *tip > Offset::ZERO),
                tracker,
                unsaved: Unsaved { snapshot_bytes, ..Unsaved::default() },
            };
            match saved {
                Some(saved) if saved.through.is_some() => replay.unsaved.since = saved.offset,
                // A resume from this one reads all that is before it too, so it is soon replaced.
                Some(_) => replay.unsaved.has_news = true,
                None => {}
            }
            // Most histories have no rewind, so what hasn't been read yet is taken to have none.
            let read_from = tail.read_from();
            if replay.advance(folder, &mut state, tail, |rewind| rewind >= read_from)? {
                return Ok((replay, state));
            }
            tail.find_rewinds_after(began_at)?;
        }
    }

    /// Goes on to the end of `tail`. It stops and returns `false` at a rewind that `is_known` doesn't
    /// know, and then the state is of no use. After an error, it is of no use either.
    pub fn advance<F: Folder>(
        &mut self,
        folder: &F,
        state: &mut F::State,
        tail: &Tail,
        is_known: impl Fn(Offset) -> bool,
    ) -> Result<bool> {
        for record in tail.unskipped(self.reached.next()) {
            let record = &*record?;
            let (offset, is_rewind) = (record.offset(), record.rewind().is_some());
            if is_rewind && !is_known(offset) {
                return Ok(false);
            }
            let is_live = tail.is_live(record);
            if let Some(tracker) = &mut self.tracker {
                tracker.take(record, is_live);
            }
            if offset > self.began_at && record.branch() == self.branch && !record.is_pointer() {
                self.unsaved.has_news |= is_rewind;
                if self.sees_undone || (is_live && !is_rewind) {
                    self.unsaved.has_news |= folder.offer(state, record)?;
                    if record.is_conversational(&self.branch) {
                        self.tip = Some(offset);
                    } else if let Body::Compaction { .. } = record.body() {
                        self.unsaved.compacted_at = offset;
                    }
                }
            }
            if offset > self.unsaved.since {
                self.unsaved.bytes += record.line().len() as u64 + 1;
            }
            self.reached = offset;
        }
        Ok(true)
    }

    pub fn interrupted(&self) -> Interrupted {
        self.tracker.as_ref().map(|it| it.open.interrupted()).unwrap_or_default()
    }

    pub fn finish<S>(self, state: S) -> Restored<S> {
        let interrupted = self.interrupted();
        let Self { started_from, reached, tip, skipped, .. } = self;
        Restored {
            state,
            checkpoint: started_from,
            last_offset: reached,
            tip,
            skipped,
            interrupted,
        }
    }
}
