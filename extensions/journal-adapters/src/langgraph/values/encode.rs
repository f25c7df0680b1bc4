//! Taking a value apart into [nodes](super::nodes), of which only the new ones are written.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use journal_core::json::quote;
use journal_core::{BlobRef, Digest, JsonBuf};
use sha2::{Digest as _, Sha256};

use super::access::{Access, Serialized};
use super::conversation::{Conversation, Message};
use super::nodes::{Nodes, hash, identity};
use super::value::{Value, wrapper};
use crate::error::Result;
use crate::langgraph::entries::NodeId;
use crate::langgraph::format::{MIN_BLOB_BYTES, PADDED_DIGITS};

/// JSON of this length gets a node of its own. Anything shorter is cheaper to repeat.
const MIN_NODE_BYTES: usize = 48;
/// A list or a dict with more entries is cut into runs, and no run has more.
const MAX_RUN: usize = 24;
/// One entry in so many ends a run.
const MEAN_RUN: u64 = 6;

/// What is new in the values that are about to be written.
#[derive(Default)]
pub struct Staged {
    pub nodes: BTreeMap<NodeId, String>,
    index: HashMap<u64, NodeId>,
    last: NodeId,
    /// Each blob's content and media type.
    pub blobs: Vec<(Vec<u8>, &'static str)>,
}

pub struct Encoder<'a> {
    /// Its index must be up to date.
    pub nodes: &'a Nodes,
    pub access: Access<'a>,
    pub staged: &'a mut Staged,
    /// It is told of each message that is new.
    pub conversation: &'a mut Conversation,
}

/// How a value is spelled inside another.
enum Spelling {
    Inline(String),
    Node(NodeId),
}

impl Spelling {
    fn run(id: NodeId) -> Self {
        Self::Inline(format!(r#"{{"run":{id}}}"#))
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Inline(text) => out.push_str(text),
            Self::Node(id) => _ = write!(out, r#"{{"ref":{id}}}"#),
        }
    }

    fn ends_run(&self) -> bool {
        let hashed = match self {
            Self::Inline(text) => hash(text),
            // Fibonacci hashing, since numbers often rise in even steps.
            Self::Node(id) => id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32,
        };
        hashed % MEAN_RUN == 0
    }
}

impl Encoder<'_> {
    /// The node that holds `value`. It fails only if the cipher does, or a blob can't be examined.
    pub fn store(&mut self, value: &Value<'_>) -> Result<NodeId> {
        Ok(match self.spell(value)? {
            Spelling::Node(id) => id,
            Spelling::Inline(text) => self.node_for(text).0,
        })
    }

    /// Like [`store`](Self::store), for a value that may be too short for a node of its own.
    pub fn store_if_long(&mut self, value: &Value<'_>) -> Result<Option<NodeId>> {
        Ok(if let Spelling::Node(id) = self.spell(value)? { Some(id) } else { None })
    }

    /// The node of a run that has these items.
    pub fn store_run(&mut self, items: &[Value<'_>]) -> Result<NodeId> {
        let items = items.iter().map(|item| self.spell(item)).collect::<Result<Vec<_>>>()?;
        Ok(self.node_for(array(&items)).0)
    }

    fn find(&self, wanted: &str, hashed: u64) -> Option<NodeId> {
        let is_it =
            |id: &NodeId| self.staged.nodes.get(id).is_some_and(|it| identity(it) == wanted);
        self.nodes
            .find(wanted, hashed)
            .or_else(|| self.staged.index.get(&hashed).copied().filter(is_it))
    }

    /// The node with this text, and whether it is new.
    fn node_for(&mut self, text: String) -> (NodeId, bool) {
        let hashed = hash(identity(&text));
        if let Some(id) = self.find(identity(&text), hashed) {
            return (id, false);
        }
        let id = self.staged.last.max(self.nodes.last()) + 1;
        self.staged.last = id;
        self.staged.index.insert(hashed, id);
        self.staged.nodes.insert(id, text);
        (id, true)
    }

    fn spell(&mut self, value: &Value<'_>) -> Result<Spelling> {
        let mut text = String::new();
        match value {
            Value::Run(id) => return Ok(Spelling::run(*id)),
            Value::Stored(id) => return Ok(Spelling::Node(*id)),
            Value::Str(long) if long.len() >= MIN_BLOB_BYTES => {
                return self.blob("str", long.as_bytes());
            }
            Value::Bytes(long) if long.len() >= MIN_BLOB_BYTES => return self.blob("bytes", long),
            Value::Nil => text.push_str("null"),
            Value::Bool(value) => _ = write!(text, "{value}"),
            Value::Int(int) => _ = write!(text, "{int}"),
            // As a JSON number, the chain would respell it, and it would not be found again.
            Value::Float(float) => _ = write!(text, r#"{{"float":"{float:?}"}}"#),
            Value::Str(string) => match padded_number(string) {
                Some(number) => _ = write!(text, r#"{{"padded":{number}}}"#),
                None => quote(string, &mut text),
            },
            Value::Bytes(bytes) => {
                text = match as_text(bytes) {
                    Some(string) => JsonBuf::object([("utf8", string)]),
                    None => JsonBuf::object([("base64", BASE64_STANDARD.encode(bytes))]),
                }
                .into_text();
            }
            Value::Array(items) => text = self.sequence(items, 1)?,
            Value::Map(items) => text = format!(r#"{{"map":{}}}"#, self.sequence(items, 2)?),
            Value::Ext(code, inner) => {
                _ = write!(text, r#"{{"ext":{code},"of":"#);
                match &**inner {
                    // An object's class and fields are no value of their own.
                    Value::Array(items) => text += &self.sequence(items, 1)?,
                    inner => self.spell(inner)?.write(&mut text),
                }
                text.push('}');
            }
        }
        let message = Message::of(value);
        let is_part = matches!(value, Value::Ext(wrapper::PART, _));
        if text.len() < MIN_NODE_BYTES && message.is_none() && !is_part {
            return Ok(Spelling::Inline(text));
        }
        let (id, is_new) = self.node_for(text);
        if let Some(message) = message.filter(|_| is_new && !self.access.cipher.seals()) {
            self.add_to_conversation(&message)?;
        }
        Ok(Spelling::Node(id))
    }

    /// Has a message that is new appear in the conversation.
    fn add_to_conversation(&mut self, message: &Message<'_>) -> Result<()> {
        let mut nodes = Vec::new();
        for (_, text) in &message.texts {
            nodes.push(self.store_if_long(&Value::Str((*text).into()))?);
        }
        self.conversation.add(message, &nodes);
        Ok(())
    }

    /// The JSON array for `items`, of which `width` make one entry.
    ///
    /// A long one is cut into runs, and so is the list of those, until few are left. Where a run ends
    /// depends only on its own entries. So a change anywhere in a list makes one or two new runs at
    /// each level, and all the others are shared with the list as it was.
    fn sequence(&mut self, items: &[Value<'_>], mut width: usize) -> Result<String> {
        let mut level = items.iter().map(|item| self.spell(item)).collect::<Result<Vec<_>>>()?;
        while level.len() > MAX_RUN * width {
            let (mut runs, mut start) = (Vec::new(), 0);
            for end in (width..=level.len()).step_by(width) {
                let count = (end - start) / width;
                let is_cut = count == MAX_RUN || (count > 1 && level[end - width].ends_run());
                if is_cut || end == level.len() {
                    let (id, _) = self.node_for(array(&level[start..end]));
                    runs.push(Spelling::run(id));
                    start = end;
                }
            }
            (level, width) = (runs, 1);
        }
        Ok(array(&level))
    }

    fn blob(&mut self, kind: &'static str, content: &[u8]) -> Result<Spelling> {
        let (media, digest) = (as_text(content).map_or(BINARY, |_| TEXT), sha256(content));
        if !self.access.cipher.seals() {
            let file = JsonBuf::from(BlobRef::new(digest, content.len() as u64, Some(media)));
            let node = JsonBuf::object([("file", file), ("kind", kind.into())]);
            let (id, is_new) = self.node_for(node.into_text());
            // The file of an old node may have been erased.
            if is_new
                || (id <= self.nodes.last() && self.access.reader.blob_len(&digest)?.is_none())
            {
                self.staged.blobs.push((content.to_vec(), media));
            }
            return Ok(Spelling::Node(id));
        }
        // The digest is in the record, which is encrypted too. The file is named for the ciphertext.
        let start = format!(r#"{{"digest":"{kind}:{digest}""#);
        if let Some(id) = self.find(&start, hash(&start)) {
            return Ok(Spelling::Node(id));
        }
        let Serialized { kind: cipher, data: sealed } = self.access.cipher.seal(content)?;
        let file = JsonBuf::from(BlobRef::new(sha256(&sealed), sealed.len() as u64, Some(BINARY)));
        self.staged.blobs.push((sealed.into_owned(), BINARY));
        let cipher = JsonBuf::from(&*cipher);
        let node = format!(r#"{start},"file":{file},"kind":"{kind}","sealed":{cipher}}}"#);
        Ok(Spelling::Node(self.node_for(node).0))
    }
}

const TEXT: &str = "text/plain";
const BINARY: &str = "application/octet-stream";

fn array(items: &[Spelling]) -> String {
    let mut text = String::from('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        item.write(&mut text);
    }
    text + "]"
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// A number this small is no secret, so a redaction can pass over it.
fn padded_number(text: &str) -> Option<u32> {
    let is_padded = text.len() == PADDED_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
    is_padded.then(|| text.parse().ok())?
}

fn sha256(content: &[u8]) -> Digest {
    Digest::from_bytes(Sha256::digest(content).into())
}
