//! The words that the built-in folds, a fork and a salvage add to the stored format.

use journal_core::Json;
use journal_core::words::{Lists, Role, Words};

use crate::folds::MAX_PROMPT_CHARS;

const FOLDS: &str = "applied@1 context@1 context@2 external@1 summary@1 summary@2 transcript@1 \
    transcript@2 transcript@3";

/// The keys and names in the snapshots of `context`, `summary` and `transcript`.
const SNAPSHOT_WORDS: &str = "amounts answered applied branch call canceled completed end_extra \
    errors extra first_prompt implicit items last_activity mark messages other pairing pending \
    records result_extra result_offset status tool_call tool_calls tool_results turns \
    turns_canceled turns_completed unclaimed";

/// The keys of a salvage's report, of a line that it kept as text, and of a former pointer.
const PAYLOAD_KEYS: &str = "altered blobs blobs_missing byte chained copied damaged_at file fold from \
    gaps len source stray_files text through tip_offset truncated unreadable unverified";

/// The words of the built-in folds, of forks and of salvages, which a redaction leaves alone.
pub fn words() -> impl Words {
    CheckpointWords
}

struct CheckpointWords;

impl Words for CheckpointWords {
    fn lists(&self) -> Lists {
        vec![
            (Role::NameKey, "fold"),
            (Role::Name, FOLDS),
            (Role::DerivedFold, "context summary transcript"),
            (Role::SnapshotWord, SNAPSHOT_WORDS),
            (Role::Name, "salvaged salvaged_line"),
            (Role::PayloadKey, PAYLOAD_KEYS),
            (Role::PayloadObjectKey, "altered gaps unreadable unverified"),
            (Role::PositionKey, "blobs blobs_missing copied damaged_at from"),
            (Role::MetaKey, "damaged_at forked_from hash salvaged_from session"),
            (Role::MetaObjectKey, "forked_from salvaged_from"),
        ]
    }

    fn has_cut_text(&self, fold: &str, snapshot: Json<'_>) -> bool {
        let prompt = snapshot.get("first_prompt").filter(|_| fold == "summary");
        prompt.is_some_and(|prompt| prompt.to_text().chars().count() >= MAX_PROMPT_CHARS)
    }
}
