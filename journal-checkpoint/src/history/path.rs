//! Which records of one branch are live.

use journal_core::{Offset, PathWalk, Record, Target};
use journal_fs::{Backward, View};

use crate::{Error, Result};

/// The records of one branch that no rewind has undone, for a program that shows a history.
/// A fold needs none of this.
#[derive(Clone, Debug)]
pub struct LivePath {
    walk: PathWalk,
    /// The walk began here. All that is newer is live.
    start: Offset,
    /// The stretches that the walk has gone through, newest first, each as its first and last offset.
    stretches: Vec<(Offset, Offset)>,
}

impl LivePath {
    /// Reads all of `view`.
    ///
    /// # Errors
    ///
    /// `invalid_rewind` if a rewind on the path has no valid target, and the journal's own errors.
    pub fn of(view: &View, branch: &str) -> Result<Self> {
        let mut path = Self::from(branch, view.last_offset());
        for record in view.backward() {
            path.take(&record?);
        }
        path.require_valid_after(Offset::ZERO, view).map(|()| path)
    }

    pub(super) fn from(branch: &str, start: Offset) -> Self {
        Self { walk: PathWalk::new(branch, start), start, stretches: Vec::new() }
    }

    /// Takes each record in turn, from the newest to the oldest.
    pub(super) fn take(&mut self, record: &Record) {
        let offset = record.offset();
        if offset != self.walk.wants() {
            return;
        }
        let was_dropping = self.walk.is_dropping();
        if self.walk.step(record) || !was_dropping {
            self.add_stretch(offset, offset);
        }
    }

    /// Takes the records after `offset` unread. They must be undone, or of other branches.
    pub(super) fn pass_over_to(&mut self, offset: Offset) {
        if offset < self.walk.wants() && !self.walk.is_dropping() {
            self.add_stretch(offset.next(), self.walk.wants());
        }
        self.walk.pass_over_to(offset);
    }

    fn add_stretch(&mut self, first: Offset, last: Offset) {
        match self.stretches.last_mut() {
            Some((newer, _)) if *newer == last.next() => *newer = first,
            _ => self.stretches.push((first, last)),
        }
    }

    /// The next record on the path. Those between it and the last one that was taken are undone.
    pub(super) fn wants(&self) -> Offset {
        self.walk.wants()
    }

    /// Whether no rewind has undone `record`, which must be of this branch.
    pub fn is_live(&self, record: &Record) -> bool {
        self.passes_through(record.offset()) || !record.is_undoable()
    }

    fn passes_through(&self, offset: Offset) -> bool {
        offset > self.start || self.stretch_up_to(offset).is_some_and(|(_, last)| offset <= last)
    }

    /// The newest stretch that starts no later than `offset`.
    fn stretch_up_to(&self, offset: Offset) -> Option<(Offset, Offset)> {
        self.stretches.get(self.stretches.partition_point(|(first, _)| *first > offset)).copied()
    }

    /// Fails if the path has a rewind after `offset` whose target is not valid.
    pub(super) fn require_valid_after(&self, offset: Offset, view: &View) -> Result<()> {
        let mut walk = self.walk.clone();
        // The last jump may lead further back than has been read. A target that was pruned can't be checked.
        if walk.jumped_from() > Some(offset)
            && let Some(target) = view.get(walk.wants())?
        {
            walk.step(&target);
        }
        walk.invalid().filter(|it| *it > offset).map_or(Ok(()), |it| Err(Error::InvalidRewind(it)))
    }

    /// The rest of the walk, if the path has jumped over `offset`. Every record after that must have
    /// been taken.
    pub(super) fn walk_past(&self, branch: &str, offset: Offset) -> Option<PathWalk> {
        (!self.passes_through(offset)).then(|| match self.stretch_up_to(offset) {
            Some((_, last)) => PathWalk::new(branch, last),
            None => self.walk.clone(),
        })
    }

    /// Walks `branch` back from `start`, and gives the first answer that `look` has. It is shown each
    /// record on the way, and told whether that is a live one of the branch.
    ///
    /// # Errors
    ///
    /// As [`of`](Self::of).
    pub fn find<T>(
        view: &View,
        branch: &str,
        start: Offset,
        mut look: impl FnMut(&Record, bool) -> Option<T>,
    ) -> Result<Option<T>> {
        let (mut walk, mut cursor) = (PathWalk::new(branch, start), Cursor::new(view.clone()));
        while let Some(record) = cursor.get(walk.wants())? {
            let is_live = walk.step(&record);
            if let Some(rewind) = walk.invalid() {
                return Err(Error::InvalidRewind(rewind));
            }
            if let Some(answer) = look(&record, is_live) {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }
}

/// Where a rewind of either form goes back to: afterwards its branch is as it was just after the record
/// at this offset, or at the start for zero. `view` must have the records before `rewind`.
///
/// # Errors
///
/// `invalid_rewind` if `rewind` is no rewind or has no valid target, and the journal's own errors.
pub fn rewind_target(view: &View, rewind: &Record) -> Result<Offset> {
    match rewind.rewind() {
        Some(Target::After(to)) if to < rewind.offset() => Ok(to),
        Some(Target::DroppedTurn(_)) => {
            let first_live = |record: &Record, is_live: bool| is_live.then(|| record.offset());
            Ok(LivePath::find(view, &rewind.branch(), rewind.offset(), first_live)?
                .unwrap_or_default())
        }
        _ => Err(Error::InvalidRewind(rewind.offset())),
    }
}

/// Gets records at falling offsets. It searches the segments only when it has to jump.
pub(super) struct Cursor {
    view: View,
    backward: Backward,
    next: Offset,
}

impl Cursor {
    pub fn new(view: View) -> Self {
        Self { backward: view.backward(), next: view.last_offset(), view }
    }

    pub fn get(&mut self, offset: Offset) -> journal_fs::Result<Option<Record>> {
        if offset < self.view.first_offset() {
            return Ok(None);
        }
        if offset != self.next {
            self.backward = self.view.up_to(offset)?.backward();
        }
        self.next = offset.previous();
        self.backward.next().transpose()
    }
}
