//! Choosing the checkpoint to start from, and putting it through the checks in their order.

use journal_core::{Checkpoint, CheckpointFault, FoldId, Json, Offset, Record};
use journal_fs::{Reader, View};

use crate::{Error, Result, Start, snapshot};

/// A checkpoint that `resume` could not use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The checkpoint.
    pub offset: Offset,
    /// Why.
    pub error: Error,
}

/// Whose checkpoints count.
pub(crate) struct Search<'a> {
    pub reader: &'a Reader,
    pub view: &'a View,
    pub name: &'a str,
    /// `None` takes any version.
    pub version: Option<u32>,
    pub branch: &'a str,
    /// Tip-only checkpoints count for a caller that can fold the history itself.
    pub tip_only: bool,
    /// Checkpoints whose tip is past this don't count.
    pub to: Offset,
}

/// A snapshot that passed every check.
pub(crate) struct Seed<T> {
    pub checkpoint: Checkpoint,
    pub state: T,
    pub bytes: u64,
}

pub(crate) struct Found<T> {
    /// The newest checkpoint that passed.
    pub checkpoint: Option<Checkpoint>,
    pub seed: Option<Seed<T>>,
    pub skipped: Vec<Skipped>,
}

impl Search<'_> {
    pub fn run<T>(
        &self,
        start: Start,
        load: impl Fn(Json<'_>) -> Result<T, String>,
    ) -> Result<Found<T>> {
        let mut found = Found { checkpoint: None, seed: None, skipped: Vec::new() };
        let no_checkpoint = |at| Error::NoCheckpoint { fold: self.name.to_owned(), at };
        match start {
            Start::Beginning => {}
            Start::At(offset) => {
                let record = self.view.get(offset)?.filter(|record| self.is_on_branch(record));
                let record = record.filter(|record| self.tip_only || has_snapshot(record));
                self.try_out(
                    &record.ok_or_else(|| no_checkpoint(Some(offset)))?,
                    &load,
                    &mut found,
                )?;
            }
            Start::Newest | Start::NewestIfAny | Start::NewestGood => {
                for record in self.view.backward() {
                    let record = record?;
                    if !self.is_candidate(&record) {
                        continue;
                    }
                    match self.try_out(&record, &load, &mut found) {
                        Err(error @ Error::Journal(_)) => return Err(error),
                        Err(error) if start == Start::NewestGood => {
                            found.skipped.push(Skipped { offset: record.offset(), error });
                        }
                        // Going back in time is when one meets the snapshots that `gc` removed.
                        Err(Error::SnapshotMissing { .. }) if start == Start::NewestIfAny => {}
                        Err(error) => return Err(error),
                        // A tip-only checkpoint has no state, but an older snapshot spares the
                        // fold of everything before it.
                        Ok(()) if start == Start::NewestGood && found.seed.is_none() => {}
                        Ok(()) => break,
                    }
                }
                if start == Start::Newest && found.checkpoint.is_none() {
                    return Err(no_checkpoint(None));
                }
            }
        }
        Ok(found)
    }

    fn is_on_branch(&self, record: &Record) -> bool {
        record.is_checkpoint() && record.branch() == self.branch
    }

    /// A record whose label can't be read might be this fold's, so it is not passed over in silence.
    fn is_candidate(&self, record: &Record) -> bool {
        let is_ours = || FoldId::of(record).is_none_or(|fold| fold.name == self.name);
        self.is_on_branch(record)
            && (if has_snapshot(record) { is_ours() } else { self.tip_only })
            && !Checkpoint::parse(record).is_ok_and(|checkpoint| checkpoint.tip > self.to)
    }

    /// Whether a restore from this checkpoint would get as far as loading its snapshot.
    pub fn is_intact(&self, record: &Record) -> Result<bool> {
        let mut found = Found { checkpoint: None, seed: None, skipped: Vec::new() };
        match self.try_out(record, &|_| Ok(()), &mut found) {
            Err(error @ Error::Journal(_)) => Err(error),
            _ => Ok(found.seed.is_some()),
        }
    }

    fn try_out<T>(
        &self,
        record: &Record,
        load: &impl Fn(Json<'_>) -> Result<T, String>,
        found: &mut Found<T>,
    ) -> Result<()> {
        let offset = record.offset();
        if let Some(fold) = FoldId::of(record).filter(|_| has_snapshot(record))
            && (fold.name != self.name
                || self.version.is_some_and(|version| version != fold.version))
        {
            let wanted = self
                .version
                .map_or(self.name.to_owned(), |it| FoldId::new(self.name, it).to_string());
            return Err(Error::FoldMismatch { checkpoint: offset, found: fold, wanted });
        }
        let invalid_tip = |tip| Error::InvalidTip { checkpoint: Some(offset), tip };
        let checkpoint = Checkpoint::parse(record).map_err(|fault| match fault {
            CheckpointFault::Malformed(why) => {
                Error::MalformedCheckpoint { checkpoint: offset, why }
            }
            CheckpointFault::TipOutOfRange => invalid_tip(None),
        })?;
        let tip = checkpoint.tip;
        // In a pruned journal the tip itself may be gone. The tail is what the fold needs.
        require_history(self.view, tip.next())?;
        if tip > self.to
            || self.view.get(tip)?.is_some_and(|tip| !tip.is_conversational(self.branch))
        {
            return Err(invalid_tip(Some(tip)));
        }
        let loaded = snapshot::read(self.reader, &checkpoint, load)?;
        found.checkpoint.get_or_insert_with(|| checkpoint.clone());
        found.seed = loaded.map(|(state, bytes)| Seed { checkpoint, state, bytes });
        Ok(())
    }
}

pub(crate) fn has_snapshot(record: &Record) -> bool {
    record.json().pick(["snapshot_ref", "snapshot_hash"]) != [None, None]
}

pub(crate) fn require_history(view: &View, needed: Offset) -> Result<()> {
    let first = view.first_offset();
    if needed < first { Err(Error::HistoryMissing { needed, first }) } else { Ok(()) }
}
