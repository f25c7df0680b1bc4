//! Writing a thread's messages as agent events, so that it reads as a conversation.
//!
//! Loading needs none of these events, except that a message's text is stored in its event and
//! nowhere else: the event says which node that text is.

use std::collections::{HashSet, VecDeque};

use journal_core::{AgentEvent, Body, Json, JsonBuf, Record};

use super::nodes::hash;
use super::value::Value;
use crate::langgraph::entries::NodeId;
use crate::langgraph::format::MIN_BLOB_BYTES;

/// How many messages are remembered, to know one that comes again in another form.
const REMEMBERED: usize = 64;
/// A text of this length is not written a second time just to be shown.
const MAX_REPEATED_BYTES: usize = 256;
const MAX_SHOWN_DEPTH: usize = 16;
const MAX_SHOWN_ITEMS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
    Reasoning,
    Tool,
    System,
}

impl Role {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "human" | "user" => Self::User,
            "ai" | "assistant" => Self::Assistant,
            "tool" | "function" => Self::Tool,
            "system" | "developer" => Self::System,
            _ => return None,
        })
    }
}

/// A value that is a message: the fields of one of LangChain's, a dict with a role and content, or
/// the pair of those two.
pub struct Message<'a> {
    role: Role,
    pub texts: Vec<(Role, &'a str)>,
    fields: &'a Value<'a>,
}

impl<'a> Message<'a> {
    pub fn of(value: &'a Value<'a>) -> Option<Self> {
        let (role, content) = match value.items() {
            [role, content @ Value::Str(_)] => (role.as_str()?, content),
            _ => (value.text_at("role").or(value.text_at("type"))?, value.get("content")?),
        };
        let role = Role::named(role)?;
        let text_of = |block: &'a Value<'a>| match block.as_str().or(block.text_at("text")) {
            Some(text) => Some((role, text)),
            None => {
                Some((Role::Reasoning, block.text_at("thinking").or(block.text_at("reasoning"))?))
            }
        };
        let blocks = std::iter::once(content).chain(content.items());
        let mut texts: Vec<_> = blocks.filter_map(text_of).collect();
        texts.retain(|(role, text)| !text.is_empty() || *role == Role::Tool);
        Some(Self { role, texts, fields: value })
    }

    /// Whether a value may be a message, however much of it is left [stored](Value::Stored).
    pub fn may_be(value: &Value<'_>) -> bool {
        match value.items() {
            [role, _] => role.as_str().and_then(Role::named).is_some(),
            _ => value.get("content").is_some(),
        }
    }

    fn calls(&self) -> &'a [Value<'a>] {
        self.fields.get("tool_calls").map_or(&[], Value::items)
    }

    /// What its forms have in common.
    fn likeness(&self) -> u64 {
        let texts = self.texts.iter().map(|(_, text)| *text);
        let calls = self.calls().iter().filter_map(|call| call.text_at("id"));
        let mut likeness = self.role as u64;
        for part in texts.chain(calls).chain(self.fields.text_at("tool_call_id")) {
            likeness = likeness.rotate_left(7) ^ hash(part);
        }
        likeness
    }
}

/// An event that shows a message, or a part of one.
pub struct MessageEvent {
    pub event: AgentEvent,
    /// The node whose text the event has. That text is stored nowhere else.
    pub text_node: Option<NodeId>,
}

#[derive(Default)]
pub struct Conversation {
    /// The events that are not written yet.
    pub events: Vec<MessageEvent>,
    /// Whether a turn is open after those events, and whether one is open without them.
    is_turn_open: bool,
    is_stored_turn_open: bool,
    /// The nodes whose text is in an event.
    shown: HashSet<NodeId>,
    /// The likeness of the last messages, and the hash of each one's id once it has one.
    recent: VecDeque<(u64, Option<u64>)>,
}

impl Conversation {
    /// Notes a stored event, which is said to have the text of `node`, and returns that text.
    pub fn observe<'a>(&mut self, record: &'a Record, node: Option<NodeId>) -> Option<Json<'a>> {
        self.shown.extend(node);
        let body = record.body();
        if matches!(body, Body::TurnStarted { .. }) || record.ends_turn() {
            self.is_stored_turn_open = !record.ends_turn();
            self.is_turn_open = self.is_stored_turn_open;
        }
        match body {
            Body::TurnStarted { prompt } => prompt,
            Body::Message { content } | Body::Reasoning { content } => content,
            Body::ToolResult { result, .. } => result,
            _ => None,
        }
    }

    /// Forgets the messages whose events were not stored. `last_node` is the highest that was.
    pub fn drop_staged(&mut self, last_node: NodeId) {
        self.events.clear();
        self.is_turn_open = self.is_stored_turn_open;
        self.shown.retain(|&node| node <= last_node);
        self.recent.clear();
    }

    /// Makes the events for a message. `nodes` has the node of each of its texts that has one.
    pub fn add(&mut self, message: &Message<'_>, nodes: &[Option<NodeId>]) {
        if self.is_known(message) {
            return;
        }
        if message.role == Role::User {
            self.end_turn();
        }
        for (&(role, text), &node) in message.texts.iter().zip(nodes) {
            let node = node.filter(|&node| text.len() < MIN_BLOB_BYTES && self.shown.insert(node));
            let text = if node.is_some() { text.into() } else { shortened(text) };
            let field = |name| message.fields.text_at(name);
            let event = match role {
                Role::User => {
                    self.is_turn_open = true;
                    AgentEvent::new("loop", "turn_started").with("prompt", text)
                }
                Role::Assistant => item("message").with("content", text),
                Role::System => item("message").with("content", text).with("role", "system"),
                Role::Reasoning => item("reasoning").with("content", text),
                Role::Tool => item("tool_result")
                    .with("result", text)
                    .with("name", field("name"))
                    .with("call_id", field("tool_call_id"))
                    .with("is_error", field("status") == Some("error")),
            };
            self.events.push(MessageEvent { event, text_node: node });
        }
        for call in message.calls() {
            // OpenAI's dicts have the name and the arguments one level down.
            let function = call.get("function").unwrap_or(call);
            let arguments = function.get("args").or(function.get("arguments"));
            let arguments = arguments.and_then(|it| JsonBuf::verbatim(outline(it, 0).text()).ok());
            let event = item("tool_use")
                .with("name", function.text_at("name"))
                .with("call_id", call.text_at("id"));
            self.events
                .push(MessageEvent { event: event.with("arguments", arguments), text_node: None });
        }
        if message.role == Role::Assistant && message.calls().is_empty() {
            self.end_turn();
        }
    }

    /// Whether the message has just been seen in another form. It is noted if it has not. An input
    /// is often stored as it was given, and then again as an object with an id.
    fn is_known(&mut self, message: &Message<'_>) -> bool {
        let (likeness, id) = (message.likeness(), message.fields.text_at("id").map(hash));
        let is_same = |(other, other_id): &&mut (u64, Option<u64>)| {
            *other == likeness && (other_id.is_none() || *other_id == id)
        };
        if let Some((_, known_id)) = self.recent.iter_mut().find(is_same) {
            *known_id = id;
            return true;
        }
        self.recent.truncate(REMEMBERED);
        self.recent.push_front((likeness, id));
        false
    }

    fn end_turn(&mut self) {
        if std::mem::take(&mut self.is_turn_open) {
            self.events.push(MessageEvent {
                event: AgentEvent::new("loop", "turn_completed"),
                text_node: None,
            });
        }
    }
}

fn item(item_type: &str) -> AgentEvent {
    AgentEvent::new("loop", "item_completed").with("item_type", item_type)
}

/// What is shown for a text that is stored elsewhere. It is never a part of the text, since a
/// redaction would miss a secret that was cut in two.
fn shortened(text: &str) -> JsonBuf {
    match text.len() {
        ..MAX_REPEATED_BYTES => text.into(),
        len => format!("({len} bytes of text, stored elsewhere in this session)").into(),
    }
}

/// A call's arguments as plain JSON, less whatever is long.
fn outline(value: &Value<'_>, depth: usize) -> JsonBuf {
    let inner = |value| outline(value, depth + 1);
    match value {
        Value::Nil => None::<bool>.into(),
        Value::Bool(value) => (*value).into(),
        Value::Int(int) => serde_json::json!(int).into(),
        Value::Float(float) => serde_json::json!(float).into(),
        Value::Str(text) => shortened(text),
        Value::Array(items) if depth < MAX_SHOWN_DEPTH && items.len() <= MAX_SHOWN_ITEMS => {
            items.iter().map(inner).collect()
        }
        Value::Map(items) if depth < MAX_SHOWN_DEPTH && items.len() <= 2 * MAX_SHOWN_ITEMS => {
            let key = |key| inner(key).as_json().to_text().into_owned();
            JsonBuf::object(items.chunks_exact(2).map(|pair| (key(&pair[0]), inner(&pair[1]))))
        }
        _ => "…".into(),
    }
}
