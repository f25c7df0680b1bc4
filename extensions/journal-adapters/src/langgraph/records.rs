//! A thread's entries and nodes as records, and back.
//!
//! All that is LangGraph's is under a record's key `langgraph`:
//!
//! | Key | Value |
//! |---|---|
//! | `ns`, `key`, `entry` | A checkpoint, a task's writes or a part of a transcript, by the record's type. `key` is the checkpoint's id, or the transcript's |
//! | `nodes` | The nodes that are new, each as `{"is":…,"ref":N}` |
//! | `text` | In a message's event: the number of the node that its text is |
//! | `sealed`, `base64` | In place of all those: their object, encrypted |

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use journal_core::{Event, IntoEvent, JsonBuf, Record};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::entries::{Entry, NodeId};
use super::format::{CHECKPOINT, KEY, NODES, TRANSCRIPT, WRITES};
use super::values::{Access, MessageEvent, Serialized};
use crate::error::{Error, Result};

/// Once a record has this many bytes of nodes, the rest go into another.
const MAX_NODE_BYTES: usize = 4 << 20;

/// An entry, with the namespace and the id that it belongs to.
pub struct KeyedEntry {
    pub namespace: String,
    pub id: String,
    pub entry: Entry,
}

/// What a record of one of our own types holds.
pub struct Contents {
    pub entry: Option<KeyedEntry>,
    pub nodes: Vec<NewNode>,
}

#[derive(Deserialize)]
pub struct NewNode {
    #[serde(rename = "ref")]
    pub id: NodeId,
    #[serde(rename = "is")]
    pub json: JsonBuf,
}

#[derive(Deserialize)]
struct Envelope<E> {
    langgraph: Stored<E>,
}

#[derive(Deserialize)]
struct Stored<E> {
    ns: Option<String>,
    key: Option<String>,
    entry: Option<E>,
    nodes: Option<Vec<NewNode>>,
    sealed: Option<String>,
    base64: Option<String>,
}

/// Reads a record of one of our own types. It is `None` for any other, such as a message's event.
pub fn read(record: &Record, access: Access<'_>) -> Result<Option<Contents>> {
    Ok(Some(match record.event_type().as_deref() {
        Some(CHECKPOINT) => read_as(record, access, Some(Entry::Checkpoint))?,
        Some(WRITES) => read_as(record, access, Some(Entry::Writes))?,
        Some(TRANSCRIPT) => read_as(record, access, Some(Entry::Transcript))?,
        Some(NODES) => read_as(record, access, None::<fn(IgnoredAny) -> Entry>)?,
        _ => return Ok(None),
    }))
}

/// `to_entry` is given for the types of record that must have an entry.
fn read_as<E: DeserializeOwned>(
    record: &Record,
    access: Access<'_>,
    to_entry: Option<impl Fn(E) -> Entry>,
) -> Result<Contents> {
    let malformed =
        || access.damaged(format!("has a malformed record at offset {}", record.offset()));
    let mut stored = record.json().parse::<Envelope<E>>().map_err(|_| malformed())?.langgraph;
    if let (Some(kind), Some(text)) = (&stored.sealed, &stored.base64) {
        let data = BASE64_STANDARD.decode(text).map_err(|_| malformed())?;
        let plain = access.cipher.unseal(&Serialized::new(kind, data))?;
        stored = serde_json::from_slice(&plain).map_err(|_| malformed())?;
    }
    let entry = match (to_entry, stored.ns, stored.key, stored.entry) {
        (None, ..) => None,
        (Some(to_entry), Some(namespace), Some(id), Some(entry)) => {
            Some(KeyedEntry { namespace, id, entry: to_entry(entry) })
        }
        _ => return Err(malformed()),
    };
    Ok(Contents { entry, nodes: stored.nodes.ok_or_else(malformed)? })
}

/// Whether a record is encrypted.
pub fn is_sealed(record: &Record) -> bool {
    record.json().get(KEY).is_some_and(|ours| ours.get("sealed").is_some())
}

/// The node whose text a message's event has.
pub fn text_node(record: &Record) -> Option<NodeId> {
    record.json().get(KEY)?.get("text")?.as_u64()
}

/// An entry that is about to be written.
pub struct StagedEntry {
    pub keyed: KeyedEntry,
    /// The events of the messages that are new in it.
    pub messages: Vec<MessageEvent>,
    /// Its time and that of its messages, in microseconds since the Unix epoch.
    pub time: i64,
}

/// The events that store `entries`, their messages, and the `nodes` that are new in them.
pub fn events(
    mut nodes: BTreeMap<NodeId, String>,
    mut entries: Vec<StagedEntry>,
    access: Access<'_>,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for entry in &mut entries {
        for MessageEvent { mut event, text_node } in entry.messages.drain(..) {
            if let Some(node) = text_node {
                nodes.remove(&node);
                event = event.key(KEY, JsonBuf::object([("text", node)]));
            }
            events.push(event.at(entry.time).into_event()?);
        }
    }
    for StagedEntry { keyed: KeyedEntry { namespace, id, entry }, time, .. } in entries {
        // The first entry takes all the nodes.
        let mut listed = String::new();
        for (id, text) in std::mem::take(&mut nodes) {
            if listed.len() >= MAX_NODE_BYTES {
                events.push(nodes_event(&std::mem::take(&mut listed), time, access)?);
            }
            let comma = if listed.is_empty() { "" } else { "," };
            listed.extend([comma, r#"{"is":"#, &text, r#","ref":"#, &id.to_string(), "}"]);
        }
        let event_type = match entry {
            Entry::Checkpoint(_) => CHECKPOINT,
            Entry::Writes(_) => WRITES,
            Entry::Transcript(_) => TRANSCRIPT,
        };
        let entry = serde_json::to_string(&entry)
            .map_err(|_| Error::InvalidValue("an entry must be JSON"))?;
        let (namespace, id) = (JsonBuf::from(namespace), JsonBuf::from(id));
        let ours = format!(r#"{{"entry":{entry},"key":{id},"nodes":[{listed}],"ns":{namespace}}}"#);
        events.push(event(event_type, ours, time, access)?);
    }
    Ok(events)
}

/// An event that has only the `listed` nodes, which may be none.
pub fn nodes_event(listed: &str, time: i64, access: Access<'_>) -> Result<Event> {
    event(NODES, format!(r#"{{"nodes":[{listed}],"ns":""}}"#), time, access)
}

fn event(event_type: &str, mut ours: String, time: i64, access: Access<'_>) -> Result<Event> {
    if access.cipher.seals() {
        let Serialized { kind, data } = access.cipher.seal(ours.as_bytes())?;
        ours = JsonBuf::object([
            ("base64", BASE64_STANDARD.encode(data)),
            ("sealed", kind.into_owned()),
        ])
        .into_text();
    }
    Ok(Event::from_json(&format!(
        r#"{{"family":"meta","{KEY}":{ours},"ts":{time},"type":"{event_type}"}}"#
    ))?)
}
