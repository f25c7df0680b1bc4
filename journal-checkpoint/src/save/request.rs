//! Carrying out one request for a checkpoint, with what earlier requests have learnt.

use std::collections::{HashMap, HashSet};

use journal_core::internal::OpenWork;
use journal_core::{Checkpoint, FoldId, JsonBuf, Offset, Reason};
use journal_fs::{Journal, View};

use super::commit::{Commit, recheck};
use super::due::outweighs;
use super::index::Index;
use super::live_states::{Key, LiveStates};
use crate::folds::{self, BuiltIn, JsonState};
use crate::restore::{Seed, Selector, Start, require_history};
use crate::tail::Tail;
use crate::turns::{observe_after, require_between_turns};
use crate::{Error, Result, SnapshotFault, snapshot};

/// What a [`Checkpointer`](crate::Checkpointer) is to put in a checkpoint.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Content<'a> {
    /// The state of the [built-in fold](crate::folds) that has this name, or `name@version`.
    BuiltIn(&'a str),
    /// A state that another program folded. It is stored as `external@1`, and
    /// [`restore_by_name`](crate::restore_by_name) gives it back.
    External {
        /// The text of a JSON object.
        state: &'a str,
        /// The last conversational record that the state has taken in.
        tip: Offset,
    },
    /// No state.
    TipOnly {
        /// The conversational record to mark. It defaults to the branch's newest.
        tip: Option<Offset>,
    },
}

/// What earlier requests have learnt. All of it is as of the index's last record.
#[derive(Debug)]
pub(super) struct Known {
    index: Index,
    /// `None` until a checkpoint is first to be written.
    open: Option<OpenWork>,
    states: LiveStates,
    /// The built-in folds that have outgrown a snapshot. Their states never shrink.
    too_large: HashSet<Key>,
    /// For each fold and branch, the newest checkpoint whose snapshot is known to be good.
    good: HashMap<Key, Offset>,
}

impl Known {
    pub fn at_end_of(view: &View) -> Self {
        Self {
            index: Index::at_end_of(view),
            open: None,
            states: LiveStates::default(),
            too_large: HashSet::new(),
            good: HashMap::new(),
        }
    }
}

/// One request, and the journal as it stood when the request came.
pub(super) struct Request<'a> {
    journal: &'a Journal,
    tail: Tail,
    branch: &'a str,
    known: &'a mut Known,
    /// Whether an earlier request has read records since the last checkpoint that this one won't.
    needs_recheck: bool,
}

impl<'a> Request<'a> {
    /// Takes in the records that were appended since the last request.
    pub fn begin(
        journal: &'a Journal,
        view: View,
        branch: &'a str,
        known: &'a mut Known,
    ) -> Result<Self> {
        let Known { index, open, states, .. } = &mut *known;
        let mut tail = Tail::new(view);
        tail.visit_after(index.last(), |record| {
            index.add(record);
            states.apply(record);
            if let Some(open) = open {
                open.observe(record, &record.body());
            }
            Ok(())
        })?;
        // Finding out what is open reads everything since the last checkpoint anyway.
        let needs_recheck = open.is_some();
        Ok(Self { journal, tail, branch, known, needs_recheck })
    }

    fn key(&self, fold: &FoldId) -> Key {
        (fold.clone(), self.branch.to_owned())
    }

    /// Refuses a fold or a tip that is wrong. Returns the fold, unless the content is tip-only.
    pub fn check(&mut self, content: Content<'_>) -> Result<Option<FoldId>> {
        match content {
            Content::BuiltIn(label) => Ok(Some(built_in(label)?.id)),
            Content::External { tip, .. } => self.check_tip(tip).map(|()| Some(external())),
            Content::TipOnly { tip: Some(tip) } => self.check_tip(tip).map(|()| None),
            Content::TipOnly { tip: None } => Ok(None),
        }
    }

    pub fn check_tip(&mut self, tip: Offset) -> Result<()> {
        let is_known = self.known.index.conversation(self.branch).is_some_and(|it| it.1 == tip);
        if is_known || self.tail.get(tip)?.is_some_and(|it| it.is_conversational(self.branch)) {
            return Ok(());
        }
        Err(Error::InvalidTip { checkpoint: None, tip: Some(tip) })
    }

    fn branch_tip(&mut self) -> Result<Offset> {
        self.known.index.tip(self.branch)?.ok_or(Error::NoTip)
    }

    /// Whether a checkpoint of `fold`, or a tip-only one, is [due](super::Due).
    pub fn is_due(&mut self, fold: Option<&FoldId>) -> Result<bool> {
        let last = self.known.index.checkpoint(self.branch, fold)?;
        let unsaved_bytes = self.known.index.bytes_after(last.as_ref());
        let saved_at = last.as_ref().map_or(Offset::ZERO, |last| last.record.offset());
        let has_news = self.known.index.conversation(self.branch).is_some_and(|it| it.1 > saved_at);
        let (Some(fold), Some(last)) = (fold, last) else {
            return Ok(has_news && outweighs(unsaved_bytes, 0));
        };
        // A snapshot that is gone or bad saves nothing, so a new one is due at once.
        let Some(file) = Checkpoint::file_of(&last.record) else { return Ok(true) };
        let Some(snapshot_bytes) = self.journal.snapshot_len(&file)? else { return Ok(true) };
        if has_news && outweighs(unsaved_bytes, snapshot_bytes) {
            return Ok(true);
        }
        if self.known.good.get(&self.key(fold)) != Some(&saved_at) {
            let selector = Selector::for_fold(self.journal, fold, self.branch, Offset::MAX);
            if selector.load_if_good(&mut self.tail, &last.record, |_| Ok(()))?.is_none() {
                return Ok(true);
            }
            self.known.good.insert(self.key(fold), saved_at);
        }
        Ok(false)
    }

    /// Writes a checkpoint of `content`, which has been checked to be of `fold`.
    pub fn write(
        &mut self,
        content: Content<'_>,
        fold: Option<FoldId>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        let checkpoint = match content {
            Content::BuiltIn(label) => self.write_built_in(&built_in(label)?, reason)?,
            Content::External { state, tip } => self.write_given(tip, reason, || {
                let json = snapshot::from_text(state, folds::EXTERNAL);
                Ok(Some((external(), json.map_err(Error::UnrestorableSnapshot)?)))
            })?,
            Content::TipOnly { tip } => {
                let tip = tip.map_or_else(|| self.branch_tip(), Ok)?;
                self.write_given(tip, reason, || Ok(None))?
            }
        };
        if let Some(fold) = fold {
            self.known.good.insert(self.key(&fold), checkpoint.offset);
        }
        Ok(checkpoint)
    }

    /// Makes the last check on the records, and gives the means to write.
    fn commit(&self, tip: Offset, reason: Reason) -> Result<Commit<'_>> {
        if self.needs_recheck {
            recheck(self.tail.view())?;
        }
        let clear_at = self.known.index.last();
        Ok(Commit { journal: self.journal, branch: self.branch, tip, clear_at, reason })
    }

    /// Refuses a checkpoint if a turn or a reserve is known to be open.
    fn require_between_turns(&self) -> Result<()> {
        self.known.open.as_ref().map_or(Ok(()), require_between_turns)
    }

    /// Writes a checkpoint with the snapshot that `make` gives, or a tip-only one if it gives none.
    pub fn write_given(
        &mut self,
        tip: Offset,
        reason: Reason,
        make: impl FnOnce() -> Result<Option<(FoldId, JsonBuf)>>,
    ) -> Result<Checkpoint> {
        // A restore will need every record after the tip, so none of them may be unchecked.
        self.known.index.read_back_to(tip)?;
        if self.known.open.is_none() {
            let mut open = OpenWork::default();
            observe_after(&mut open, &mut self.tail, self.known.index.newest_checkpoint()?)?;
            self.known.open = Some(open);
        }
        self.require_between_turns()?;
        match make()? {
            Some((fold, json)) => {
                self.commit(tip, reason)?.with_snapshot(fold, json.text().as_bytes())
            }
            None => self.commit(tip, reason)?.tip_only(),
        }
    }

    fn write_built_in(&mut self, fold: &BuiltIn, reason: Reason) -> Result<Checkpoint> {
        let key = self.key(&fold.id);
        if self.known.too_large.contains(&key) {
            return Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge));
        }
        let tip = self.branch_tip()?;
        self.require_between_turns()?;
        let state = match self.known.states.take(&key) {
            Some(state) => Ok(state),
            None => self.restore(fold, tip),
        };
        let written = state.and_then(|mut state| {
            let written = self.write_state(&fold.id, &mut *state, tip, reason);
            self.known.states.keep(key.clone(), state);
            written
        });
        if let Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge)) = written {
            self.known.states.take(&key);
            self.known.too_large.insert(key);
        }
        written
    }

    fn write_state(
        &self,
        fold: &FoldId,
        state: &mut dyn JsonState,
        tip: Offset,
        reason: Reason,
    ) -> Result<Checkpoint> {
        // Restoring the state may have been the first look at what is open.
        self.require_between_turns()?;
        let bytes = state.snapshot().map_err(Error::UnrestorableSnapshot)?;
        snapshot::check_size(bytes.len()).map_err(Error::UnrestorableSnapshot)?;
        self.commit(tip, reason)?.with_snapshot(fold.clone(), &bytes)
    }

    /// Folds the branch up to its `tip`, from the fold's newest good snapshot, and gives up as soon
    /// as the state can't fit in one. If what is open is not known yet, the same pass finds out.
    fn restore(&mut self, fold: &BuiltIn, tip: Offset) -> Result<Box<dyn JsonState>> {
        let (mut state, folded_to) = match self.load(fold)? {
            Some(Seed { checkpoint, state, .. }) => (state, checkpoint.tip),
            None => {
                require_history(self.tail.view(), Offset::FIRST)?;
                self.known.index.read_back_to(Offset::FIRST)?;
                let (oldest, _) = self.known.index.conversation(self.branch).unwrap_or_default();
                ((fold.start)(None).map_err(Error::UnrestorableSnapshot)?, oldest.previous())
            }
        };
        let mut open = self.known.open.is_none().then(OpenWork::default);
        let (after, to) = match open {
            Some(_) => (folded_to.min(self.known.index.newest_checkpoint()?), Offset::MAX),
            None => (folded_to, tip),
        };
        for record in self.tail.records(after.next(), to) {
            let record = &*record?;
            if let Some(open) = &mut open {
                open.observe(record, &record.body());
            }
            if record.offset() > folded_to && record.is_conversational(self.branch) {
                let fits =
                    state.apply(record).and_then(|()| snapshot::check_size(state.known_size()));
                fits.map_err(Error::UnrestorableSnapshot)?;
            }
        }
        if open.is_some() {
            self.known.open = open;
        }
        Ok(state)
    }

    /// The state in the fold's newest good snapshot.
    fn load(&mut self, fold: &BuiltIn) -> Result<Option<Seed<Box<dyn JsonState>>>> {
        let Some(newest) = self.known.index.checkpoint(self.branch, Some(&fold.id))? else {
            return Ok(None);
        };
        let selector = Selector::for_fold(self.journal, &fold.id, self.branch, Offset::MAX);
        let load = |snapshot| (fold.start)(Some(snapshot));
        match selector.load_if_good(&mut self.tail, &newest.record, load)? {
            Some(seed) => Ok(Some(seed)),
            None => Ok(selector.select(&mut self.tail, Start::NewestGood, load)?.seed),
        }
    }
}

fn external() -> FoldId {
    FoldId::new(folds::EXTERNAL, 1)
}

fn built_in(label: &str) -> Result<BuiltIn> {
    BuiltIn::named(label)
        .ok_or_else(|| Error::UnknownFold { name: label.to_owned(), built_in: folds::BUILT_IN })
}
