//! The built-in folds by name. A new one is added here.

use journal_core::{Fold, FoldId, JsonBuf};

use super::json_state::{JsonState, Typed};
use super::rules::Rules;
use super::transcript_json::TranscriptJson;
use super::{applied, context, summary, transcript};
use crate::SnapshotFault;

/// The names of the built-in folds, listed for a person.
pub const BUILT_IN: &str = "transcript, context, summary and applied";

/// The name of the fold that is used when none is named.
pub const DEFAULT: &str = transcript::NAME;

/// The name under which a state that another program folded is checkpointed.
pub const EXTERNAL: &str = "external";

type Start = fn(Option<JsonBuf>) -> Result<Box<dyn JsonState>, SnapshotFault>;

/// A built-in fold that was chosen at run time.
pub(crate) struct BuiltIn {
    pub id: FoldId,
    pub sees_undone: bool,
    /// Makes a state from a snapshot or, given none, the state before any record.
    pub start: Start,
}

impl BuiltIn {
    fn new(fold: impl Fold, start: Start) -> Self {
        Self { id: fold.id(), sees_undone: fold.sees_undone(), start }
    }

    /// The fold that `label` names, as `name` or `name@version`. An older version stands for today's.
    pub fn named(label: &str) -> Option<Self> {
        let all = [
            Self::new(transcript::Transcript, TranscriptJson::start),
            Self::new(context::Context, Typed::<context::Context>::start),
            Self::new(summary::Summary, Typed::<summary::Summary>::start),
            Self::new(applied::Applied, Typed::<applied::Applied>::start),
        ];
        let is_named = |id: &FoldId| match FoldId::parse(label) {
            Some(asked) => asked.name == id.name && (1..=id.version).contains(&asked.version),
            None => label == id.name,
        };
        all.into_iter().find(|fold| is_named(&fold.id))
    }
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
