//! Raxol Journal's stand-in for a real model.

use std::collections::BTreeMap;

use journal_core::{Fold, FoldId, Json, JsonBuf, LoadError, Offset, Record, SessionId};

/// Lists the offset of each record. It is there for Raxol Journal's checkpoints, and is no real
/// state: every restore through it and every snapshot of it logs a warning. It redacts nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Applied;

/// The state of [`Applied`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppliedState {
    /// The offsets of the records that were folded, after whatever the snapshot's list held.
    pub applied: Vec<JsonBuf>,
    /// The snapshot's other keys, carried along.
    pub others: BTreeMap<String, JsonBuf>,
}

impl Fold for Applied {
    type State = AppliedState;
    type Snapshot = BTreeMap<String, JsonBuf>;

    fn name(&self) -> &str {
        FoldId::UNLABELLED
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> AppliedState {
        AppliedState::default()
    }

    fn apply(&self, state: &mut AppliedState, record: &Record) {
        state.applied.push(record.offset().into());
    }

    fn save(&self, state: &AppliedState) -> Self::Snapshot {
        let mut snapshot = state.others.clone();
        snapshot.insert("applied".to_owned(), state.applied.iter().map(JsonBuf::as_json).collect());
        snapshot
    }

    fn load(&self, mut others: Self::Snapshot) -> Result<AppliedState, LoadError> {
        let applied = match others.remove("applied") {
            Some(list) if list.as_json().is_array() => {
                list.as_json().elements().map(Into::into).collect()
            }
            Some(_) => return Err("its `applied` is not a list".into()),
            None => Vec::new(),
        };
        Ok(AppliedState { applied, others })
    }
}

/// Whether any object in a snapshot has a `$s` key, from which Raxol Journal would resolve a type.
/// The snapshot's depth has been checked.
pub(crate) fn has_type_tag(json: Json<'_>) -> bool {
    json.members().any(|(key, value)| key == "$s" || has_type_tag(value))
        || json.elements().any(has_type_tag)
}

pub(crate) fn warn_if_stand_in(
    fold: &str,
    operation: &str,
    session: &SessionId,
    tip: Option<Offset>,
) {
    if fold == FoldId::UNLABELLED {
        tracing::warn!(
            operation,
            session = session.as_str(),
            tip = tip.unwrap_or_default().get(),
            "the `applied` fold is a stand-in that only lists offsets; it is not real state"
        );
    }
}
