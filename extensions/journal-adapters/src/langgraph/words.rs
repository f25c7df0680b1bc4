//! The words and numbers that a thread needs in order to load, which a redaction leaves alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use journal_core::words::{Lists, Role, SectionText, is_base64, may_be_ciphertext};
use journal_core::{Json, JsonBuf, Line};

use super::format::{KEY, KEYS, NUMBER_KEYS, TRANSCRIPT, TYPES};

/// The fields of a checkpoint and of a message, and the names of the classes that they are loaded by.
const WORDS: &str = "AIMessage HumanMessage Interrupt RemoveMessage Send SystemMessage \
    ToolMessage __error__ __input__ __interrupt__ __pregel_tasks __resume__ __start__ \
    additional_kwargs ai args artifact bytes channel_values channel_versions content \
    counters_since_delta_snapshot fork human id input invalid_tool_calls langchain_core.messages.ai \
    langchain_core.messages.human langchain_core.messages.modifier langchain_core.messages.system \
    langchain_core.messages.tool langgraph.types loop messages model_validate_json msgpack name null \
    parents response_metadata run_id source status step str success system tool tool_call \
    tool_call_id tool_calls ts type updated_channels usage_metadata v versions_seen";

/// The parts of names that are LangGraph's own.
const NAME_PARTS: &str = "branch join to ~__pregel_pull ~__pregel_push";

/// What LangGraph joins ids and names with, in namespaces, channels and the paths of tasks.
const SEPARATORS: [char; 5] = [':', '|', '+', ',', ' '];

/// The keys under which a message has what a model API has encrypted or signed.
const CIPHERTEXT_KEYS: &str = "encrypted_content signature thinkingSignature";

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub(crate) fn lists() -> Lists {
    let mut lists = vec![(Role::EnvelopeKey, KEY), (Role::SectionKey, KEY)];
    lists.extend(TYPES.map(|name| (Role::Name, name)));
    lists
}

/// Whether a thread would no longer load, or would go on differently, if `text` were changed.
pub(crate) fn is_needed(text: &SectionText<'_>, links: &Links) -> bool {
    let ([KEY, .., key], decoded) = (text.keys, &*text.json.to_text()) else { return false };
    if text.is_key {
        return KEYS.contains(key);
    }
    // An entry says which values a checkpoint or a task has, by their numbers and steps.
    let is_in_entry = text.keys.iter().any(|key| matches!(*key, "entry" | "key"));
    let is_ours = match *key {
        _ if is_in_entry => decoded.parse::<i32>().is_ok(),
        // A pattern matches in the base64 of bytes only by chance.
        "base64" if text.json.as_str().is_some() && is_base64(decoded) => true,
        _ if NUMBER_KEYS.contains(key) && text.json.as_u64().is_some() => true,
        _ => has(WORDS, decoded) || is_version(decoded),
    };
    is_ours || links.has(decoded)
}

/// Whether `text` is a channel's version as the stock savers spell it: 32 digits and a random part.
fn is_version(text: &str) -> bool {
    let is_random = |byte: u8| byte.is_ascii_hexdigit() || b".-".contains(&byte);
    text.starts_with("0000000000000000000000") && text.len() <= 65 && text.bytes().all(is_random)
}

/// If `text` is the digits of one of Python's `UUID`s, the digits of another. A `UUID` with a mark in
/// its digits would load as `None`.
pub(crate) fn other_uuid(
    text: &SectionText<'_>,
    number: &mut dyn FnMut() -> u64,
) -> Option<JsonBuf> {
    let [KEY, .., "of"] = text.keys else { return None };
    let mut parts = text.object.get("of")?.elements();
    let is_uuid = parts.next()?.as_str()? == "uuid" && parts.next()?.as_str()? == "UUID";
    (is_uuid && parts.next()? == text.json).then(|| JsonBuf::object([("padded", number())]))
}

/// The texts in a thread that no alias could stand for.
///
/// LangGraph works out the id of a task from that of its checkpoint and the name of its node, and the
/// id of an interrupt from that of its task. A graph's code has the names of its nodes, channels and
/// classes. If one of those changed, a finished task would run again, or a pending one never.
#[derive(Default)]
pub(crate) struct Links {
    ids: HashSet<String>,
    /// The parts of names, which the user chose.
    names: BTreeSet<String>,
}

impl Links {
    /// Whether `text` is made only of such ids and names.
    fn has(&self, text: &str) -> bool {
        parts(text).all(|part| self.ids.contains(part) || self.names.contains(part))
    }

    /// The names in the graph's code that are not LangGraph's own.
    pub fn user_names(&self) -> Vec<&str> {
        let names = self.names.iter().map(String::as_str);
        names.filter(|name| !has(WORDS, name) && !has(NAME_PARTS, name)).collect()
    }

    pub fn learn_from(&mut self, record: &Line<&str>) {
        let Some(kind) = record.event_type().filter(|it| it.starts_with(KEY)) else { return };
        let Some(ours) = record.json().get(KEY) else { return };
        let [namespace, key, entry, nodes] = ours.pick(["ns", "key", "entry", "nodes"]);
        // A transcript's entries have the ids of messages, which are the user's.
        let entry = if kind == TRANSCRIPT { entry.and_then(|it| it.get("fork")) } else { entry };
        [namespace, key, entry].into_iter().flatten().for_each(|it| self.add_texts(it));

        let nodes = nodes.into_iter().flat_map(Json::elements);
        let nodes: Nodes<'_> =
            nodes.filter_map(|it| Some((it.get("ref")?.as_u64()?, it.get("is")?))).collect();
        nodes.values().for_each(|value| self.learn_from_value(*value, &nodes));
    }

    fn add_texts(&mut self, json: Json<'_>) {
        for part in parts(&json.as_str().unwrap_or_default()) {
            let is_uuid = part.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
            if is_uuid {
                self.ids.insert(part.to_owned())
            } else {
                self.names.insert(part.to_owned())
            };
        }
        json.members().map(|(_, it)| it).chain(json.elements()).for_each(|it| self.add_texts(it));
    }

    fn learn_from_value<'a>(&mut self, value: Json<'a>, nodes: &Nodes<'a>) {
        let [code, of, map] = value.pick(["ext", "of", "map"]);
        for (key, text) in texts_by_key(map, nodes) {
            if has(CIPHERTEXT_KEYS, &key) && may_be_ciphertext(&text) {
                self.ids.extend(parts(&text).map(str::to_owned));
            }
        }
        // The codes up to 5 spell an object as its module, its class and its fields.
        if code.and_then(Json::as_u64).is_some_and(|code| code <= 5) {
            let mut of = of.into_iter().flat_map(Json::elements).map(|it| resolved(it, nodes));
            let [module, class, fields] = [of.next(), of.next(), of.next()];
            [module, class].into_iter().flatten().for_each(|name| self.add_texts(name));
            let is_langgraphs =
                module.and_then(Json::as_str).is_some_and(|it| it == "langgraph.types");
            match (class.and_then(Json::as_str).filter(|_| is_langgraphs).as_deref(), fields) {
                (Some("Interrupt"), Some(fields)) => {
                    let fields = texts_by_key(fields.get("map"), nodes);
                    self.ids.extend(fields.filter(|(key, _)| key == "id").map(|(_, id)| id));
                }
                (Some("Send"), Some(fields)) => {
                    fields
                        .elements()
                        .take(1)
                        .for_each(|node| self.add_texts(resolved(node, nodes)));
                }
                _ => {}
            }
        }
        for inner in of.into_iter().chain(map).chain(value.elements()) {
            if inner.is_array() || inner.is_object() {
                self.learn_from_value(inner, nodes);
            }
        }
    }
}

/// The values that are new in one record, by number. An object's fields are new together with it.
type Nodes<'a> = HashMap<u64, Json<'a>>;

fn resolved<'a>(value: Json<'a>, nodes: &Nodes<'a>) -> Json<'a> {
    let node = value.get("ref").and_then(Json::as_u64).and_then(|number| nodes.get(&number));
    node.copied().unwrap_or(value)
}

/// The strings in a dict, whose keys and values `map` has in turn.
fn texts_by_key<'a>(
    map: Option<Json<'a>>,
    nodes: &Nodes<'a>,
) -> impl Iterator<Item = (String, String)> {
    let mut items = map.into_iter().flat_map(Json::elements).map(|it| resolved(it, nodes).as_str());
    std::iter::from_fn(move || Some((items.next()?, items.next()?)))
        .filter_map(|(key, text)| Some((key?.into_owned(), text?.into_owned())))
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(SEPARATORS).filter(|part| !part.is_empty())
}
