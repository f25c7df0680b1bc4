//! Raxol Journal's stand-in for a real model.

use std::collections::BTreeMap;
use std::io::Write;

use journal_core::{Fold, FoldId, Json, JsonBuf, LoadError, Offset, Record};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::rules::Rules;

/// Raxol Journal reads this fold's snapshots, so they must be safe for it.
pub(super) const RULES: Rules = Rules {
    objection: |snapshot| {
        has_type_tag(snapshot)
            .then_some("has a `$s` key, which Raxol Journal would take for a type")
    },
    warning: Some("the `applied` fold is a stand-in that only lists offsets; it is not real state"),
    ..Rules::DEFAULT
};

/// Whether any object in a snapshot has a `$s` key. The recursion is bounded, since the snapshot's
/// depth has been checked.
fn has_type_tag(json: Json<'_>) -> bool {
    json.members().any(|(key, value)| key == "$s" || has_type_tag(value))
        || json.elements().any(has_type_tag)
}

/// Lists the offset of each record. It is there for Raxol Journal's checkpoints, and is no real
/// state: every restore through it and every snapshot of it logs a warning. It redacts nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Applied;

/// The state of [`Applied`]. It serializes as its snapshot.
#[derive(Clone, Debug, Default)]
pub struct AppliedState {
    /// The snapshot that was loaded, if any. Its `applied` list may hold any JSON.
    loaded: BTreeMap<String, JsonBuf>,
    /// The records folded since, which go on the end of that list.
    folded: Vec<Offset>,
}

const LIST_KEY: &str = "applied";

impl AppliedState {
    fn loaded_list(&self) -> impl Iterator<Item = Json<'_>> {
        self.loaded.get(LIST_KEY).into_iter().flat_map(|list| list.as_json().elements())
    }
}

impl PartialEq for AppliedState {
    fn eq(&self, other: &Self) -> bool {
        Applied.save(self) == Applied.save(other)
    }
}

impl Eq for AppliedState {}

impl Serialize for AppliedState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = BTreeMap::new();
        for (key, value) in &self.loaded {
            members.insert(key.as_str(), Member::Carried(value));
        }
        members.insert(LIST_KEY, Member::List(self));
        members.serialize(serializer)
    }
}

/// The value of one key of the snapshot.
enum Member<'a> {
    Carried(&'a JsonBuf),
    List(&'a AppliedState),
}

impl Serialize for Member<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Carried(value) => value.serialize(serializer),
            Self::List(state) => {
                let mut list = serializer.serialize_seq(None)?;
                state.loaded_list().try_for_each(|entry| list.serialize_element(&entry))?;
                state.folded.iter().try_for_each(|offset| list.serialize_element(offset))?;
                list.end()
            }
        }
    }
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

    fn sees_undone(&self) -> bool {
        true
    }

    fn apply(&self, state: &mut AppliedState, record: &Record) {
        state.folded.push(record.offset());
    }

    fn save(&self, state: &AppliedState) -> Self::Snapshot {
        let folded = state.folded.iter().map(|&offset| JsonBuf::from(offset));
        let list = state.loaded_list().map(JsonBuf::from).chain(folded).collect();
        let mut snapshot = state.loaded.clone();
        snapshot.insert(LIST_KEY.to_owned(), list);
        snapshot
    }

    fn write_snapshot(&self, state: &AppliedState, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, state)
    }

    fn load(&self, loaded: Self::Snapshot) -> Result<AppliedState, LoadError> {
        if loaded.get(LIST_KEY).is_some_and(|list| !list.as_json().is_array()) {
            return Err("its `applied` is not a list".into());
        }
        Ok(AppliedState { loaded, folded: Vec::new() })
    }
}
