//! Folding the records that come after a snapshot.

use journal_core::internal::OpenWork;
use journal_core::{Checkpoint, Interrupted, JsonBuf, Offset, Record};

use super::select::{Selector, Skipped, Start, require_history};
use crate::tail::Tail;
use crate::{Result, SnapshotFault};

/// A state, and how it was reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored<S> {
    /// The state.
    pub state: S,
    /// The checkpoint that was used, if any.
    pub checkpoint: Option<Checkpoint>,
    /// The offset that the state is as of.
    pub last_offset: Offset,
    /// The newest conversational record of the branch, up to `last_offset`.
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
    /// The checkpoint that was selected, and those that were passed over.
    pub started_from: Option<Checkpoint>,
    pub skipped: Vec<Skipped>,
    /// The last record that was seen.
    pub reached: Offset,
    /// The last conversational record that the state has taken in.
    pub tip: Option<Offset>,
    /// What is open at `reached`. Only [`Start::NewestGood`] keeps track.
    pub open: Option<OpenWork>,
    /// The fold's last checkpoint that has a snapshot, and the size of that.
    pub saved: Option<(Checkpoint, u64)>,
    /// The bytes of the records since that checkpoint.
    pub unsaved_bytes: u64,
}

impl Replay {
    /// Selects a checkpoint, and returns the state in its snapshot, or `None` if the fold has to
    /// start from the beginning. No record is folded yet.
    pub fn begin<S>(
        selector: &Selector<'_>,
        tail: &mut Tail,
        start: Start,
        load: impl Fn(JsonBuf) -> Result<S, SnapshotFault>,
    ) -> Result<(Self, Option<S>)> {
        let selection = selector.select(tail, start, load)?;
        let (state, saved) = match selection.seed {
            Some(seed) => (Some(seed.state), Some((seed.checkpoint, seed.snapshot_bytes))),
            None => (None, None),
        };
        let tip = saved.as_ref().map(|(checkpoint, _)| checkpoint.tip);
        let reached = tip.unwrap_or_default();
        require_history(tail.view(), reached.next())?;
        let replay = Self {
            branch: selector.branch.to_owned(),
            started_from: selection.checkpoint,
            skipped: selection.skipped,
            reached,
            tip,
            // Starting empty is right: nothing was open at the checkpoint record, which lies ahead.
            open: (start == Start::NewestGood).then(OpenWork::default),
            saved,
            unsaved_bytes: 0,
        };
        Ok((replay, state))
    }

    /// Goes on up to `to` or the end, and gives `apply` each conversational record of the branch.
    pub fn advance(
        &mut self,
        tail: &Tail,
        to: Offset,
        mut apply: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let saved_at = self.saved.as_ref().map_or(Offset::ZERO, |(saved, _)| saved.offset);
        for record in tail.records(self.reached.next(), to) {
            let record = &*record?;
            if record.is_conversational(&self.branch) {
                apply(record)?;
                self.tip = Some(record.offset());
            }
            if let Some(open) = &mut self.open {
                open.observe(record, &record.body());
            }
            if record.offset() > saved_at {
                self.unsaved_bytes += record.line().len() as u64 + 1;
            }
            self.reached = record.offset();
        }
        Ok(())
    }

    pub fn interrupted(&self) -> Interrupted {
        self.open.as_ref().map(OpenWork::interrupted).unwrap_or_default()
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
