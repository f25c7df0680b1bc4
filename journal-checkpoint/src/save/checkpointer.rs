//! Checkpoints for a caller who has no [`Projection`](crate::Projection).

use std::collections::VecDeque;
use std::fmt;

use journal_core::{Checkpoint, Fold, FoldId, Offset, Reason, Record, SnapshotRef};
use journal_fs::Journal;

use super::commit::Kind;
use super::due::{Due, MIN_BYTES_AFTER_UNDO, MIN_UNSAVED_BYTES};
use super::engine::{Engine, Followers, Request};
use super::progress::{Progress, Unsaved};
use crate::folds::{self, BoxedFold, External, restorable_snapshot};
use crate::history::Tail;
use crate::turns::Tracker;
use crate::{Error, Result, SnapshotFault, snapshot};

/// How many folds a [`Checkpointer`] follows, and how many bytes their states may come to together.
const MAX_FOLDS: usize = 256;
const MAX_STATE_BYTES: u64 = SnapshotRef::MAX_BYTES as u64;

/// The name under which a branch's tip-only checkpoints are followed. No snapshot has it.
const TIP_ONLY: &str = "";

/// Checkpoints a state that the caller folded. `tip` is the last record that the state has taken
/// in; naming it keeps a stale state from passing for a newer one. A
/// [`Projection`](crate::Projection) keeps track of that for you.
///
/// It reads back to the newest checkpoint, or to `tip` if that is further.
///
/// # Errors
///
/// As for [`Checkpointer::checkpoint`].
pub fn checkpoint<F: Fold>(
    journal: &Journal,
    fold: &F,
    state: &F::State,
    tip: Offset,
    reason: Reason,
) -> Result<Checkpoint> {
    Engine::new(journal).request(&mut Followed::default(), |request, _| {
        check_tip(request, fold.branch(), tip, |record| fold.accepts(record))?;
        if !fold.sees_undone() {
            check_live(request, fold.branch(), tip)?;
        }
        let (name, make) = ((fold.id(), fold.branch()), || restorable_snapshot(fold, state));
        Ok(request.save_given(name, tip, (Kind::Checkpoint, reason), make)?.0)
    })
}

/// Marks a place between turns without storing any state. `tip` defaults to the branch's own.
///
/// # Errors
///
/// As for [`Checkpointer::checkpoint`].
pub fn checkpoint_tip_only(
    journal: &Journal,
    branch: &str,
    tip: Option<Offset>,
    reason: Reason,
) -> Result<Checkpoint> {
    Checkpointer::new(journal).checkpoint(branch, Content::TipOnly { tip }, reason)
}

/// What a [`Checkpointer`] is to put in a checkpoint or savepoint.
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

/// Writes checkpoints and savepoints on request: of the built-in folds, of other programs' states,
/// and tip-only. It keeps the journal open until that is [closed](Journal::close).
///
/// Keep one for as long as the journal is open. It is a [`Projection`](crate::Projection) of many folds
/// at once, which loads a state only to save it. So a request costs what was appended since the last,
/// whatever the branch and whether or not one is due. It holds at most 64 MiB of states between requests.
#[derive(Debug)]
pub struct Checkpointer {
    engine: Engine,
    followed: Followed,
}

impl Checkpointer {
    /// Makes one for `journal`. It reads nothing yet.
    pub fn new(journal: &Journal) -> Self {
        Self { engine: Engine::new(journal), followed: Followed::default() }
    }

    /// Stores the snapshot, if there is one, and appends a checkpoint. Both are durable on return.
    ///
    /// # Errors
    ///
    /// `unknown_fold`; `no_tip` or `invalid_tip`; `mid_turn` or `mid_reserve` if something is open;
    /// and `unrestorable_snapshot` if the state would not come back. Nothing is appended then. If
    /// the records since the last checkpoint are found damaged, the writer stops.
    pub fn checkpoint(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        self.write(Kind::Checkpoint, branch, content, reason)
    }

    /// Like [`checkpoint`](Self::checkpoint), but it may be written anywhere: in the middle of a turn,
    /// or in a log that has no turns.
    pub fn savepoint(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        self.write(Kind::Savepoint, branch, content, reason)
    }

    /// Like [`checkpoint`](Self::checkpoint), if one is [due](Due). A tip-only checkpoint is put
    /// off by any checkpoint on its branch.
    ///
    /// # Errors
    ///
    /// `unknown_fold` or `invalid_tip`, whether or not one is due, and the journal's own errors.
    pub fn checkpoint_if_due(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Due> {
        self.write_if_due(Kind::Checkpoint, branch, content, reason)
    }

    /// Like [`savepoint`](Self::savepoint), if one is [due](Due). It fails as
    /// [`checkpoint_if_due`](Self::checkpoint_if_due) does.
    pub fn savepoint_if_due(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Due> {
        self.write_if_due(Kind::Savepoint, branch, content, reason)
    }

    fn write(
        &mut self,
        kind: Kind,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        self.request(kind, branch, content, |request, followed| {
            write(request, followed, content, (kind, reason))
        })
    }

    fn write_if_due(
        &mut self,
        kind: Kind,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Due> {
        self.request(kind, branch, content, |request, followed| {
            let (fold, progress) = &mut *followed;
            let is_due = match content {
                Content::TipOnly { .. } => {
                    since_any_pointer(request, followed)?.outweighs_snapshot(MIN_UNSAVED_BYTES)
                }
                _ => request.is_due(fold, progress)?,
            };
            match (content, &mut *followed) {
                _ if !is_due => Ok(Due::NotYet),
                (Content::BuiltIn(_), (fold, progress)) => {
                    request.save_or_skip(fold, progress, (kind, reason), |_, _| {})
                }
                _ => Due::of(write(request, followed, content, (kind, reason))),
            }
        })
    }

    /// Checks `content`, and does `work` with its fold.
    fn request<T>(
        &mut self,
        kind: Kind,
        branch: &str,
        content: Content<'_>,
        work: impl FnOnce(&mut Request<'_>, &mut FollowedFold) -> Result<T>,
    ) -> Result<T> {
        let stand_in = |name| Box::new(External::new(FoldId::new(name, 1), branch));
        let fold: BoxedFold = match content {
            Content::BuiltIn(label) => folds::built_in_to_save(label, branch)?,
            Content::TipOnly { .. } if kind == Kind::Savepoint => {
                let why = SnapshotFault::Forbidden("is absent, and a savepoint must have one");
                return Err(Error::UnrestorableSnapshot(why));
            }
            Content::TipOnly { .. } => stand_in(TIP_ONLY),
            Content::External { .. } | Content::ExternalThrough { .. } => stand_in(folds::EXTERNAL),
        };
        let result =
            self.engine.request(&mut self.followed, |request, followed| {
                if let Content::External { tip, .. } | Content::TipOnly { tip: Some(tip) } = content
                {
                    check_tip(request, branch, tip, |_| false)?;
                }
                let followed = followed.get(fold);
                if let Content::External { tip: through, .. }
                | Content::ExternalThrough { through, .. } = content
                    && followed.1.checked_live != Some(through)
                {
                    check_live(request, branch, through)?;
                    followed.1.checked_live = Some(through);
                }
                work(request, followed)
            });
        self.followed.trim();
        result
    }
}

fn write(
    request: &mut Request<'_>,
    (fold, progress): &mut FollowedFold,
    content: Content<'_>,
    (kind, reason): (Kind, Reason),
) -> Result<Checkpoint> {
    let (pointer, snapshot_bytes) = match content {
        Content::BuiltIn(_) => return request.save(fold, progress, kind, reason),
        Content::External { state, tip: through } | Content::ExternalThrough { state, through } => {
            let make = || snapshot::from_text(state, folds::EXTERNAL);
            request.save_given((fold.id(), fold.branch()), through, (kind, reason), make)?
        }
        Content::TipOnly { tip } => {
            let newest = || request.tail.newest(|record| record.is_conversational(fold.branch()));
            let tip = tip.map_or_else(newest, |tip| Ok(Some(tip)))?.ok_or(Error::NoTip)?;
            // A restore will need every record after the tip, so none of them may be unchecked.
            request.tail.find_rewinds_after(tip)?;
            (request.commit(kind, fold.branch(), Some(tip), tip, reason)?.tip_only()?, 0)
        }
    };
    progress.saved(&pointer, snapshot_bytes);
    Ok(pointer)
}

fn since_any_pointer<'a>(
    request: &mut Request<'_>,
    (fold, progress): &'a mut FollowedFold,
) -> Result<&'a Unsaved> {
    let unsaved = progress.unsaved.take();
    let unsaved = unsaved.map_or_else(|| request.unsaved_since_any_pointer(fold.branch()), Ok)?;
    Ok(progress.unsaved.insert(unsaved))
}

/// Refuses a record that is not of the branch, or is neither conversational nor `also_taken`.
fn check_tip(
    request: &mut Request<'_>,
    branch: &str,
    tip: Offset,
    also_taken: impl Fn(&Record) -> bool,
) -> Result<()> {
    let fits = |it: Record| {
        it.is_conversational(branch)
            || (it.branch() == branch && !it.is_pointer() && also_taken(&it))
    };
    match request.tail.get(tip)?.is_some_and(fits) {
        true => Ok(()),
        false => Err(Error::InvalidTip { checkpoint: None, tip: Some(tip) }),
    }
}

/// Refuses a state as of an offset that the journal doesn't have, or that has been undone.
fn check_live(request: &mut Request<'_>, branch: &str, through: Offset) -> Result<()> {
    match through <= request.tail.end() && request.tail.state_is_live(branch, through)? {
        true => Ok(()),
        false => Err(Error::NotLive(through)),
    }
}

/// After a rewind of `branch`, saves its built-in fold again if that is due. For any other fold, a
/// tip-only checkpoint at least keeps short the search for what is open.
pub(crate) fn save_after_undo(journal: &Journal, branch: &str) -> Result<Due> {
    Engine::new(journal).request(&mut Followed::default(), |request, _| {
        let progress = &mut Progress::default();
        if let Some(mut fold) = newest_built_in(request, branch)? {
            if request.is_due_after_undo(&fold, progress)? {
                return Due::of(request.save(&mut fold, progress, Kind::Savepoint, Reason::Auto));
            }
        } else if request
            .unsaved_since_any_pointer(branch)?
            .outweighs_snapshot(MIN_BYTES_AFTER_UNDO)
        {
            let fold: BoxedFold = Box::new(External::new(FoldId::new(TIP_ONLY, 1), branch));
            let (content, how) = (Content::TipOnly { tip: None }, (Kind::Checkpoint, Reason::Auto));
            return Due::of(write(request, &mut (fold, Progress::default()), content, how));
        }
        Ok(Due::NotYet)
    })
}

/// The fold of the newest snapshot of `branch`, if that is built in. It looks only as far back as the
/// newest pointer that is live.
fn newest_built_in(request: &Request<'_>, branch: &str) -> Result<Option<BoxedFold>> {
    // The request's own tail must skip nothing yet, since the fold may want the undone records.
    let (tail, mut newer) = (&mut Tail::new(request.tail.view().clone()), 0);
    tail.skip_undone();
    Tracker::at_newest_pointer(tail)?;
    while let Some(record) = tail.pointer(newer, tail.read_from())? {
        newer += 1;
        if let Ok(Checkpoint { snapshot: Some(snapshot), .. }) = Checkpoint::parse(&record)
            && record.branch() == branch
        {
            return Ok(folds::built_in_to_save(&snapshot.fold.to_string(), branch).ok());
        }
    }
    Ok(None)
}

type FollowedFold = (BoxedFold, Progress);

/// The folds that were asked for lately, least recently used first. One that is dropped can be
/// restored from its checkpoint.
#[derive(Default)]
struct Followed(VecDeque<FollowedFold>);

impl Followed {
    /// The one that has the name and branch of `fold`, or else `fold` itself.
    fn get(&mut self, fold: BoxedFold) -> &mut FollowedFold {
        let (id, last) = (fold.id(), self.0.len());
        let known = self.0.iter().position(|(it, _)| it.branch() == fold.branch() && it.id() == id);
        let followed = known.and_then(|index| self.0.remove(index));
        self.0.push_back(followed.unwrap_or((fold, Progress::default())));
        &mut self.0[last - usize::from(known.is_some())]
    }

    fn trim(&mut self) {
        let size =
            |(_, progress): &FollowedFold| progress.replay.as_ref().map_or(0, |it| it.state_bytes);
        self.0.drain(..self.0.len().saturating_sub(MAX_FOLDS));
        let mut bytes: u64 = self.0.iter().map(size).sum();
        for followed in self.0.iter_mut() {
            if bytes > MAX_STATE_BYTES {
                bytes -= size(followed);
                followed.0.reset();
                followed.1.replay = None;
            }
        }
    }
}

impl Followers for Followed {
    fn take(&mut self, record: &Record, is_live: bool) {
        for (fold, progress) in &mut self.0 {
            // Any pointer on its branch puts off a tip-only checkpoint.
            if record.is_pointer() && record.branch() == fold.branch() && fold.id().name == TIP_ONLY
            {
                progress.unsaved = Some(Unsaved { since: record.offset(), ..Unsaved::default() });
            }
            progress.take(fold, record, is_live);
        }
    }
}

impl fmt::Debug for Followed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(fold, _)| (fold.id(), fold.branch()))).finish()
    }
}
