//! The pieces that a thread's values are made of, each stored once.
//!
//! A node is a numbered piece of JSON. It refers only to nodes with lower numbers. The numbers say
//! nothing of the content, so a redaction can change one node and leave all the others.
//!
//! | JSON | Stands for |
//! |---|---|
//! | `null`, a boolean, an integer, a string, an array | Itself |
//! | `{"ref":N}` | Node N |
//! | `{"run":N}` | In an array or a map: the items of the array that is node N |
//! | `{"map":[key,value,…]}` | A dict, in its order |
//! | `{"ext":CODE,"of":value}` | An object, as the serializer spells it |
//! | `{"float":"0.1"}` | A float, which may be `NaN` or `inf` |
//! | `{"padded":N}` | N as a string of 32 digits, as a channel's version is |
//! | `{"utf8":"text"}`, `{"base64":"…"}` | Bytes |
//! | `{"file":BLOB,"kind":"str"}` | A long string, or with `"bytes"` long bytes |
//! | The same, with `digest` and `sealed` | The same, encrypted |

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hasher};

use journal_core::{Json, JsonBuf};

use crate::langgraph::entries::NodeId;

#[derive(Default)]
pub struct Nodes {
    /// A salvaged thread has gaps in its numbers.
    by_number: BTreeMap<NodeId, JsonBuf>,
    /// Each node by the hash of its [`identity`]. Only a writer needs it, so it is filled late.
    index: HashMap<u64, NodeId>,
    unindexed: Vec<NodeId>,
}

impl Nodes {
    pub fn insert(&mut self, id: NodeId, json: JsonBuf) {
        self.by_number.insert(id, json);
        self.unindexed.push(id);
    }

    pub fn get(&self, id: NodeId) -> Option<Json<'_>> {
        self.by_number.get(&id).map(JsonBuf::as_json)
    }

    /// How many nodes there are.
    pub fn count(&self) -> usize {
        self.by_number.len()
    }

    /// The highest number so far, or zero.
    pub fn last(&self) -> NodeId {
        self.by_number.last_key_value().map_or(0, |(id, _)| *id)
    }

    /// Has [`find`](Self::find) know every node.
    pub fn update_index(&mut self) {
        for id in std::mem::take(&mut self.unindexed) {
            if let Some(hashed) = self.get(id).map(|json| hash(identity(json.text()))) {
                self.index.entry(hashed).or_insert(id);
            }
        }
    }

    /// The node with this [`identity`], whose [`hash`] is `hashed`.
    pub fn find(&self, wanted: &str, hashed: u64) -> Option<NodeId> {
        let id = *self.index.get(&hashed)?;
        (identity(self.get(id)?.text()) == wanted).then_some(id)
    }
}

/// The part of a node's text that equal values share. That is all of it, except for an encrypted
/// blob, whose file is another each time.
pub fn identity(text: &str) -> &str {
    match text.starts_with(r#"{"digest":"#) {
        true => text.split(',').next().unwrap_or(text),
        false => text,
    }
}

/// It is the same in every process, so that all cut a long list at the same places.
pub fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}
