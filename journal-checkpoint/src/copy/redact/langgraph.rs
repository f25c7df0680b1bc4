//! The words and numbers that a LangGraph thread needs in order to load. The Python package stores
//! a thread under the key `langgraph`, where a user's dict is an array, and so has no keys.

use journal_core::Json;

pub(super) const KEY: &str = "langgraph";

pub(super) const TYPES: &str =
    "langgraph_checkpoint langgraph_nodes langgraph_transcript langgraph_writes";

pub(super) const KEYS: &str = "base64 channels checkpoint digest entries entry ext file float fork \
    history is key kind map metadata nodes ns of padded parent ref run sealed step text utf8";

/// The keys whose numbers are those of stored values, of versions and of types.
const NUMBER_KEYS: [&str; 5] = ["ext", "padded", "ref", "run", "text"];

/// The fields of a checkpoint and of a message, and the names of the classes that they are loaded by.
pub(super) const WORDS: &str = "AIMessage HumanMessage Interrupt RemoveMessage Send SystemMessage \
    ToolMessage __error__ __input__ __interrupt__ __pregel_tasks __resume__ __start__ \
    additional_kwargs ai args artifact bytes channel_values channel_versions content \
    counters_since_delta_snapshot human id invalid_tool_calls langchain_core.messages.ai \
    langchain_core.messages.human langchain_core.messages.modifier langchain_core.messages.system \
    langchain_core.messages.tool langgraph.types messages model_validate_json msgpack name null \
    parents response_metadata run_id source status step str success system tool tool_call \
    tool_call_id tool_calls ts type updated_channels usage_metadata v versions_seen";

pub(super) fn is_own_number(key: &str, value: Json<'_>) -> bool {
    NUMBER_KEYS.contains(&key) && value.as_u64().is_some()
}

/// Whether `text` is a number or a UUID, which is how an entry names values, checkpoints and tasks.
pub(super) fn is_link(text: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex);
    is_uuid || text.parse::<i32>().is_ok()
}
