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

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use journal_core::{Json, JsonBuf, Record};

use super::value::NodeId;

/// How many digits a channel's version has.
pub const PADDED_DIGITS: usize = 32;
/// How far a node's number may be above the count of those before it.
const MAX_MISSING: usize = 1 << 24;

/// A record, or what was encrypted in one.
pub enum Text {
    Record(Record),
    Decrypted(JsonBuf),
}

impl Text {
    pub fn json(&self) -> Json<'_> {
        match self {
            Self::Record(record) => record.json(),
            Self::Decrypted(json) => json.as_json(),
        }
    }
}

/// Where a piece of JSON lies in the texts that are [kept](Nodes::keep).
#[derive(Clone, Copy)]
pub struct Span {
    text: u32,
    start: u32,
    end: u32,
}

#[derive(Default)]
pub struct Nodes {
    texts: Vec<Text>,
    /// By a node's number. A salvaged thread has gaps.
    spans: Vec<Option<Span>>,
    count: usize,
    /// Each node by the hash of its [`identity`]. Only a writer needs it, so it is filled late.
    index: HashMap<u64, NodeId>,
    unindexed: Vec<NodeId>,
}

impl Nodes {
    /// The span that `piece` of `whole` will have, if `whole` is the next text to be kept.
    pub fn span_of(&self, piece: &str, whole: &Text) -> Option<Span> {
        let start = piece.as_ptr().addr().checked_sub(whole.json().text().as_ptr().addr())?;
        let [text, start, end] = [self.texts.len(), start, start + piece.len()].map(u32::try_from);
        Some(Span { text: text.ok()?, start: start.ok()?, end: end.ok()? })
    }

    pub fn keep(&mut self, text: Text) {
        self.texts.push(text);
    }

    pub fn at(&self, Span { text, start, end }: Span) -> Option<Json<'_>> {
        self.texts.get(text as usize)?.json().part(start as usize..end as usize)
    }

    /// It is `None` for a number that is far too high for the thread.
    pub fn insert(&mut self, id: NodeId, span: Span) -> Option<()> {
        let index = usize::try_from(id).ok().filter(|&it| it < MAX_MISSING + self.count)?;
        if index >= self.spans.len() {
            self.spans.resize(index + 1, None);
        }
        self.spans[index] = Some(span);
        self.unindexed.push(id);
        self.count += 1;
        Some(())
    }

    pub fn get(&self, id: NodeId) -> Option<Json<'_>> {
        self.at((*self.spans.get(usize::try_from(id).ok()?)?)?)
    }

    /// How many nodes there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The highest number so far, or zero.
    pub fn last(&self) -> NodeId {
        self.spans.len().saturating_sub(1) as NodeId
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
