//! Restoring for a caller who knows a fold only by its name: the command, or another language.

use std::borrow::Cow;

use journal_core::internal::json_object;
use journal_core::{FoldId, Interrupted, JsonBuf, Offset, Record};
use journal_fs::{Journal, Reader, View};

use super::replay::{Replay, Restored};
use super::select::{Selector, Start, snapshot_fold};
use crate::folds::{self, BuiltIn};
use crate::tail::Tail;
use crate::{Error, Result, turns};

/// What [`restore_by_name`] is to restore.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// The fold, as `name` or `name@version`. Without one, it is the fold of the newest checkpoint
    /// that has a snapshot (or of the checkpoint that `start` names), else `transcript`.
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
}

/// The conversational records after a snapshot's tip. They have been checked once already.
#[derive(Debug)]
pub struct ExternalTail {
    tail: Tail,
    branch: String,
    first: Offset,
    last: Offset,
}

impl ExternalTail {
    /// Streams the records, oldest first. A long tail is read from the disk again, which can fail.
    pub fn records(&self) -> impl Iterator<Item = Result<Record>> {
        self.tail.records(self.first, self.last).filter_map(|record| match record {
            Ok(record) if !record.is_conversational(&self.branch) => None,
            record => Some(record.map(Cow::into_owned)),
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
/// [`close_interrupted`](crate::close_interrupted) does, in one reading of the tail. The state is
/// the one after the closing events, and `interrupted` lists what they ended.
///
/// # Errors
///
/// As for those two.
pub fn close_and_resume_by_name(
    journal: &Journal,
    fold: Option<&str>,
    branch: &str,
) -> Result<Restored<NamedState>> {
    let query = Query { fold, branch, start: Start::NewestGood, to: None };
    run(journal, journal.latest()?, query, Some(journal))
}

fn run(
    reader: &Reader,
    view: View,
    query: Query<'_>,
    close_in: Option<&Journal>,
) -> Result<Restored<NamedState>> {
    let mut job = Job { reader, query, close_in, tail: Tail::new(view) };
    let label = job.label()?;
    match BuiltIn::named(&label) {
        Some(fold) => job.fold_built_in(fold),
        None => job.load_external(&label),
    }
}

struct Job<'a> {
    reader: &'a Reader,
    query: Query<'a>,
    /// The journal in which to end what is open, if that is wanted.
    close_in: Option<&'a Journal>,
    tail: Tail,
}

impl Job<'_> {
    fn to(&self) -> Offset {
        self.query.to.unwrap_or(Offset::MAX)
    }

    /// The fold that was asked for, or the default.
    fn label(&mut self) -> Result<String> {
        let Query { fold, branch, start, .. } = self.query;
        if let Some(label) = fold {
            return Ok(label.to_owned());
        }
        let fold_of = |record: &Record| {
            let counts = record.is_checkpoint() && record.branch() == branch;
            if counts { snapshot_fold(record) } else { None }
        };
        let fold = match start {
            Start::At(offset) => self.tail.get(offset)?.as_ref().and_then(fold_of),
            _ => self.tail.find_checkpoint(fold_of)?,
        };
        Ok(fold.map_or(folds::DEFAULT.to_owned(), |fold| fold.name))
    }

    /// Folds the tail, and returns what is open at its end. If that is to be ended, it also appends
    /// and folds the closing events.
    fn fold_tail(
        &mut self,
        replay: &mut Replay,
        mut apply: impl FnMut(&Record) -> Result<()>,
    ) -> Result<Interrupted> {
        replay.advance(&self.tail, self.to(), &mut apply)?;
        if let (Some(journal), Some(open)) = (self.close_in, &replay.open) {
            let closed = turns::close(journal, open.clone(), replay.reached)?;
            self.tail.extend_to(journal.latest()?)?;
            replay.advance(&self.tail, self.to(), &mut apply)?;
            return Ok(closed);
        }
        Ok(replay.interrupted())
    }

    fn fold_built_in(mut self, fold: BuiltIn) -> Result<Restored<NamedState>> {
        let selector = Selector::for_fold(self.reader, &fold.id, self.query.branch, self.to());
        let load = |snapshot| (fold.start)(Some(snapshot));
        let (mut replay, state) = Replay::begin(&selector, &mut self.tail, self.query.start, load)?;
        let mut state = match state {
            Some(state) => state,
            None => (fold.start)(None).map_err(Error::UnrestorableSnapshot)?,
        };
        let interrupted =
            self.fold_tail(&mut replay, |it| state.apply(it).map_err(Error::UnrestorableSnapshot))?;
        let rules = folds::rules(&fold.id.name);
        rules.warn("restore", self.reader.id(), replay.tip);
        let json = state.into_snapshot().and_then(|text| Ok(json_object(text, rules.max_depth)?));
        let json = Some(json.map_err(Error::UnrestorableSnapshot)?);
        Ok(Restored {
            interrupted,
            ..replay.finish(NamedState { fold: fold.id, json, tail: None })
        })
    }

    /// For a fold that this program doesn't have. A `label` without a version takes any.
    fn load_external(mut self, label: &str) -> Result<Restored<NamedState>> {
        let asked = FoldId::parse(label);
        let selector = Selector {
            reader: self.reader,
            name: asked.as_ref().map_or(label, |fold| &fold.name),
            version: asked.as_ref().map(|fold| fold.version),
            branch: self.query.branch,
            takes_tip_only: false,
            to: self.to(),
        };
        let (mut replay, json) = Replay::begin(&selector, &mut self.tail, self.query.start, Ok)?;
        let first = replay.reached.next();
        // The caller streams the tail, and should learn of damage in it before starting to.
        let interrupted = self.fold_tail(&mut replay, |_| Ok(()))?;
        let fold = match replay.started_from.as_ref().and_then(|it| it.snapshot.as_ref()) {
            Some(snapshot) => snapshot.fold.clone(),
            None => asked.unwrap_or_else(|| FoldId::new(label, 1)),
        };
        let branch = self.query.branch.to_owned();
        let tail = Some(ExternalTail { tail: self.tail, branch, first, last: replay.reached });
        Ok(Restored { interrupted, ..replay.finish(NamedState { fold, json, tail }) })
    }
}
