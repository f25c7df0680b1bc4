//! Carrying out one request for a checkpoint or savepoint, with what earlier requests have learnt.

use std::collections::{HashMap, HashSet};

use journal_core::{Body, Checkpoint, FoldId, JsonBuf, Offset, Reason, Record};
use journal_fs::{Journal, View};

use super::commit::{Commit, Kind, recheck};
use super::due::outweighs;
use super::index::Index;
use super::live_states::{Key, Live, LiveStates};
use crate::folds::{self, BuiltIn, JsonState};
use crate::history::{LivePath, Tail};
use crate::restore::{Folder, Replay, Selector, Start};
use crate::turns::Tracker;
use crate::{Error, Result, SnapshotFault, snapshot};

/// What a [`Checkpointer`](crate::Checkpointer) is to put in a checkpoint or savepoint.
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
    /// Like `External`, for a program that folds more than the conversation.
    ExternalThrough {
        /// The text of a JSON object.
        state: &'a str,
        /// The offset that the state is as of, such as the `last_offset` of a resume.
        through: Offset,
    },
    /// No state. A savepoint can't be of this kind.
    TipOnly {
        /// The conversational record to mark. It defaults to the branch's newest.
        tip: Option<Offset>,
    },
}

/// What earlier requests have learnt. All of it is as of the index's last record.
#[derive(Debug)]
pub(super) struct Known {
    index: Index,
    /// `None` until a pointer is to be written, at first and after each rewind.
    tracker: Option<Tracker>,
    states: LiveStates,
    /// The built-in folds that have outgrown a snapshot. Only a rewind or a compaction shrinks one.
    too_large: HashSet<Key>,
    /// For each fold and branch, the newest pointer whose snapshot is known to be good.
    good: HashMap<Key, Offset>,
}

impl Known {
    pub fn at_end_of(view: &View) -> Self {
        Self {
            index: Index::at_end_of(view),
            tracker: None,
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
    wanted: Wanted<'a>,
    known: &'a mut Known,
    /// Whether an earlier request has read records since the last pointer that this one won't.
    needs_recheck: bool,
}

/// The pointer that a request is for.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub kind: Kind,
    pub branch: &'a str,
    pub reason: Reason,
}

impl<'a> Request<'a> {
    /// Takes in the records that were appended since the last request.
    pub fn begin(
        journal: &'a Journal,
        view: View,
        wanted: Wanted<'a>,
        known: &'a mut Known,
    ) -> Result<Self> {
        let Known { index, tracker, states, too_large, good } = &mut *known;
        let mut tail = Tail::new(view);
        tail.visit_after(index.last(), |record| {
            index.add(record);
            states.offer(record);
            let is_elsewhere = |(_, branch): &Key| *branch != record.branch();
            if record.rewind().is_some() {
                *tracker = None;
                good.retain(|key, _| is_elsewhere(key));
            }
            if !too_large.is_empty()
                && let Body::Rewind { .. } | Body::Compaction { .. } = record.body()
            {
                too_large.retain(is_elsewhere);
            }
            if let Some(tracker) = tracker {
                tracker.take(record, true);
            }
            Ok(())
        })?;
        // Finding out what is open reads everything since the last pointer anyway.
        let needs_recheck = tracker.is_some();
        Ok(Self { journal, tail, wanted, known, needs_recheck })
    }

    fn key(&self, fold: &FoldId) -> Key {
        (fold.clone(), self.wanted.branch.to_owned())
    }

    /// Refuses a fold or an offset that is wrong. Returns the fold, unless the content is tip-only.
    pub fn check(&mut self, content: Content<'_>) -> Result<Option<FoldId>> {
        match content {
            Content::BuiltIn(label) => return Ok(Some(built_in(label)?.id)),
            Content::External { tip, .. } => {
                self.check_tip(tip, |_| false)?;
                self.check_live(tip)?;
            }
            Content::ExternalThrough { through, .. } => self.check_live(through)?,
            Content::TipOnly { .. } if self.wanted.kind == Kind::Savepoint => {
                let why = SnapshotFault::Forbidden("is absent, and a savepoint must have one");
                return Err(Error::UnrestorableSnapshot(why));
            }
            Content::TipOnly { tip: Some(tip) } => {
                return self.check_tip(tip, |_| false).map(|()| None);
            }
            Content::TipOnly { tip: None } => return Ok(None),
        }
        Ok(Some(external()))
    }

    /// Refuses a record that is not of the branch, or is neither conversational nor `also_taken`.
    pub fn check_tip(&mut self, tip: Offset, also_taken: impl Fn(&Record) -> bool) -> Result<()> {
        let branch = self.wanted.branch;
        let fits = |it: Record| {
            it.is_conversational(branch)
                || (it.branch() == branch && !it.is_pointer() && also_taken(&it))
        };
        if self.known.index.branch(branch).tip == Some(tip) || self.tail.get(tip)?.is_some_and(fits)
        {
            return Ok(());
        }
        Err(Error::InvalidTip { checkpoint: None, tip: Some(tip) })
    }

    /// Refuses a state as of an offset that the journal doesn't have, or that has been undone.
    pub fn check_live(&mut self, through: Offset) -> Result<()> {
        let branch = self.wanted.branch;
        if through > self.tail.end() {
            return Err(Error::NotLive(through));
        }
        // A restore will need every record after it, so none of them may be unchecked.
        self.known.index.read_back_to(through.next())?;
        let is_rewound = self.known.index.branch(branch).newest_rewind > Some(through);
        if is_rewound && !self.tail.stands(branch, through)? {
            return Err(Error::NotLive(through));
        }
        Ok(())
    }

    /// Whether a pointer of `fold`, or a tip-only one, is [due](super::Due).
    pub fn is_due(&mut self, fold: Option<&FoldId>) -> Result<bool> {
        let branch = self.wanted.branch;
        let last = self.known.index.pointer(branch, fold)?;
        let unsaved_bytes = self.known.index.bytes_after(last.as_ref());
        let saved_at = last.as_ref().map_or(Offset::ZERO, |last| last.record.offset());
        let has_news = self.known.index.branch(branch).events.is_some_and(|it| it.1 > saved_at);
        let (Some(fold), Some(last)) = (fold, last) else {
            return Ok(has_news && outweighs(unsaved_bytes, 0));
        };
        // A snapshot that is gone, bad or undone saves nothing, so a new one is due at once. So does
        // one whose pointer lacks `through`, since a resume reads all that is before it.
        let pointer = Checkpoint::parse(&last.record).ok().filter(|it| it.through.is_some());
        let Some(file) = pointer.and_then(|pointer| pointer.file()) else { return Ok(true) };
        let Some(snapshot_bytes) = self.journal.snapshot_len(&file)? else { return Ok(true) };
        if has_news && outweighs(unsaved_bytes, snapshot_bytes) {
            return Ok(true);
        }
        if self.known.good.get(&self.key(fold)) != Some(&saved_at) {
            let is_rewound = self.known.index.branch(branch).newest_rewind.is_some();
            // With no rewind near, the selector need not read the tail again to look for one.
            let sees_undone = !is_rewound || built_in(&fold.name).is_ok_and(|it| it.sees_undone);
            let selector = Selector::for_fold(self.journal, fold, branch, sees_undone);
            if !selector.is_good(&mut self.tail, &last.record)? {
                return Ok(true);
            }
            self.known.good.insert(self.key(fold), saved_at);
        }
        Ok(false)
    }

    /// Writes a pointer to `content`, which has been checked to be of `fold`.
    pub fn write(&mut self, content: Content<'_>, fold: Option<FoldId>) -> Result<Checkpoint> {
        let pointer = match content {
            Content::BuiltIn(label) => self.write_built_in(&built_in(label)?)?,
            Content::External { state, tip: through }
            | Content::ExternalThrough { state, through } => self.write_given(through, || {
                let json = snapshot::from_text(state, folds::EXTERNAL);
                Ok((external(), json.map_err(Error::UnrestorableSnapshot)?))
            })?,
            Content::TipOnly { tip } => {
                let tip = tip
                    .map_or_else(|| self.known.index.tip(self.wanted.branch), |it| Ok(Some(it)))?;
                let through = tip.ok_or(Error::NoTip)?;
                self.known.index.read_back_to(through)?;
                self.commit(tip, through)?.tip_only()?
            }
        };
        if let Some(fold) = fold {
            self.known.good.insert(self.key(&fold), pointer.offset);
        }
        Ok(pointer)
    }

    /// Makes the last checks on the records and on what is open, and gives the means to write.
    fn commit(&mut self, tip: Option<Offset>, through: Offset) -> Result<Commit<'_>> {
        let Wanted { kind, branch, reason } = self.wanted;
        let tracker = match &mut self.known.tracker {
            Some(tracker) => tracker,
            none => {
                self.known.index.inform(&mut self.tail, branch, None)?;
                none.insert(Tracker::at_end(&mut self.tail)?)
            }
        };
        kind.is_savepoint(tip, tracker)?;
        if self.needs_recheck {
            recheck(self.tail.view())?;
        }
        Ok(Commit { journal: self.journal, kind, branch, tip, through, tracker, reason })
    }

    /// Writes a pointer to the snapshot that `make` gives, of a state as of `through`.
    pub fn write_given(
        &mut self,
        through: Offset,
        make: impl FnOnce() -> Result<(FoldId, JsonBuf)>,
    ) -> Result<Checkpoint> {
        let tip = self.tip_as_of(through)?;
        // This reads the rewinds since the last pointer. No snapshot may hide a bad one.
        self.commit(tip, through)?;
        let valid = self.tail.require_valid_rewinds(self.wanted.branch, Offset::ZERO);
        valid.inspect_err(|_| self.known.tracker = None)?;
        self.needs_recheck = false;
        let commit = self.commit(tip, through)?;
        let (fold, json) = make()?;
        commit.with_snapshot(fold, json.text().as_bytes())
    }

    /// The newest conversational record that was live at `through`.
    fn tip_as_of(&mut self, through: Offset) -> Result<Option<Offset>> {
        let branch = self.wanted.branch;
        if self.tail.get(through)?.is_some_and(|it| it.is_conversational(branch)) {
            return Ok(Some(through));
        }
        // A log with no turns would be read to its start each time, but for its earlier savepoints.
        let mut no_tip_at = None;
        let tip = LivePath::find(self.tail.view(), branch, through, |record, is_live| {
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

    fn write_built_in(&mut self, fold: &BuiltIn) -> Result<Checkpoint> {
        let key = self.key(&fold.id);
        if self.known.too_large.contains(&key) {
            return Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge));
        }
        if let (Kind::Checkpoint, Some(tracker)) = (self.wanted.kind, &self.known.tracker) {
            tracker.require_between_turns()?;
        }
        let live = self.known.states.take(&key).map_or_else(|| self.restore(fold), Ok);
        let written = live.and_then(|mut live| {
            let written = self.write_state(&fold.id, &mut live);
            self.known.states.keep(key.clone(), live);
            written
        });
        if let Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge)) = written {
            self.known.states.take(&key);
            self.known.too_large.insert(key);
        }
        written
    }

    fn write_state(&mut self, fold: &FoldId, live: &mut Live) -> Result<Checkpoint> {
        let commit = self.commit(live.tip, self.tail.end())?;
        let bytes = live.state.snapshot().map_err(Error::UnrestorableSnapshot)?;
        snapshot::check_size(bytes.len()).map_err(Error::UnrestorableSnapshot)?;
        commit.with_snapshot(fold.clone(), &bytes)
    }

    /// Folds the branch from the fold's newest good snapshot. If what is open is not known yet, the
    /// same pass finds out.
    fn restore(&mut self, fold: &BuiltIn) -> Result<Live> {
        let branch = self.wanted.branch;
        let mut selector = Selector::for_fold(self.journal, &fold.id, branch, fold.sees_undone);
        let tracks_open = self.known.tracker.is_none();
        // In a pruned journal an older version's snapshot may be all there is, and only the tail finds it.
        if self.tail.view().first_offset() == Offset::FIRST {
            self.known.index.inform(&mut self.tail, branch, Some(&fold.id))?;
            if self.known.index.pointer(branch, Some(&fold.id))?.is_none() {
                let events = self.known.index.branch(branch).events;
                selector.not_before = events.map_or(self.tail.end().next(), |(oldest, _)| oldest);
            }
        }
        let (replay, state) =
            Replay::run(&Bounded(fold), &selector, &mut self.tail, Start::NewestGood, tracks_open)?;
        if tracks_open {
            self.known.tracker = replay.tracker;
        }
        Ok(Live { state, tip: replay.tip })
    }
}

/// A built-in fold that gives up as soon as its state can't fit in a snapshot.
struct Bounded<'a>(&'a BuiltIn);

impl Folder for Bounded<'_> {
    type State = Box<dyn JsonState>;

    fn init(&self) -> Result<Self::State> {
        self.0.init()
    }

    fn load(&self, snapshot: JsonBuf) -> Result<Self::State, SnapshotFault> {
        self.0.load(snapshot)
    }

    fn offer(&self, state: &mut Self::State, record: &Record) -> Result<bool> {
        let took = self.0.offer(state, record)?;
        snapshot::check_size(state.known_size()).map_err(Error::UnrestorableSnapshot)?;
        Ok(took)
    }
}

fn external() -> FoldId {
    FoldId::new(folds::EXTERNAL, 1)
}

fn built_in(label: &str) -> Result<BuiltIn> {
    BuiltIn::named(label)
        .ok_or_else(|| Error::UnknownFold { name: label.to_owned(), built_in: folds::BUILT_IN })
}
