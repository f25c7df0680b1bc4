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
/// A whole value is cut at this depth, so that it can still be part of a record.
const MAX_WHOLE_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
    Reasoning,
    Tool,
    System,
}

impl Role {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "human" | "user" => Self::User,
            "ai" | "assistant" | "AIMessageChunk" => Self::Assistant,
            "tool" | "function" => Self::Tool,
            "system" | "developer" => Self::System,
            _ => return None,
        })
    }
}

/// A value that is a message: the fields of one of LangChain's, a dict with a role and content, or
/// the pair of those two.
pub struct Message<'a> {
    pub role: Role,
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

    /// The middleware that made it, by LangChain's `lc_source`.
    pub fn source(&self) -> Option<&'a str> {
        self.fields.get("additional_kwargs")?.text_at("lc_source").filter(|it| !it.is_empty())
    }

    pub fn calls(&self) -> impl Iterator<Item = ToolCall<'a>> + use<'a> {
        self.fields.get("tool_calls").into_iter().flat_map(Value::items).map(|call| {
            // OpenAI's dicts have the name and the arguments one level down.
            let function = call.get("function").unwrap_or(call);
            let arguments = function.get("args").or(function.get("arguments"));
            ToolCall { id: call.text_at("id"), name: function.text_at("name"), arguments }
        })
    }

    /// What its forms have in common.
    pub fn likeness(&self) -> u64 {
        let texts = self.texts.iter().map(|(_, text)| *text);
        let calls = self.calls().filter_map(|call| call.id);
        let mut likeness = self.role as u64;
        for part in texts.chain(calls).chain(self.fields.text_at("tool_call_id")) {
            likeness = likeness.rotate_left(7) ^ hash(part);
        }
        likeness
    }
}

/// One of a message's tool calls.
pub struct ToolCall<'a> {
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
    pub arguments: Option<&'a Value<'a>>,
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
        // Middleware gives its own messages, such as a summary, the user's role.
        let is_prompt = message.role == Role::User && message.source().is_none();
        if is_prompt {
            self.end_turn();
        }
        for (&(role, text), &node) in message.texts.iter().zip(nodes) {
            let node = node.filter(|&node| text.len() < MIN_BLOB_BYTES && self.shown.insert(node));
            let text = if node.is_some() { text.into() } else { shortened(text) };
            let field = |name| message.fields.text_at(name);
            let event = match role {
                Role::User if is_prompt => {
                    self.is_turn_open = true;
                    AgentEvent::new("loop", "turn_started").with("prompt", text)
                }
                Role::Assistant => item("message").with("content", text),
                Role::User | Role::System => {
                    item("message").with("content", text).with("role", "system")
                }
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
            let arguments = call.arguments.map(|it| plain_json(it, Detail::Outline));
            let arguments = arguments.and_then(|it| JsonBuf::verbatim(it.text()).ok());
            let event = item("tool_use").with("name", call.name).with("call_id", call.id);
            self.events
                .push(MessageEvent { event: event.with("arguments", arguments), text_node: None });
        }
        if message.role == Role::Assistant && message.calls().next().is_none() {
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

/// How much of a value [`plain_json`] gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// It leaves out whatever is long, and objects.
    Outline,
    /// It gives an object as its fields.
    Whole,
}

/// A value as plain JSON, for a person to read. What JSON can't show is `…`.
pub fn plain_json(value: &Value<'_>, detail: Detail) -> JsonBuf {
    let depth = if detail == Detail::Outline { MAX_SHOWN_DEPTH } else { MAX_WHOLE_DEPTH };
    plain_json_to(depth, value, detail)
}

fn plain_json_to(depth: usize, value: &Value<'_>, detail: Detail) -> JsonBuf {
    let is_whole = detail == Detail::Whole;
    let inner = |value| plain_json_to(depth - 1, value, detail);
    let fits = |entries: usize| depth > 0 && (is_whole || entries <= MAX_SHOWN_ITEMS);
    match value {
        Value::Nil => None::<bool>.into(),
        Value::Bool(value) => (*value).into(),
        Value::Int(int) => serde_json::json!(int).into(),
        Value::Float(float) => serde_json::json!(float).into(),
        Value::Str(text) if is_whole => (&**text).into(),
        Value::Str(text) => shortened(text),
        Value::Array(items) if fits(items.len()) => items.iter().map(inner).collect(),
        Value::Map(items) if fits(items.len() / 2) => {
            let key = |key| inner(key).as_json().to_text().into_owned();
            JsonBuf::object(value.entries().map(|(name, value)| (key(name), inner(value))))
        }
        _ => value.object_fields().filter(|_| is_whole && depth > 0).map_or("…".into(), inner),
    }
}
