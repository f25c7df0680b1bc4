//! Folding the records that come after a snapshot.

use journal_core::{Checkpoint, Interrupted, Offset, Record};

use super::select::{Seed, Selector, Skipped, Start, require_history};
use crate::Result;
use crate::folds::DynFold;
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

/// How far a fold has got in a journal.
#[derive(Debug)]
pub(crate) struct Replay {
    /// The pointer that was selected, the snapshot that was loaded, and the pointers that were passed over.
    pub started_from: Option<Checkpoint>,
    pub seed: Option<Seed>,
    pub skipped: Vec<Skipped>,
    /// What the first state was as of.
    pub began_at: Offset,
    /// The last record that was seen.
    reached: Offset,
    /// The last conversational record that counts for the state.
    pub tip: Option<Offset>,
    /// The bytes of the snapshot and of the records since, which the state is unlikely to outgrow.
    pub state_bytes: u64,
    /// What is open at `reached`, if it keeps track.
    pub tracker: Option<Tracker>,
}

impl Replay {
    /// Selects a pointer, loads its snapshot into `fold`, and folds the records after it to the end of
    /// `tail`. With `tracks_open`, it also finds out what is open there. `fold` must have its initial state.
    pub fn run(
        fold: &mut dyn DynFold,
        selector: &Selector<'_>,
        tail: &mut Tail,
        start: Start,
        tracks_open: bool,
    ) -> Result<Self> {
        loop {
            let selection = selector.select(tail, start, &mut |json| fold.load(json))?;
            let saved = selection.seed.as_ref().map(|seed| &seed.checkpoint);
            let began_at = saved.map_or(selector.not_before.previous(), Checkpoint::reaches);
            require_history(tail.view(), began_at.next())?;
            let tracker = tracks_open.then(|| Tracker::at_newest_pointer(tail)).transpose()?;
            if tail.has_rewinds() {
                tail.find_rewinds_after(began_at)?;
            }
            if !selector.sees_undone {
                tail.require_valid_rewinds(&selector.branch, began_at)?;
            }
            let mut replay = Self {
                tip: saved.map(|it| it.tip).filter(|tip| *tip > Offset::ZERO),
                state_bytes: selection.seed.as_ref().map_or(0, |seed| seed.snapshot_bytes),
                started_from: selection.checkpoint,
                seed: selection.seed,
                skipped: selection.skipped,
                began_at,
                reached: tracker.as_ref().map_or(began_at, |it| it.reached.min(began_at)),
                tracker,
            };
            // Most histories have no rewind, so what hasn't been read yet is taken to have none.
            let read_from = tail.read_from();
            if replay.advance(fold, tail, |rewind| rewind >= read_from)? {
                return Ok(replay);
            }
            fold.reset();
            tail.find_rewinds_after(began_at)?;
        }
    }

    /// Goes on to the end of `tail`. It stops and returns `false` at a rewind that `is_known` doesn't
    /// know, and then the state is of no use. After an error, it is of no use either.
    pub fn advance(
        &mut self,
        fold: &mut dyn DynFold,
        tail: &Tail,
        is_known: impl Fn(Offset) -> bool,
    ) -> Result<bool> {
        let (branch, sees_undone) = (fold.branch().to_owned(), fold.sees_undone());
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
            let is_event =
                offset > self.began_at && !record.is_pointer() && record.branch() == branch;
            if is_event && (sees_undone || (is_live && (!is_rewind || record.is_permanent()))) {
                self.offer(fold, record)?;
            }
            self.reached = offset;
        }
        Ok(true)
    }

    /// Offers `fold` the next event of its branch that counts for it.
    pub fn offer(&mut self, fold: &mut dyn DynFold, record: &Record) -> Result<()> {
        fold.offer(record)?;
        self.state_bytes += record.line().len() as u64;
        if record.is_conversational(fold.branch()) {
            self.tip = Some(record.offset());
        }
        Ok(())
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
