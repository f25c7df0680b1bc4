//! Finding the messages in a value, wherever they lie in it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use journal_core::{Json, JsonBuf, Offset, Tokens};

use super::steps::Steps;
use crate::langgraph::entries::NodeId;
use crate::langgraph::values::{Detail, Message, Role, Value, plain_json};

/// How deep in a value a message is looked for, counting each array, object and reference.
const MAX_DEPTH: usize = 256;

/// A message in one of the forms in which it is stored.
pub struct StoredMessage {
    /// The record that has its text, or else its other fields.
    pub offset: Offset,
    pub role: Role,
    pub id: Option<String>,
    /// What its forms have in common.
    pub likeness: u64,
    pub texts: Vec<(Role, String)>,
    pub calls: Vec<RequestedCall>,
    /// The name of the tool or of the speaker.
    pub name: Option<String>,
    /// The id of the call that it answers.
    pub answers: Option<String>,
    pub is_error: bool,
    /// The middleware that made it, by LangChain's `lc_source`.
    pub source: Option<String>,
    pub usage: Option<Tokens>,
    pub model: Option<String>,
}

/// A tool call as a message has it.
pub struct RequestedCall {
    pub id: Option<String>,
    pub name: Option<String>,
    pub arguments: Option<JsonBuf>,
}

impl StoredMessage {
    fn of(value: &Value<'_>, offset: Offset) -> Option<Self> {
        let message = Message::of(value)?;
        let owned = |text: Option<&str>| text.filter(|it| !it.is_empty()).map(str::to_owned);
        let calls = message.calls().map(|call| RequestedCall {
            id: call.id.map(str::to_owned),
            name: owned(call.name),
            arguments: call.arguments.map(|it| plain_json(it, Detail::Whole)),
        });
        let mut models = ["model_name", "model", "model_id"].into_iter();
        Some(Self {
            offset,
            role: message.role,
            id: owned(value.text_at("id")),
            likeness: message.likeness(),
            texts: message.texts.iter().map(|&(role, text)| (role, text.to_owned())).collect(),
            calls: calls.collect(),
            name: owned(value.text_at("name")),
            answers: value.text_at("tool_call_id").map(str::to_owned),
            is_error: value.text_at("status") == Some("error"),
            source: message.source().map(str::to_owned),
            usage: value.get("usage_metadata").map(tokens_in).filter(|it| it.total() > 0),
            model: models.find_map(|key| owned(value.get("response_metadata")?.text_at(key))),
        })
    }

    /// Whether it is the summary that LangChain's middleware puts in place of earlier messages.
    pub fn is_summary(&self) -> bool {
        self.source.as_deref() == Some("summarization")
    }

    /// All of its texts as one.
    pub fn text(&self) -> JsonBuf {
        Vec::from_iter(self.texts.iter().map(|(_, text)| text.as_str())).join("\n").into()
    }
}

/// Reads LangChain's `usage_metadata`, whose input count includes what the cache gave and took.
fn tokens_in(usage: &Value<'_>) -> Tokens {
    let count = |value: Option<&Value<'_>>| match value {
        Some(Value::Int(count)) => u64::try_from(*count).unwrap_or(0),
        Some(Value::Float(count)) => *count as u64,
        _ => 0,
    };
    let details = |is_wanted: fn(&str) -> bool| {
        let details = usage.get("input_token_details").into_iter().flat_map(Value::entries);
        let wanted = details.filter(|(key, _)| key.as_str().is_some_and(is_wanted));
        wanted.map(|(_, value)| count(Some(value))).fold(0, u64::saturating_add)
    };
    // A key may start with a tier of service, as `priority_cache_read` does. Writes may be listed by how
    // long they last, beside their sum or in its place.
    let read = details(|key| key.ends_with("cache_read"));
    let written = details(|key| key.ends_with("cache_creation"))
        .max(details(|key| key.starts_with("ephemeral_")));
    let input = count(usage.get("input_tokens")).saturating_sub(read).saturating_sub(written);
    Tokens::from([input, count(usage.get("output_tokens")), read, written])
}

/// Finds messages, and decodes each only once. Every message is a node of its own.
pub struct Messages<'a> {
    steps: &'a Steps<'a>,
    decoded: HashMap<NodeId, Option<Rc<StoredMessage>>>,
    /// The nodes that have no message at any depth.
    barren: HashSet<NodeId>,
}

/// One search of a value.
struct Search<'v> {
    /// The nodes to pass over. Each node that the search reaches is added.
    visited: Option<&'v mut HashSet<NodeId>>,
    found: Vec<Rc<StoredMessage>>,
}

impl<'a> Messages<'a> {
    pub fn new(steps: &'a Steps<'a>) -> Self {
        Self { steps, decoded: HashMap::new(), barren: HashSet::new() }
    }

    /// The messages in a value, in order, but for those in `visited` nodes. A long list shares nearly all its
    /// nodes with its earlier versions, so with `visited` the search costs only what has changed.
    pub fn find(
        &mut self,
        node: NodeId,
        visited: Option<&mut HashSet<NodeId>>,
    ) -> Vec<Rc<StoredMessage>> {
        let mut search = Search { visited, found: Vec::new() };
        self.search_node(node, 0, &mut search);
        search.found
    }

    /// The message that a node is.
    pub fn at(&mut self, node: NodeId) -> Option<Rc<StoredMessage>> {
        let steps = self.steps;
        let content = content_of(steps.node(node)?)?;
        let decode = || {
            let text_node = content.get("ref").and_then(Json::as_u64);
            let place = steps.places.get(&text_node.unwrap_or(node))?;
            StoredMessage::of(&steps.value(node)?, place.offset).map(Rc::new)
        };
        self.decoded.entry(node).or_insert_with(decode).clone()
    }

    fn search_node(&mut self, node: NodeId, depth: usize, search: &mut Search<'_>) {
        if self.barren.contains(&node) || search.visited.as_mut().is_some_and(|it| !it.insert(node))
        {
            return;
        }
        let found_before = search.found.len();
        if let Some(message) = self.at(node) {
            search.found.push(message);
        } else if let Some(json) = self.steps.node(node) {
            self.search_json(json, node, depth, search);
        }
        if search.visited.is_none() && search.found.len() == found_before {
            self.barren.insert(node);
        }
    }

    fn search_json(&mut self, json: Json<'_>, node: NodeId, depth: usize, search: &mut Search<'_>) {
        if depth > MAX_DEPTH {
            return;
        }
        for element in json.elements() {
            self.search_json(element, node, depth + 1, search);
        }
        for (key, inner) in json.members() {
            match (&*key, inner.as_u64()) {
                ("ref" | "run", Some(id)) if id < node => self.search_node(id, depth + 1, search),
                ("map" | "of", _) => self.search_json(inner, node, depth + 1, search),
                _ => {}
            }
        }
    }
}

/// The content of a node that may be a message: a dict with that key, or the pair of a role and content.
fn content_of(node: Json<'_>) -> Option<Json<'_>> {
    if node.is_array() {
        let mut items = node.elements();
        return Role::named(&items.next()?.as_str()?).and(items.next());
    }
    let mut items = node.get("map")?.elements();
    std::iter::from_fn(|| items.next().zip(items.next()))
        .find_map(|(key, value)| (key.text() == r#""content""#).then_some(value))
}
