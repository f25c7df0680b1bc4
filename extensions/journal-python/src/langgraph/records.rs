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
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use journal_core::json::validate;
use journal_core::{AgentEvent, Event, IntoEvent, JsonBuf, MAX_RECORD_DEPTH, Record};
use memchr::memmem::Finder;

use super::access::Access;
use super::conversation::Conversation;
use super::losses::{self, Loss};
use super::nodes::{Nodes, Span, Text};
use super::value::NodeId;
use crate::error::Result;

const KEY: &str = "langgraph";
const TYPE_PREFIX: &str = "langgraph_";
/// The kind of a record that has no entry.
const NODES: &str = "nodes";
/// Once a record has this many bytes of nodes, the rest go into another.
const MAX_NODE_BYTES: usize = 4 << 20;
/// For a node's span and hash, and for the fingerprint or the transcript's entry that Python may keep of it.
const BYTES_PER_NODE: usize = 160;
/// For an entry's key and list, and for what a record takes beside its line.
const BYTES_PER_ENTRY: usize = 600;

/// A record's entry, which is JSON that only the saver reads.
pub struct Entry {
    /// `checkpoint`, `writes` or `transcript`.
    pub kind: String,
    pub namespace: String,
    pub key: String,
    pub json: String,
    /// The events of the messages that are new in it, each with the node whose text it has.
    pub messages: Vec<(AgentEvent, Option<NodeId>)>,
    /// Its time and that of its messages, in microseconds since the Unix epoch.
    pub time: i64,
}

/// The offset and the time of a record.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub offset: u64,
    pub time: Option<i64>,
}

/// The entries of one kind, by namespace and key, each list in the order of its records.
pub type Entries = BTreeMap<String, BTreeMap<String, Vec<(Span, Stamp)>>>;

/// What a thread's records hold.
#[derive(Default)]
pub struct Contents {
    pub nodes: Nodes,
    pub conversation: Conversation,
    pub entries: BTreeMap<String, Entries>,
    pub losses: Vec<Loss>,
    /// The time of the last record that has one.
    pub last_activity: Option<i64>,
    /// The bytes of the records.
    pub record_bytes: usize,
    entry_count: usize,
}

impl Contents {
    /// About how much memory the indexes take, here and in Python.
    pub fn index_bytes(&self) -> usize {
        BYTES_PER_NODE * self.nodes.count() + BYTES_PER_ENTRY * self.entry_count
    }

    /// It is `damaged` for a record that is malformed, and fails as the cipher does.
    pub fn take_in(&mut self, records: Vec<Record>, access: &Access) -> Result<()> {
        self.losses.extend(losses::find(&records));
        for record in records {
            let offset = record.offset().get();
            if !self.losses.iter().any(|loss| loss.offsets.contains(&offset)) {
                self.take_in_one(record, access)?;
            }
        }
        Ok(())
    }

    fn take_in_one(&mut self, record: Record, access: &Access) -> Result<()> {
        let offset = record.offset();
        let stamp = Stamp { offset: offset.get(), time: record.ts() };
        self.last_activity = stamp.time.or(self.last_activity);
        self.record_bytes += record.line().len();
        let malformed = || access.damaged(&format!("has a malformed record at offset {offset}"));
        let event_type = record.event_type().unwrap_or_default();
        let Some(kind) = event_type.strip_prefix(TYPE_PREFIX).map(str::to_owned) else {
            return self.add_event(Text::Record(record)).ok_or_else(malformed);
        };
        let ours = KEYS.ours.split(record.line()).ok_or_else(malformed)?.1;
        if !ours.starts_with(r#"{"base64":"#) {
            return self.add(&kind, stamp, Text::Record(record)).ok_or_else(malformed);
        }
        let parts = record.json().get(KEY).map(|ours| ours.pick(["sealed", "base64"]));
        let Some([Some(cipher), Some(sealed)]) = parts else { return Err(malformed()) };
        let sealed = BASE64_STANDARD.decode(&*sealed.to_text()).map_err(|_| malformed())?;
        let plain = access.unseal(&cipher.to_text(), &sealed)?;
        let plain = str::from_utf8(&plain).ok().and_then(|it| validate(it, MAX_RECORD_DEPTH).ok());
        plain
            .and_then(|plain| self.add(&kind, stamp, Text::Decrypted(plain.into())))
            .ok_or_else(malformed)
    }

    /// Takes in any other record, such as a message's event.
    fn add_event(&mut self, whole: Text) -> Option<()> {
        let Text::Record(record) = &whole else { return None };
        let node = record.json().get(KEY).and_then(|ours| ours.get("text")?.as_u64());
        if let (Some(text), Some(node)) = (self.conversation.take_in(record, node), node) {
            self.nodes.insert(node, self.nodes.span_of(text.text(), &whole)?)?;
            self.nodes.keep(whole);
        }
        Some(())
    }

    fn add(&mut self, kind: &str, stamp: Stamp, whole: Text) -> Option<()> {
        let (Self { nodes, entries, entry_count, .. }, keys) = (self, &*KEYS);
        let (head, rest) = keys.nodes.split(whole.json().text())?;
        let (listed, tail) = keys.namespace.split(rest)?;
        let mut rest = keys.node.split(listed).map(|(_, rest)| rest);
        while let Some(unread) = rest {
            let next = keys.node.split(unread);
            let node = next.map_or(unread, |(node, _)| node).trim_end_matches(',');
            let (json, id) = node.strip_suffix('}')?.rsplit_once(',')?;
            nodes.insert(
                id.strip_prefix(r#""ref":"#)?.parse().ok()?,
                nodes.span_of(json, &whole)?,
            )?;
            rest = next.map(|(_, rest)| rest);
        }
        if kind != NODES {
            let (entry, key) = keys.key.split(keys.entry.split(head)?.1)?;
            let by_key = child(child(entries, kind), &leading_string(tail)?);
            let span = nodes.span_of(entry, &whole)?;
            by_key.entry(leading_string(key)?).or_default().push((span, stamp));
            *entry_count += 1;
        }
        nodes.keep(whole);
        Some(())
    }
}

/// Finds our keys in a record by searching its text, which is several times as fast as parsing it.
///
/// That is sound because a record has no whitespace and sorted keys, a quote inside a string is
/// escaped, and a caller's dict is stored as an array.
struct Keys {
    ours: Key,
    entry: Key,
    key: Key,
    nodes: Key,
    node: Key,
    namespace: Key,
}

/// They must not lie inside a Python object, which is aligned to 16 bytes where a finder needs 32.
static KEYS: LazyLock<Keys> = LazyLock::new(Keys::default);

struct Key(Finder<'static>);

impl Default for Keys {
    fn default() -> Self {
        let key = |text| Key(Finder::new(text));
        Self {
            ours: key(r#""langgraph":"#),
            entry: key(r#"{"entry":"#),
            key: key(r#","key":"#),
            nodes: key(r#""nodes":["#),
            node: key(r#"{"is":"#),
            namespace: key(r#"],"ns":"#),
        }
    }
}

impl Key {
    /// What comes before the key in `text`, and what after.
    fn split<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let at = self.0.find(text.as_bytes())?;
        Some((&text[..at], &text[at + self.0.needle().len()..]))
    }
}

/// The JSON string that `text` starts with.
fn leading_string(text: &str) -> Option<String> {
    serde_json::Deserializer::from_str(text).into_iter().next()?.ok()
}

fn child<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    map.entry(key.to_owned()).or_default()
}

/// The events that store `entries`, their messages, and the `nodes` that are new in them.
pub fn events(
    mut nodes: BTreeMap<NodeId, String>,
    mut entries: Vec<Entry>,
    access: &Access,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for entry in &mut entries {
        for (mut event, node) in entry.messages.drain(..) {
            if let Some(node) = node {
                nodes.remove(&node);
                event = event.key(KEY, JsonBuf::object([("text", node)]));
            }
            events.push(event.at(entry.time).into_event().map_err(journal_fs::Error::from)?);
        }
    }
    for Entry { kind, namespace, key, json, time, .. } in entries {
        // The first entry takes all the nodes.
        let mut listed = String::new();
        for (id, text) in std::mem::take(&mut nodes) {
            if listed.len() >= MAX_NODE_BYTES {
                events.push(nodes_event(&std::mem::take(&mut listed), time, access)?);
            }
            let comma = if listed.is_empty() { "" } else { "," };
            listed.extend([comma, r#"{"is":"#, &text, r#","ref":"#, &id.to_string(), "}"]);
        }
        let (namespace, key) = (JsonBuf::from(namespace), JsonBuf::from(key));
        let ours = format!(r#"{{"entry":{json},"key":{key},"nodes":[{listed}],"ns":{namespace}}}"#);
        events.push(event(&kind, ours, time, access)?);
    }
    Ok(events)
}

/// An event that has only the `listed` nodes, which may be none.
pub fn nodes_event(listed: &str, time: i64, access: &Access) -> Result<Event> {
    event(NODES, format!(r#"{{"nodes":[{listed}],"ns":""}}"#), time, access)
}

fn event(kind: &str, mut ours: String, time: i64, access: &Access) -> Result<Event> {
    if access.seals {
        let (cipher, sealed) = access.seal(ours.as_bytes())?;
        let members = [("base64", BASE64_STANDARD.encode(sealed)), ("sealed", cipher)];
        ours = JsonBuf::object(members).into_text();
    }
    let text =
        format!(r#"{{"family":"meta","{KEY}":{ours},"ts":{time},"type":"{TYPE_PREFIX}{kind}"}}"#);
    Ok(Event::from_json(&text).map_err(journal_fs::Error::from)?)
}
