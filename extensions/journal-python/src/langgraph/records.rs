//! A thread's records: reading them into an index, and making new ones.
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
use journal_core::json::validate;
use journal_core::{
    AgentEvent, Event, IntoEvent, Json, JsonBuf, Line, MAX_RECORD_DEPTH, now_micros,
};

use super::access::Access;
use super::conversation::Conversation;
use super::nodes::Nodes;
use super::value::NodeId;
use crate::error::Result;

const KEY: &str = "langgraph";
const TYPE_PREFIX: &str = "langgraph_";
/// Once a record has this many bytes of nodes, the rest go into another.
const MAX_NODE_BYTES: usize = 4 << 20;

/// A record's entry, which is JSON that only the saver reads.
pub struct Entry {
    /// `checkpoint`, `writes` or `transcript`.
    pub kind: String,
    pub namespace: String,
    pub key: String,
    pub json: String,
}

/// The entries of one kind, by namespace and key, each list in the order of its records.
pub type Entries = BTreeMap<String, BTreeMap<String, Vec<String>>>;

/// What a thread's records hold.
#[derive(Default)]
pub struct Contents {
    pub nodes: Nodes,
    pub conversation: Conversation,
    pub entries: BTreeMap<String, Entries>,
}

impl Contents {
    /// It is `damaged` for a record that is malformed, and fails as the cipher does.
    pub fn take_in(&mut self, record: &Line<impl AsRef<str>>, access: &Access) -> Result<()> {
        let malformed =
            || access.damaged(&format!("has a malformed record at {}", record.offset()));
        let ours = record.json().get(KEY);
        let event_type = record.event_type().unwrap_or_default();
        let Some(kind) = event_type.strip_prefix(TYPE_PREFIX) else {
            let node = ours.and_then(|ours| ours.get("text")?.as_u64());
            if let (Some(text), Some(node)) = (self.conversation.take_in(record, node), node) {
                self.nodes.insert(node, text);
            }
            return Ok(());
        };
        let mut ours = ours.ok_or_else(malformed)?;
        let plain;
        if ours.text().starts_with(r#"{"base64":"#)
            && let [Some(cipher), Some(sealed)] = ours.pick(["sealed", "base64"])
        {
            let sealed = BASE64_STANDARD.decode(&*sealed.to_text()).map_err(|_| malformed())?;
            plain = access.unseal(&cipher.to_text(), &sealed)?;
            let text = str::from_utf8(&plain).map_err(|_| malformed())?;
            ours = validate(text, MAX_RECORD_DEPTH).map_err(|_| malformed())?;
        }
        self.add(kind, ours).ok_or_else(malformed)
    }

    fn add(&mut self, kind: &str, ours: Json<'_>) -> Option<()> {
        let [entry, key, nodes, namespace] = ours.pick(["entry", "key", "nodes", "ns"]);
        for node in nodes?.elements() {
            let mut members = node.members();
            let ((_, json), (_, id)) = (members.next()?, members.next()?);
            self.nodes.insert(id.as_u64()?, json);
        }
        if kind != "nodes" {
            let by_key = child(child(&mut self.entries, kind), &namespace?.as_str()?);
            by_key.entry(key?.as_str()?.into_owned()).or_default().push(entry?.text().to_owned());
        }
        Some(())
    }
}

fn child<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    map.entry(key.to_owned()).or_default()
}

/// The events that store `entries`, the `nodes` that are new in them, and their `messages`.
pub fn events(
    messages: Vec<(AgentEvent, Option<NodeId>)>,
    mut nodes: BTreeMap<NodeId, String>,
    entries: Vec<Entry>,
    access: &Access,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for (mut event, node) in messages {
        if let Some(node) = node {
            nodes.remove(&node);
            event = event.key(KEY, JsonBuf::object([("text", node)]));
        }
        events.push(event.into_event().map_err(journal_fs::Error::from)?);
    }
    let mut listed = String::new();
    for (id, text) in nodes {
        if listed.len() >= MAX_NODE_BYTES {
            let ours = format!(r#"{{"nodes":[{}]}}"#, std::mem::take(&mut listed));
            events.push(event("nodes", ours, access)?);
        }
        let comma = if listed.is_empty() { "" } else { "," };
        listed.extend([comma, r#"{"is":"#, &text, r#","ref":"#, &id.to_string(), "}"]);
    }
    for Entry { kind, namespace, key, json } in entries {
        let (namespace, key) = (JsonBuf::from(namespace), JsonBuf::from(key));
        let nodes = std::mem::take(&mut listed);
        let ours = format!(r#"{{"entry":{json},"key":{key},"nodes":[{nodes}],"ns":{namespace}}}"#);
        events.push(event(&kind, ours, access)?);
    }
    Ok(events)
}

fn event(kind: &str, mut ours: String, access: &Access) -> Result<Event> {
    if access.seals {
        let (cipher, sealed) = access.seal(ours.as_bytes())?;
        let members = [("base64", BASE64_STANDARD.encode(sealed)), ("sealed", cipher)];
        ours = JsonBuf::object(members).into_text();
    }
    let now = now_micros();
    let text =
        format!(r#"{{"family":"meta","{KEY}":{ours},"ts":{now},"type":"{TYPE_PREFIX}{kind}"}}"#);
    Ok(Event::from_json(&text).map_err(journal_fs::Error::from)?)
}
