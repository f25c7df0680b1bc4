//! Putting a value together from its [nodes](super::nodes).

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use journal_core::{BlobRef, Json};

use super::access::{Access, Serialized};
use super::nodes::Nodes;
use super::value::{MAX_NESTING, Value};
use crate::error::{Error, Result};
use crate::langgraph::entries::NodeId;
use crate::langgraph::format::PADDED_DIGITS;

/// Room for the deepest value that is stored, with references and runs at each level.
const MAX_STEPS: usize = 8 * MAX_NESTING;

/// Which of the nodes inside a value are left as [`Value::Stored`].
pub type Keep = fn(Json<'_>) -> bool;
pub const KEEP_NONE: Keep = |_| false;
pub const KEEP_ALL: Keep = |_| true;

pub struct Decoder<'a> {
    pub nodes: &'a Nodes,
    pub access: Access<'a>,
    pub keep: Keep,
}

/// Where in a value the decoder is.
#[derive(Clone, Copy)]
struct Position {
    node: NodeId,
    steps: usize,
    keeps_runs: bool,
}

impl<'a> Decoder<'a> {
    /// It is `damaged` if a node is missing or malformed, and fails as reading a blob does.
    pub fn decode(&self, node: NodeId) -> Result<Value<'a>> {
        self.value(self.node(node)?, Position { node, steps: 0, keeps_runs: false })
    }

    /// Like [`decode`](Self::decode), but it leaves each run as a [`Value::Run`].
    pub fn decode_but_runs(&self, node: NodeId) -> Result<Value<'a>> {
        self.value(self.node(node)?, Position { node, steps: 0, keeps_runs: true })
    }

    /// `value` with each of its stored nodes decoded.
    pub fn expand(&self, mut value: Value<'a>) -> Result<Value<'a>> {
        value.visit_stored(&mut |inner| {
            if let Value::Stored(node) = inner {
                *inner = self.decode(*node)?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(value)
    }

    pub fn node(&self, id: NodeId) -> Result<Json<'a>> {
        self.nodes.get(id).ok_or_else(|| self.access.damaged(format!("lacks its value {id}")))
    }

    fn malformed(&self, at: Position) -> Error {
        self.access.damaged(format!("has a malformed value, number {}", at.node))
    }

    /// The node that a `ref` or a `run` names.
    fn follow(&self, id: Json<'_>, at: Position) -> Result<(Json<'a>, Position)> {
        let id = id.as_u64().filter(|&id| id < at.node && at.steps < MAX_STEPS);
        let node = id.ok_or_else(|| self.malformed(at))?;
        Ok((self.node(node)?, Position { node, steps: at.steps + 1, ..at }))
    }

    fn value(&self, json: Json<'a>, at: Position) -> Result<Value<'a>> {
        Ok(match json.text().as_bytes().first() {
            Some(b'n') => Value::Nil,
            Some(b't') => Value::Bool(true),
            Some(b'f') => Value::Bool(false),
            Some(b'"') => Value::Str(json.to_text()),
            Some(b'[') => Value::Array(self.items(json, at)?),
            Some(b'{') => self.tagged(json, at)?,
            _ => Value::Int(json.text().parse().map_err(|_| self.malformed(at))?),
        })
    }

    fn items(&self, array: Json<'a>, at: Position) -> Result<Vec<Value<'a>>> {
        let mut items = Vec::new();
        self.push_items(array, Position { steps: at.steps + 1, ..at }, &mut items)?;
        Ok(items)
    }

    fn push_items(&self, array: Json<'a>, at: Position, items: &mut Vec<Value<'a>>) -> Result<()> {
        if !array.is_array() {
            return Err(self.malformed(at));
        }
        for item in array.elements() {
            if item.text().starts_with(r#"{"run":"#)
                && let Some(run) = item.get("run")
            {
                let (run, at) = self.follow(run, at)?;
                if at.keeps_runs {
                    items.push(Value::Run(at.node));
                } else {
                    self.push_items(run, at, items)?;
                }
            } else {
                items.push(self.value(item, at)?);
            }
        }
        Ok(())
    }

    fn tagged(&self, json: Json<'a>, at: Position) -> Result<Value<'a>> {
        let malformed = || self.malformed(at);
        let (tag, inner) = json.members().next().ok_or_else(malformed)?;
        Ok(match &*tag {
            "ref" => match self.follow(inner, at)? {
                (node, at) if (self.keep)(node) => Value::Stored(at.node),
                (node, at) => self.value(node, at)?,
            },
            "map" => {
                let items = self.items(inner, at)?;
                if items.len() % 2 == 1 && !at.keeps_runs {
                    return Err(malformed());
                }
                Value::Map(items)
            }
            "ext" => {
                let code = inner.text().parse().map_err(|_| malformed())?;
                let of = json.get("of").map_or(Ok(Value::Nil), |of| self.value(of, at))?;
                Value::Ext(code, Box::new(of))
            }
            "padded" => Value::Str(format!("{:0>PADDED_DIGITS$}", inner.text()).into()),
            "utf8" => Value::Bytes(text_bytes(inner.to_text())),
            // A redaction may have left its mark in these two. What remains is still a value.
            "float" => inner.to_text().parse().map_or(Value::Str(inner.to_text()), Value::Float),
            "base64" => {
                let bytes = BASE64_STANDARD.decode(&*inner.to_text());
                Value::Bytes(bytes.map_or_else(|_| text_bytes(inner.to_text()), Cow::Owned))
            }
            "digest" | "file" => self.blob(json, at)?,
            _ => return Err(malformed()),
        })
    }

    fn blob(&self, json: Json<'a>, at: Position) -> Result<Value<'a>> {
        let [file, kind, sealed] = json.pick(["file", "kind", "sealed"]);
        let blob = file.and_then(BlobRef::from_json).ok_or_else(|| self.malformed(at))?;
        let mut bytes = self.access.read_blob(&blob.hash)?;
        if let Some(sealed) = sealed {
            bytes = self.access.cipher.unseal(&Serialized::new(sealed.to_text(), bytes))?;
        }
        match kind.map(Json::to_text).as_deref() {
            Some("str") => {
                Ok(Value::Str(String::from_utf8(bytes).map_err(|_| self.malformed(at))?.into()))
            }
            Some("bytes") => Ok(Value::Bytes(bytes.into())),
            _ => Err(self.malformed(at)),
        }
    }
}

fn text_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}
