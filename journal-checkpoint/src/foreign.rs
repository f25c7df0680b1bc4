//! Checkpoints of a fold that this program doesn't have, such as one written in another language.

use journal_core::{Checkpoint, FoldId, JsonBuf, Offset, Reason, Record};
use journal_fs::{Journal, Reader, View};

use crate::search::{Search, has_snapshot, require_history};
use crate::write::Boundary;
use crate::{Result, Skipped, Start, snapshot};

/// The name of the fold that [`checkpoint_external`] writes under.
pub const EXTERNAL: &str = "external";

/// A checked snapshot, and the tail that its owner has still to fold.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recalled {
    /// The checkpoint, unless the fold has to start from the beginning.
    pub checkpoint: Option<Checkpoint>,
    /// Its snapshot, on one line.
    pub snapshot: Option<JsonBuf>,
    /// The offset at which the tail ends.
    pub last_offset: Offset,
    /// The checkpoints that were passed over, newest first.
    pub skipped: Vec<Skipped>,
    view: View,
    branch: String,
}

impl Recalled {
    /// Streams the conversational records after the snapshot's tip.
    pub fn tail(&self) -> impl Iterator<Item = Result<Record>> {
        let tip = self.checkpoint.as_ref().map_or(Offset::ZERO, |checkpoint| checkpoint.tip);
        let records = self.view.records(tip.next()..=self.last_offset).map(|record| Ok(record?));
        records.filter(
            |record| !matches!(record, Ok(record) if !record.is_conversational(&self.branch)),
        )
    }
}

/// Like [`replay`](crate::replay) for a fold that is known only by its `label`: `name@version`, or
/// `name` for any version. Tip-only checkpoints don't count, since they hold no state.
pub fn recall(
    reader: &Reader,
    label: &str,
    branch: &str,
    start: Start,
    to: Option<Offset>,
) -> Result<Recalled> {
    let view = reader.view()?;
    let to = to.unwrap_or(Offset::MAX).min(view.last_offset());
    let id = FoldId::parse(label);
    let (name, version) = id.as_ref().map_or((label, None), |id| (&id.name, Some(id.version)));
    let search = Search { reader, view: &view, name, version, branch, tip_only: false, to };
    let found = search.run(start, |json| snapshot::compact(json.text()))?;
    if found.seed.is_none() {
        require_history(&view, Offset::FIRST)?;
    }
    let (snapshot, branch) = (found.seed.map(|seed| seed.state), branch.to_owned());
    Ok(Recalled {
        checkpoint: found.checkpoint,
        snapshot,
        last_offset: to,
        skipped: found.skipped,
        view,
        branch,
    })
}

/// Checkpoints a JSON object that another program folded, under the label `external@1`. `tip` is
/// the last conversational record that it has taken in. [`recall`] gives it back.
pub fn checkpoint_external(
    journal: &Journal,
    branch: &str,
    state: &str,
    tip: Offset,
    reason: Reason,
) -> Result<Checkpoint> {
    let boundary = Boundary::find(journal, branch, Some(tip))?;
    boundary.save(journal, &snapshot::stage(state, FoldId::new(EXTERNAL, 1), |_| Ok(()))?, reason)
}

/// The fold of the newest checkpoint on `branch` that has a snapshot or, given `at`, of that one.
pub fn newest_fold(reader: &Reader, branch: &str, at: Option<Offset>) -> Result<Option<FoldId>> {
    let view = reader.view()?;
    let fold = |record: Record| {
        let counts = record.is_checkpoint() && record.branch() == branch && has_snapshot(&record);
        counts.then(|| FoldId::of(&record)).flatten()
    };
    Ok(match at {
        Some(offset) => view.get(offset)?.and_then(fold),
        None => view.backward().find_map(|record| record.map(fold).transpose()).transpose()?,
    })
}
