//! The built-in folds by name. A new one is added here.

use journal_core::{Fold, FoldId, JsonBuf};

use super::json_state::{JsonState, Typed};
use super::rules::Rules;
use super::transcript_json::TranscriptJson;
use super::{applied, summary, transcript};
use crate::SnapshotFault;

/// The names of the built-in folds, listed for a person.
pub const BUILT_IN: &str = "transcript, summary and applied";

/// The name of the fold that is used when none is named.
pub const DEFAULT: &str = transcript::NAME;

/// The name under which a state that another program folded is checkpointed.
pub const EXTERNAL: &str = "external";

type Start = fn(Option<JsonBuf>) -> Result<Box<dyn JsonState>, SnapshotFault>;

/// A built-in fold that was chosen at run time.
pub(crate) struct BuiltIn {
    pub id: FoldId,
    /// Makes a state from a snapshot or, given none, the state before any record.
    pub start: Start,
}

impl BuiltIn {
    /// The fold that `label` names, as `name` or `name@version`.
    pub fn named(label: &str) -> Option<Self> {
        let all = [
            Self { id: transcript::Transcript.id(), start: TranscriptJson::start },
            Self { id: summary::Summary.id(), start: Typed::<summary::Summary>::start },
            Self { id: applied::Applied.id(), start: Typed::<applied::Applied>::start },
        ];
        all.into_iter().find(|fold| label == fold.id.name || label == fold.id.to_string())
    }
}

/// The rules for the snapshots of the fold called `name`, built in or not.
pub(crate) fn rules(name: &str) -> &'static Rules {
    match name {
        transcript::NAME => &transcript::RULES,
        FoldId::UNLABELLED => &applied::RULES,
        _ => &Rules::DEFAULT,
    }
}
