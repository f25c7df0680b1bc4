//! The built-in folds, by name.

use journal_checkpoint::folds::{Applied, Summary, Transcript};
use journal_core::{Fold, OnBranch};

pub const DEFAULT: &str = "transcript";
pub const NAMES: &str = "transcript, summary and applied";

/// Something to do with whichever fold was named.
pub trait WithFold {
    type Output;

    fn run<F: Fold>(self, fold: F) -> Self::Output;
}

/// Does `work` with the built-in fold that `label` names, as `name` or `name@version`. If there is
/// none, `work` comes back.
pub fn with<W: WithFold>(label: &str, branch: &str, work: W) -> Result<W::Output, W> {
    fn offer<W: WithFold>(
        fold: impl Fold,
        label: &str,
        branch: &str,
        work: W,
    ) -> Result<W::Output, W> {
        let is_named = label == fold.name() || label == fold.id().to_string();
        if is_named { Ok(work.run(OnBranch(fold, branch.to_owned()))) } else { Err(work) }
    }
    offer(Transcript, label, branch, work)
        .or_else(|work| offer(Summary, label, branch, work))
        .or_else(|work| offer(Applied, label, branch, work))
}
