//! The built-in folds by name. A new one is added here.

use journal_core::{Fold, FoldId, OnBranch};
use serde_json::to_vec;

use super::dynamic::{BoxedFold, Show, WithState};
use super::rules::Rules;
use super::transcript_json::TranscriptJson;
use super::{applied, context, summary, transcript};
use crate::{Error, Result};

/// The names of the built-in folds, listed for a person.
pub const BUILT_IN: &str = "transcript, context, summary and applied";

/// The name of the fold that is used when none is named.
pub const DEFAULT: &str = transcript::NAME;

/// The name under which a state that another program folded is checkpointed.
pub const EXTERNAL: &str = "external";

/// The built-in fold that `label` names, as `name` or `name@version`, on `branch`. An older version
/// stands for today's.
///
/// # Errors
///
/// `unknown_fold` if there is none.
pub fn built_in(label: &str, branch: &str) -> Result<BoxedFold> {
    choose(label, branch, usize::MAX)
}

/// Like [`built_in`], but a transcript gives up as soon as it can't fit in a snapshot.
pub(crate) fn built_in_to_save(label: &str, branch: &str) -> Result<BoxedFold> {
    choose(label, branch, journal_core::SnapshotRef::MAX_BYTES)
}

fn choose(label: &str, branch: &str, max_bytes: usize) -> Result<BoxedFold> {
    fn boxed<F: Fold<State: Send + Sync> + Send + Sync + 'static>(
        fold: F,
        branch: &str,
        show: Show<F::State>,
    ) -> BoxedFold {
        Box::new(WithState::<OnBranch<F>>::built_in(OnBranch(fold, branch.to_owned()), show))
    }
    let asked = FoldId::parse(label);
    let fold: Option<BoxedFold> = match asked.as_ref().map_or(label, |asked| &asked.name) {
        transcript::NAME => Some(Box::new(TranscriptJson::new(branch, max_bytes))),
        context::NAME => Some(boxed(context::Context, branch, context::show)),
        summary::NAME => Some(boxed(summary::Summary, branch, |it| to_vec(it))),
        FoldId::UNLABELLED => Some(boxed(applied::Applied, branch, |it| to_vec(it))),
        _ => None,
    };
    fold.filter(|fold| asked.is_none_or(|asked| (1..=fold.id().version).contains(&asked.version)))
        .ok_or_else(|| Error::UnknownFold { name: label.to_owned(), built_in: BUILT_IN })
}

/// The rules for the snapshots of the fold called `name`, built in or not.
pub(crate) fn rules(name: &str) -> &'static Rules {
    match name {
        transcript::NAME => &transcript::RULES,
        context::NAME => &context::RULES,
        summary::NAME => &summary::RULES,
        FoldId::UNLABELLED => &applied::RULES,
        _ => &Rules::DEFAULT,
    }
}
