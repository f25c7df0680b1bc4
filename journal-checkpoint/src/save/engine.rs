//! The one engine that keeps states up to date and saves them.
//!
//! An [`Engine`] follows an open journal. Each call on it begins a [`Request`], which reads the records
//! that are new and goes further back only for what a fold's [`Progress`] doesn't have yet.

use std::collections::HashMap;

use journal_core::{Checkpoint, FoldId, JsonBuf, Offset, Reason, Record};
use journal_fs::Journal;

use super::commit::{Commit, Kind, recheck, stop_writer_on_damage};
use super::due::{Due, MIN_BYTES_AFTER_UNDO, MIN_UNSAVED_BYTES};
use super::progress::{Progress, Unsaved};
use crate::folds::DynFold;
use crate::history::{LivePath, Tail};
use crate::restore::{Replay, Seed, Selector, Skipped, Start};
use crate::turns::Tracker;
use crate::{Error, Result, SnapshotFault, snapshot};

/// What is known of an open journal, whichever fold asks.
#[derive(Debug)]
pub(super) struct Engine {
    pub journal: Journal,
    /// The last record that has been seen, once there has been a request.
    pub reached: Option<Offset>,
    /// What is open there. It is `None` until that is needed, at first and after each rewind.
    pub tracker: Option<Tracker>,
    /// Known once a request has read back to the start. It spares a new branch the same search.
    branches: Option<Branches>,
}

#[derive(Debug)]
struct Branches {
    /// The first record of each.
    starts: HashMap<String, Offset>,
    /// The bytes in the journal.
    bytes: u64,
}

/// The folds that an engine keeps up to date.
pub(super) trait Followers {
    /// Has each fold's [`Progress`] take in the next record.
    fn take(&mut self, record: &Record, is_live: bool);
}

impl Engine {
    /// It reads nothing yet, and keeps the journal open until that is closed.
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.dependent(), reached: None, tracker: None, branches: None }
    }

    /// Gives `followers` the records that were appended since the last request, and then does `work`.
    /// If either meets damage, the writer stops.
    pub fn request<S: Followers, T>(
        &mut self,
        followers: &mut S,
        work: impl FnOnce(&mut Request<'_>, &mut S) -> Result<T>,
    ) -> Result<T> {
        let result = self.catch_up(followers).and_then(|tail| {
            // Finding out what is open reads everything since the last pointer anyway.
            let needs_recheck = self.tracker.is_some();
            work(&mut Request { engine: self, tail, needs_recheck }, followers)
        });
        stop_writer_on_damage(&self.journal, result)
    }

    fn catch_up(&mut self, followers: &mut dyn Followers) -> Result<Tail> {
        let mut tail = Tail::new(self.journal.latest()?);
        let first = self.reached.get_or_insert(tail.end()).next();
        tail.read_back_to(first)?;
        for record in tail.records(first, Offset::MAX) {
            let record = &*record?;
            followers.take(record, tail.is_live(record));
            if record.rewind().is_some() {
                self.tracker = None;
            }
            if let Some(tracker) = &mut self.tracker {
                tracker.take(record, true);
            }
            if let Some(Branches { starts, bytes }) = &mut self.branches {
                *bytes += record.line().len() as u64 + 1;
                if !starts.contains_key(&*record.branch()) {
                    starts.insert(record.branch().into_owned(), record.offset());
                }
            }
            self.reached = Some(record.offset());
        }
        Ok(tail)
    }
}

/// One call on an engine, and the journal as it stood when the call came.
pub(super) struct Request<'a> {
    engine: &'a mut Engine,
    pub tail: Tail,
    /// Whether an earlier request has read records since the last pointer that this one won't.
    needs_recheck: bool,
}

impl Request<'_> {
    /// What is open at the end.
    pub fn tracker(&mut self) -> Result<&Tracker> {
        Ok(match &mut self.engine.tracker {
            Some(tracker) => tracker,
            none => none.insert(Tracker::at_end(&mut self.tail)?),
        })
    }

    /// An offset before which `branch` has no record.
    fn start_of(&mut self, branch: &str) -> Offset {
        if self.engine.branches.is_none() {
            let bytes = self.tail.read_bytes();
            self.engine.branches =
                self.tail.branch_starts().map(|starts| Branches { starts, bytes });
        }
        let Some(Branches { starts, .. }) = &self.engine.branches else { return Offset::FIRST };
        starts.get(branch).copied().unwrap_or(self.tail.end().next())
    }

    /// Gives `fold` its state, unless it has it: it loads the newest good snapshot, and folds the rest.
    pub fn load(&mut self, fold: &mut dyn DynFold, progress: &mut Progress) -> Result<()> {
        match progress.failure.take() {
            // Only a rewind can make such a state smaller.
            Some(error @ Error::UnrestorableSnapshot(_)) => {
                return Err(progress.failure.insert(error).clone());
            }
            Some(error) => return Err(error),
            None if progress.replay.is_some() => return Ok(()),
            None => {}
        }
        let (journal, tracks_open) =
            (self.engine.journal.dependent(), self.engine.tracker.is_none());
        let selector = Selector::for_fold(&journal, fold).not_before(self.start_of(fold.branch()));
        let mut replay =
            Replay::run(fold, &selector, &mut self.tail, Start::NewestGood, tracks_open)
                .inspect_err(|error| {
                    fold.reset();
                    let is_lasting = matches!(error, Error::UnrestorableSnapshot(_));
                    progress.failure = is_lasting.then(|| error.clone());
                })?;
        self.engine.tracker = replay.tracker.take().or(self.engine.tracker.take());
        let Replay { seed, skipped, .. } = &*progress.replay.insert(replay);
        progress.unsaved = Some(self.unsaved_since(fold.branch(), seed.as_ref(), skipped)?);
        Ok(())
    }

    /// What no snapshot of `fold` holds. Finding that out folds nothing.
    fn unsaved<'p>(
        &mut self,
        fold: &dyn DynFold,
        progress: &'p mut Progress,
    ) -> Result<&'p Unsaved> {
        let unsaved = match progress.unsaved.take() {
            Some(unsaved) => unsaved,
            None => {
                let journal = self.engine.journal.dependent();
                let selector =
                    Selector::for_fold(&journal, fold).not_before(self.start_of(fold.branch()));
                let selection =
                    selector.select(&mut self.tail, Start::NewestGood, &mut |_| Ok(()))?;
                self.unsaved_since(fold.branch(), selection.seed.as_ref(), &selection.skipped)?
            }
        };
        Ok(progress.unsaved.insert(unsaved))
    }

    /// What has happened since the newest pointer of any kind on `branch` that no rewind has undone.
    pub fn unsaved_since_any_pointer(&mut self, branch: &str) -> Result<Unsaved> {
        let (start, mut newer) = (self.start_of(branch), 0);
        self.tail.skip_undone();
        while let Some(pointer) = self.tail.pointer(newer, start)? {
            newer += 1;
            if pointer.branch() == branch && self.tail.state_is_live(branch, pointer.offset())? {
                return self
                    .measure(branch, Unsaved { since: pointer.offset(), ..Unsaved::default() });
            }
        }
        self.measure(branch, Unsaved::default())
    }

    fn unsaved_since(
        &mut self,
        branch: &str,
        seed: Option<&Seed>,
        skipped: &[Skipped],
    ) -> Result<Unsaved> {
        let unsaved = seed.map(|it| Unsaved::after(&it.checkpoint, it.snapshot_bytes));
        let is_urgent =
            !skipped.is_empty() || seed.is_some_and(|it| it.checkpoint.through.is_none());
        self.measure(branch, Unsaved { is_urgent, ..unsaved.unwrap_or_default() })
    }

    /// Fills in the records after a pointer that the tail has read back to.
    fn measure(&mut self, branch: &str, unsaved: Unsaved) -> Result<Unsaved> {
        let first = unsaved.since.next().max(self.start_of(branch));
        let bytes = match &self.engine.branches {
            Some(branches) if unsaved.since == Offset::ZERO => branches.bytes,
            _ => self.tail.bytes_after(unsaved.since),
        };
        for record in self.tail.unskipped(first) {
            let record = record?;
            if !record.is_pointer() && record.branch() == branch {
                return Ok(Unsaved { bytes, has_events: true, ..unsaved });
            }
        }
        Ok(Unsaved { bytes, ..unsaved })
    }

    /// Whether a save of `fold` is [due](Due).
    pub fn is_due(&mut self, fold: &dyn DynFold, progress: &mut Progress) -> Result<bool> {
        let unsaved = self.unsaved(fold, progress)?;
        if unsaved.is_urgent || unsaved.outweighs_snapshot(MIN_UNSAVED_BYTES) {
            return Ok(true);
        }
        let Some(file) = &unsaved.file else { return Ok(false) };
        Ok(self.engine.journal.snapshot_len(file)?.is_none())
    }

    /// Whether a rewind has left a resume so much to read that `fold` should be saved again. Each undo
    /// takes back the newest snapshots, so the undone records would otherwise pile up.
    pub fn is_due_after_undo(
        &mut self,
        fold: &dyn DynFold,
        progress: &mut Progress,
    ) -> Result<bool> {
        Ok(self.unsaved(fold, progress)?.outweighs_snapshot(MIN_BYTES_AFTER_UNDO))
    }

    /// Saves the state of `fold`, having loaded it if need be.
    pub fn save(
        &mut self,
        fold: &mut dyn DynFold,
        progress: &mut Progress,
        kind: Kind,
        reason: Reason,
    ) -> Result<Checkpoint> {
        // This refusal must not cost a fold of the history.
        if let (Kind::Checkpoint, None, Some(tracker)) =
            (kind, &progress.replay, &self.engine.tracker)
        {
            tracker.require_between_turns()?;
        }
        self.load(fold, progress)?;
        let (id, branch) = (fold.id(), fold.branch().to_owned());
        let (tip, through) = (progress.replay.as_ref().and_then(|it| it.tip), self.tail.end());
        let commit = self.commit(kind, &branch, tip, through, reason)?;
        let bytes = fold.snapshot().map_err(Error::UnrestorableSnapshot)?;
        snapshot::check_size(bytes.len()).map_err(Error::UnrestorableSnapshot)?;
        let pointer = commit.with_snapshot(id, &bytes)?;
        progress.saved(&pointer, bytes.len() as u64);
        Ok(pointer)
    }

    /// Saves a state that the caller folded as far as `through`. `make` gives its snapshot.
    pub fn save_given(
        &mut self,
        (id, branch): (FoldId, &str),
        through: Offset,
        (kind, reason): (Kind, Reason),
        make: impl FnOnce() -> Result<JsonBuf, SnapshotFault>,
    ) -> Result<(Checkpoint, u64)> {
        let tip = tip_as_of(&mut self.tail, branch, through)?;
        // This reads the rewinds since the last pointer. No snapshot may hide a bad one.
        self.tracker()?;
        let valid = self.tail.require_valid_rewinds(branch, Offset::ZERO);
        valid.inspect_err(|_| self.engine.tracker = None)?;
        let commit = self.commit(kind, branch, tip, through, reason)?;
        let json = make().map_err(Error::UnrestorableSnapshot)?;
        Ok((commit.with_snapshot(id, json.text().as_bytes())?, json.text().len() as u64))
    }

    /// Makes the last checks on the records and on what is open, and gives the means to write.
    pub fn commit<'r>(
        &'r mut self,
        kind: Kind,
        branch: &'r str,
        tip: Option<Offset>,
        through: Offset,
        reason: Reason,
    ) -> Result<Commit<'r>> {
        let tracker = self.tracker()?.clone();
        kind.is_savepoint(tip, &tracker)?;
        // On a backend, even this request may have had the newest records from memory.
        if self.needs_recheck || self.tail.view().is_on_backend() {
            recheck(self.tail.view())?;
        }
        Ok(Commit { journal: &self.engine.journal, kind, branch, tip, through, tracker, reason })
    }

    /// Saves `fold`, which is due, unless no snapshot could hold it a short while ago.
    pub fn save_or_skip(
        &mut self,
        fold: &mut dyn DynFold,
        progress: &mut Progress,
        (kind, reason): (Kind, Reason),
        log: impl FnOnce(&Error, u64),
    ) -> Result<Due> {
        if let Some(error) = progress.lasting_obstacle() {
            return Ok(Due::Skipped(error.clone()));
        }
        let due = Due::of(self.save(fold, progress, kind, reason))?;
        if let Due::Skipped(error) = &due
            && let Some(unsaved_bytes) = progress.note_obstacle(error)
        {
            log(error, unsaved_bytes);
        }
        Ok(due)
    }
}

/// The newest conversational record of `branch` that was live at `through`.
fn tip_as_of(tail: &mut Tail, branch: &str, through: Offset) -> Result<Option<Offset>> {
    if tail.get(through)?.is_some_and(|it| it.is_conversational(branch)) {
        return Ok(Some(through));
    }
    // A log with no turns would be read to its start each time, but for its earlier savepoints.
    let mut no_tip_at = None;
    let tip = LivePath::find(tail.view(), branch, through, |record, is_live| {
        if record.is_savepoint() && record.branch() == branch {
            let pointer = Checkpoint::parse(record).ok().filter(|it| it.tip == Offset::ZERO);
            no_tip_at = no_tip_at.max(pointer.map(|it| it.reaches()));
        }
        match is_live && record.is_conversational(branch) {
            true => Some(Some(record.offset())),
            false => (no_tip_at == Some(record.offset())).then_some(None),
        }
    })?;
    Ok(tip.flatten())
}
