//! What differs from fold to fold in the handling of snapshots.

use journal_core::{Json, Offset, SessionId, SnapshotRef};

/// The rules for the snapshots that are stored under one fold's name.
///
/// They go by the name and not by the `Fold` value, because `verify` and `gc` check snapshots
/// without having the fold.
pub(crate) struct Rules {
    /// The deepest nesting, where the snapshot itself is level 1.
    pub max_depth: usize,
    /// Says what else is wrong with a snapshot, if anything, to complete "the snapshot …".
    pub objection: fn(Json<'_>) -> Option<&'static str>,
    /// What to log whenever the fold is restored or checkpointed.
    pub warning: Option<&'static str>,
    /// Whether the pointers of the fold's older versions count as its own, though not their snapshots.
    pub takes_older_versions: bool,
}

impl Rules {
    /// The rules for a user's fold, and for another program's.
    pub const DEFAULT: Self = Self {
        max_depth: SnapshotRef::MAX_DEPTH,
        objection: |_| None,
        warning: None,
        takes_older_versions: false,
    };

    /// Logs the fold's warning, if it has one.
    pub fn warn(&self, operation: &str, session: &SessionId, tip: Option<Offset>) {
        if let Some(warning) = self.warning {
            let (session, tip) = (session.as_str(), tip.unwrap_or_default().get());
            tracing::warn!(operation, session, tip, "{warning}");
        }
    }
}
