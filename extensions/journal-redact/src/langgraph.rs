//! The words and numbers that a LangGraph thread needs in order to load. The Python package stores
//! a thread under the key `langgraph`, where a user's dict is an array, and so has no keys.

use std::collections::{BTreeSet, HashMap, HashSet};

use journal_core::{Json, Line};

use crate::adapters::{is_base64, is_ciphertext};

pub(crate) const KEY: &str = "langgraph";

pub(crate) const TYPES: &str =
    "langgraph_checkpoint langgraph_nodes langgraph_transcript langgraph_writes";

pub(crate) const KEYS: &str = "base64 channels checkpoint digest entries entry ext file float fork \
    history is key kind map metadata nodes ns of padded parent ref run sealed step text utf8";

/// The keys whose numbers are those of stored values, of versions and of types.
const NUMBER_KEYS: [&str; 5] = ["ext", "padded", "ref", "run", "text"];

/// The fields of a checkpoint and of a message, and the names of the classes that they are loaded by.
pub(crate) const WORDS: &str = "AIMessage HumanMessage Interrupt RemoveMessage Send SystemMessage \
    ToolMessage __error__ __input__ __interrupt__ __pregel_tasks __resume__ __start__ \
    additional_kwargs ai args artifact bytes channel_values channel_versions content \
    counters_since_delta_snapshot fork human id input invalid_tool_calls langchain_core.messages.ai \
    langchain_core.messages.human langchain_core.messages.modifier langchain_core.messages.system \
    langchain_core.messages.tool langgraph.types loop messages model_validate_json msgpack name null \
    parents response_metadata run_id source status step str success system tool tool_call \
    tool_call_id tool_calls ts type updated_channels usage_metadata v versions_seen";

/// The parts of names that are LangGraph's own.
pub(crate) const NAME_PARTS: &str = "branch join to ~__pregel_pull ~__pregel_push";

/// What LangGraph joins ids and names with, in namespaces, channels and the paths of tasks.
const SEPARATORS: [char; 5] = [':', '|', '+', ',', ' '];

/// Whether the value under `key` is one of our numbers, or bytes. A pattern matches in their base64
/// only by chance.
pub(crate) fn is_own_value(key: &str, value: Json<'_>) -> bool {
    match key {
        "base64" => value.as_str().is_some_and(|text| is_base64(&text)),
        _ => NUMBER_KEYS.contains(&key) && value.as_u64().is_some(),
    }
}

/// Whether `text` is a channel's version as the stock savers spell it: 32 digits and a random part.
pub(crate) fn is_version(text: &str) -> bool {
    let is_random = |byte: u8| byte.is_ascii_hexdigit() || b".-".contains(&byte);
    text.starts_with("0000000000000000000000") && text.len() <= 65 && text.bytes().all(is_random)
}

/// The digits of a value that is one of Python's `UUID`s.
pub(crate) fn uuid_in(value: Json<'_>) -> Option<String> {
    let mut parts = value.get("of")?.elements().map(Json::as_str);
    let is_uuid = parts.next()?? == "uuid" && parts.next()?? == "UUID";
    Some(parts.next().filter(|_| is_uuid)??.into_owned())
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
    pub names: BTreeSet<String>,
}

impl Links {
    /// Whether `text` is made only of those.
    pub fn has(&self, text: &str) -> bool {
        parts(text).all(|part| self.ids.contains(part) || self.names.contains(part))
    }

    pub fn learn_from(&mut self, record: &Line<&str>) {
        let Some(kind) = record.event_type().filter(|it| it.starts_with(KEY)) else { return };
        let Some(ours) = record.json().get(KEY) else { return };
        let [namespace, key, entry, nodes] = ours.pick(["ns", "key", "entry", "nodes"]);
        // A transcript's entries have the ids of messages, which are the user's.
        let entry = if kind == "langgraph_transcript" {
            entry.and_then(|it| it.get("fork"))
        } else {
            entry
        };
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
            if is_ciphertext(&key, &text) {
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
