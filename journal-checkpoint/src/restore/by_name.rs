//! Restoring for a caller who knows a fold only by its name: the command, or another language.

use std::borrow::Cow;

use journal_core::{FoldId, Interrupted, JsonBuf, Keep, Offset, Record};
use journal_fs::{Journal, Reader, View};

use super::replay::{Replay, Restored};
use super::select::{Selector, Start, snapshot_fold};
use crate::folds::{self, BoxedFold, DynFold, External};
use crate::history::Tail;
use crate::{Error, Result, turns};

/// What [`restore_by_name`] is to restore.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// The fold, as `name` or `name@version`. Without one, it is the fold of the newest pointer that
    /// has a snapshot (or of the one that `start` names), else `transcript`.
    pub fold: Option<&'a str>,
    /// The conversation's branch.
    pub branch: &'a str,
    /// Where to start.
    pub start: Start,
    /// The offset at which to stop, if not at the end.
    pub to: Option<Offset>,
}

/// The state of a fold that was chosen by name.
#[derive(Debug)]
#[non_exhaustive]
pub struct NamedState {
    /// The fold.
    pub fold: FoldId,
    /// For a built-in fold, the state. For any other, the snapshot that was used, if one was.
    pub json: Option<JsonBuf>,
    /// For a fold that is not built in, the records that its owner has still to fold.
    pub tail: Option<ExternalTail>,
    /// Whether a rewind was met on the way to the state.
    pub is_rewound: bool,
}

/// The live records of a branch that a snapshot has not taken in. They have been checked once already.
#[derive(Debug)]
pub struct ExternalTail {
    tail: Tail,
    branch: String,
    first: Offset,
}

impl ExternalTail {
    /// Streams the conversational records, oldest first. A long tail is read from the disk again,
    /// which can fail.
    pub fn records(&self) -> impl Iterator<Item = Result<Record>> {
        self.matching(|record| record.is_conversational(&self.branch))
    }

    /// Like [`records`](Self::records), with every event of the branch but the rewinds.
    pub fn all_events(&self) -> impl Iterator<Item = Result<Record>> {
        self.matching(|it| it.branch() == self.branch && !it.is_pointer() && it.rewind().is_none())
    }

    fn matching(&self, wanted: impl Fn(&Record) -> bool) -> impl Iterator<Item = Result<Record>> {
        self.tail.unskipped(self.first).filter_map(move |record| match record {
            Ok(record) if !wanted(&record) || !self.tail.is_live(&record) => None,
            record => Some(record.map(Cow::into_owned).map_err(Error::from)),
        })
    }
}

/// Restores a built-in fold as JSON, in little more memory than that takes. For any other fold it
/// gives the checked snapshot and the tail, and tip-only checkpoints don't count. It changes no file.
///
/// # Errors
///
/// As for [`resume`](crate::resume), and as [`Start`] says of a checkpoint that is absent or bad.
pub fn restore_by_name(reader: &Reader, query: Query<'_>) -> Result<Restored<NamedState>> {
    run(reader, reader.current()?, query, None)
}

/// Resumes `fold` as [`restore_by_name`] does, and ends what is open as
/// [`close_interrupted_keeping`](crate::close_interrupted_keeping) does, in one reading of the tail.
/// The state is the one after the closing events, and `interrupted` lists what they ended.
///
/// # Errors
///
/// As for those two.
pub fn close_and_resume_by_name(
    journal: &Journal,
    fold: Option<&str>,
    branch: &str,
    keep: &Keep,
) -> Result<Restored<NamedState>> {
    let query = Query { fold, branch, start: Start::NewestGood, to: None };
    run(journal, journal.latest()?, query, Some((journal, keep)))
}

fn run(
    reader: &Reader,
    view: View,
    query: Query<'_>,
    close_in: Option<(&Journal, &Keep)>,
) -> Result<Restored<NamedState>> {
    let tail = Tail::as_of(view, query.to.unwrap_or(Offset::MAX));
    let mut job = Job { reader, query, close_in, tail };
    let label = job.label()?;
    match folds::built_in(&label, query.branch) {
        Ok(fold) => job.fold_built_in(fold),
        Err(_) => job.load_external(&label),
    }
}

struct Job<'a> {
    reader: &'a Reader,
    query: Query<'a>,
    /// The journal in which to end what is open, if that is wanted, and what to leave.
    close_in: Option<(&'a Journal, &'a Keep)>,
    tail: Tail,
}

impl Job<'_> {
    /// The fold that was asked for, or the default.
    fn label(&mut self) -> Result<String> {
        let Query { fold, branch, start, .. } = self.query;
        if let Some(label) = fold {
            return Ok(label.to_owned());
        }
        let fold_of = |record: &Record| {
            let is_of_use = start != Start::Newest || record.is_checkpoint();
            let counts = record.is_pointer() && is_of_use && record.branch() == branch;
            if counts { snapshot_fold(record) } else { None }
        };
        let mut fold = None;
        if let Start::At(offset) = start {
            fold = self.tail.get(offset)?.as_ref().and_then(fold_of);
        } else {
            let mut newer = 0;
            while fold.is_none()
                && let Some(pointer) = self.tail.pointer(newer, Offset::FIRST)?
            {
                (fold, newer) = (fold_of(&pointer), newer + 1);
            }
        }
        Ok(fold.map_or(folds::DEFAULT.to_owned(), |fold| fold.name))
    }

    /// Folds, and also returns what is open at the end. If that is to be ended, it appends and folds
    /// the closing events, and returns what they ended.
    fn fold(
        &mut self,
        fold: &mut dyn DynFold,
        selector: &Selector<'_>,
    ) -> Result<(Replay, Interrupted)> {
        let start = self.query.start;
        let mut replay =
            Replay::run(fold, selector, &mut self.tail, start, start == Start::NewestGood)?;
        let (Some((journal, keep)), Some(tracker)) = (self.close_in, &replay.tracker) else {
            let interrupted = replay.interrupted();
            return Ok((replay, interrupted));
        };
        let closed = turns::close(journal, &mut tracker.clone(), keep)?;
        if self.tail.extend_to(journal.latest()?)? {
            replay.advance(fold, &self.tail, |_| true)?;
        } else {
            fold.reset();
            self.tail = Tail::new(journal.latest()?);
            replay = Replay::run(fold, selector, &mut self.tail, start, true)?;
        }
        Ok((replay, closed))
    }

    fn fold_built_in(mut self, mut fold: BoxedFold) -> Result<Restored<NamedState>> {
        let selector = Selector::for_fold(self.reader, &fold);
        let (replay, interrupted) = self.fold(&mut fold, &selector)?;
        let rules = folds::rules(&selector.name);
        rules.warn("restore", self.reader.id(), replay.tip);
        let json = fold
            .take_state_json()
            .and_then(|text| Ok(JsonBuf::from_object_bytes(text, rules.max_depth)?));
        let json = Some(json.map_err(Error::UnrestorableSnapshot)?);
        Ok(Restored {
            interrupted,
            ..replay.finish(NamedState {
                fold: fold.id(),
                json,
                tail: None,
                is_rewound: self.tail.has_rewinds(),
            })
        })
    }

    /// For a fold that this program doesn't have. A `label` without a version takes any.
    fn load_external(mut self, label: &str) -> Result<Restored<NamedState>> {
        let asked = FoldId::parse(label);
        let named = asked.clone().unwrap_or_else(|| FoldId::new(label, 1));
        let mut external = External::new(named, self.query.branch);
        let selector = Selector {
            version: asked.map(|fold| fold.version),
            takes_tip_only: false,
            ..Selector::for_fold(self.reader, &external)
        };
        // The caller streams the tail, and should learn of damage in it before starting to.
        let (replay, interrupted) = self.fold(&mut external, &selector)?;
        let External { id: named, snapshot: json, .. } = external;
        let snapshot = replay.started_from.as_ref().and_then(|it| it.snapshot.as_ref());
        let fold = snapshot.map_or(named, |snapshot| snapshot.fold.clone());
        let (branch, first) = (self.query.branch.to_owned(), replay.began_at.next());
        let is_rewound = self.tail.has_rewinds();
        let tail = Some(ExternalTail { tail: self.tail, branch, first });
        Ok(Restored { interrupted, ..replay.finish(NamedState { fold, json, tail, is_rewound }) })
    }
}
