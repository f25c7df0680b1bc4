//! A thread's values. Each is taken apart into numbered nodes, so that no part is stored twice.
//!
//! | Module | Its part |
//! |---|---|
//! | `access` | Blobs and the cipher |
//! | `value`, `parts` | A value as LangGraph's serializer writes it; a value of any other serializer |
//! | `nodes` | The pieces that values are stored as |
//! | `conversation` | The events that make messages readable |
//! | `encode`, `decode` | From a value to its nodes, and back |
//! | `copy` | From the nodes of one thread to those of another |

mod access;
mod conversation;
mod copy;
mod decode;
mod encode;
mod nodes;
mod parts;
mod value;

use std::fmt;

use journal_core::{BlobRef, Json, JsonBuf, Record};

pub(super) use self::access::Access;
pub use self::access::{Cipher, Serialized};
use self::conversation::Conversation;
pub(super) use self::conversation::{Detail, Message, MessageEvent, Role, plain_json};
use self::decode::{Decoder, KEEP_ALL, KEEP_NONE, Keep};
use self::encode::{Encoder, Staged};
use self::nodes::Nodes;
pub use self::parts::{DictPart, Parts};
pub(super) use self::value::Value;
use self::value::wrapper;
use super::entries::NodeId;
use crate::error::{Error, Result};

/// No thread has this many values, so the numbers of new values can never overflow.
const MAX_NODE_ID: NodeId = 1 << 48;

/// The values that a thread's records hold.
#[derive(Default)]
pub(super) struct StoredValues {
    nodes: Nodes,
    conversation: Conversation,
}

impl StoredValues {
    pub fn count(&self) -> usize {
        self.nodes.count()
    }

    pub fn drop_staged(&mut self) {
        self.conversation.drop_staged(self.nodes.last());
    }

    pub fn add_node(&mut self, id: NodeId, json: JsonBuf, access: Access<'_>) -> Result<()> {
        if id > MAX_NODE_ID {
            return Err(access.damaged("has a value whose number is far too high"));
        }
        self.nodes.insert(id, json);
        Ok(())
    }

    /// A node as it is stored.
    pub fn node(&self, id: NodeId) -> Option<Json<'_>> {
        self.nodes.get(id)
    }

    /// A value whose inner nodes are left [stored](Value::Stored). A blob gives a note that names it.
    pub fn decode_top<'a>(&'a self, node: NodeId, access: Access<'a>) -> Result<Value<'a>> {
        self.decode_keeping(KEEP_ALL, node, access)
    }

    /// A whole value, with a note in place of each blob. So it reads no file, and an erased blob is no error.
    pub fn decode_without_blobs<'a>(
        &'a self,
        node: NodeId,
        access: Access<'a>,
    ) -> Result<Value<'a>> {
        let mut value = self.decode_keeping(|node| blob_in(node).is_some(), node, access)?;
        value.visit_stored(&mut |inner| {
            *inner = self.decode_top(inner.as_stored().unwrap_or_default(), access)?;
            Ok::<_, Error>(())
        })?;
        Ok(value)
    }

    fn decode_keeping<'a>(
        &'a self,
        keep: Keep,
        node: NodeId,
        access: Access<'a>,
    ) -> Result<Value<'a>> {
        let Some(BlobRef { hash, bytes, .. }) = self.node(node).and_then(blob_in) else {
            return Decoder { nodes: &self.nodes, access, keep }.decode(node);
        };
        Ok(Value::Str(format!("({} bytes, in the blob {hash})", bytes.unwrap_or_default()).into()))
    }

    /// Adds any record that is not one of our own types. A message's event has the text of `node`.
    pub fn add_event(
        &mut self,
        record: &Record,
        node: Option<NodeId>,
        access: Access<'_>,
    ) -> Result<()> {
        match (self.conversation.observe(record, node), node) {
            (Some(text), Some(node)) => self.add_node(node, text.into(), access),
            _ => Ok(()),
        }
    }
}

/// An element of a list that is being loaded.
#[derive(Debug)]
pub enum Element<T> {
    /// What the caller had of the element already.
    Known(T),
    /// The element is the next in the list that the caller must deserialize.
    Serialized {
        /// Its number, unless it is too short to have one.
        node: Option<NodeId>,
        /// How many objects it spells, at any depth. Plain data has none.
        objects: usize,
    },
}

/// A thread's values during one call, as its [`Serializer`](super::Serializer) stores and loads them.
///
/// What is stored here is written when the call commits. Storing fails only if the cipher does, or a blob
/// can't be examined. Loading fails if a value is missing or malformed, and as reading a blob does.
pub struct Values<'a> {
    stored: &'a mut StoredValues,
    staged: Staged,
    access: Access<'a>,
}

impl fmt::Debug for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").field("session", self.access.reader.id()).finish_non_exhaustive()
    }
}

impl<'a> Values<'a> {
    /// Stores what a serializer made of a value, and returns its number.
    pub fn store(&mut self, serialized: &Serialized<'_>) -> Result<NodeId> {
        self.encoder().store(&Value::from_serialized(serialized))
    }

    /// Stores a list, some of whose elements are stored already.
    ///
    /// `elements` has the number of each such element, and `None` for the others. `others` is the list of
    /// those, serialized. On return, each element that is long enough to have a number has it.
    ///
    /// It stores nothing, and is `None`, if `others` is not such a list in MessagePack.
    pub fn store_list(
        &mut self,
        elements: &mut [Option<NodeId>],
        others: Option<&Serialized<'_>>,
    ) -> Result<Option<NodeId>> {
        let Value::Array(others) = others.map_or(Value::Array(Vec::new()), Value::from_serialized)
        else {
            return Ok(None);
        };
        if others.len() != elements.iter().filter(|element| element.is_none()).count() {
            return Ok(None);
        }
        let (mut encoder, mut others, mut items) = (self.encoder(), others.into_iter(), Vec::new());
        for element in elements {
            if element.is_none()
                && let Some(value) = others.next()
            {
                *element = encoder.store_if_long(&value)?;
                items.push(element.map_or(value, Value::Stored));
            } else {
                items.extend(element.map(Value::Stored));
            }
        }
        encoder.store(&Value::Array(items)).map(Some)
    }

    /// Like [`store`](Self::store), for one of the [`Parts`] of a value.
    pub fn store_part(&mut self, serialized: &Serialized<'_>) -> Result<NodeId> {
        self.encoder()
            .store(&Value::Ext(wrapper::PART, Box::new(Value::from_serialized(serialized))))
    }

    /// Stores a value whose parts have been stored.
    pub fn store_parts(&mut self, parts: &Parts) -> Result<NodeId> {
        self.encoder().store(&Value::Ext(wrapper::PARTS, Box::new(parts.to_value())))
    }

    /// What a serializer made of the value or the part with this number.
    pub fn load(&self, node: NodeId) -> Result<Serialized<'_>> {
        self.decoder(KEEP_NONE).decode(node)?.into_serialized().ok_or_else(|| self.foreign())
    }

    /// What [`store_parts`](Self::store_parts) was given, if that stored this value.
    pub fn load_parts(&self, node: NodeId) -> Result<Option<Parts>> {
        let decoder = self.decoder(|node| is_wrapped(node, wrapper::PART));
        if !is_wrapped(decoder.node(node)?, wrapper::PARTS) {
            return Ok(None);
        }
        let Value::Ext(_, parts) = decoder.decode(node)? else { return Err(self.foreign()) };
        Parts::from_value(&parts).map(Some).ok_or_else(|| self.foreign())
    }

    /// Whether the value with this number is a list in MessagePack.
    pub fn is_list(&self, node: NodeId) -> Result<bool> {
        Ok(self.decoder(KEEP_NONE).node(node)?.is_array())
    }

    /// Loads a [list](Self::is_list), but for the elements that `known` can give by their numbers. It returns
    /// each element, and the serialized list of those that were not known.
    pub fn load_list<T>(
        &self,
        node: NodeId,
        mut known: impl FnMut(NodeId) -> Result<Option<T>>,
    ) -> Result<(Vec<Element<T>>, Serialized<'_>)> {
        let Value::Array(items) = self.decoder(KEEP_ALL).decode(node)? else {
            return Err(self.foreign());
        };
        let (mut elements, mut others) = (Vec::with_capacity(items.len()), Vec::new());
        for item in items {
            let node = item.as_stored();
            if let Some(known) = node.map(&mut known).transpose()?.flatten() {
                elements.push(Element::Known(known));
                continue;
            }
            let value = self.decoder(KEEP_NONE).expand(item)?;
            elements.push(Element::Serialized { node, objects: value.count_objects() });
            others.push(value);
        }
        Ok((elements, Value::Array(others).into_serialized().ok_or_else(|| self.foreign())?))
    }

    pub(super) fn new(stored: &'a mut StoredValues, access: Access<'a>) -> Self {
        Self { stored, staged: Staged::default(), access }
    }

    pub(super) fn access(&self) -> Access<'a> {
        self.access
    }

    /// The events of the messages that were new since the last call of this.
    pub(super) fn take_message_events(&mut self) -> Vec<MessageEvent> {
        std::mem::take(&mut self.stored.conversation.events)
    }

    pub(super) fn into_staged(self) -> Staged {
        self.staged
    }

    fn encoder(&mut self) -> Encoder<'_> {
        let StoredValues { nodes, conversation } = self.stored;
        nodes.update_index();
        Encoder { nodes, access: self.access, staged: &mut self.staged, conversation }
    }

    fn decoder(&self, keep: Keep) -> Decoder<'_> {
        Decoder { nodes: &self.stored.nodes, access: self.access, keep }
    }

    fn foreign(&self) -> Error {
        self.access.damaged("has a value that no serializer wrote")
    }
}

/// The blob that a node stands for, unless that is encrypted.
fn blob_in(node: Json<'_>) -> Option<BlobRef> {
    BlobRef::from_json(node.text().starts_with(r#"{"file":"#).then(|| node.get("file"))??)
}

/// Whether a node is one of our own extension types, with this code.
fn is_wrapped(node: Json<'_>, code: i8) -> bool {
    node.text().starts_with(r#"{"ext":"#)
        && node.get("ext").and_then(Json::as_i64) == Some(code.into())
}
