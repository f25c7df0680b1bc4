//! The words of pi's sessions, which a redaction leaves alone so that the tool can read its export.

use journal_core::words::{Lists, Role};

const KEYS: &str = "api branchedFrom cacheRead cacheWrite cancelled command content cost \
    customType cwd details diff display error errorMessage excludeFromContext exitCode \
    firstKeptEntryId firstKeptEntryIndex fromId isError kind label message model modelId name \
    output parentId parentSession partialJson provider replacement responseModel role sections \
    stopReason summary targetId textSignature thinking thinkingLevel thinkingSignature title \
    tokensBefore toolCallId toolName total truncated usage version";

/// The keys whose values are names.
const NAME_KEYS: &str = "kind role stopReason thinkingLevel";

const NAMES: &str = "aborted assistant bashExecution branch_summary cache_warm compaction \
    context_edit custom custom_message error high hookMessage label length low medium message \
    model_change off session session_info stop summary system thinking thinking_level_change \
    toolCall toolResult toolUse usage user";

const ELEMENTS: &str = "skill";

/// The origins and settings that the parser gives its events.
const EVENT_NAMES: &str = "branch_summary extension thinking_level";

pub(in crate::formats) fn lists() -> Lists {
    vec![
        (Role::LineKey, KEYS),
        (Role::LineNameKey, NAME_KEYS),
        (Role::LineName, NAMES),
        (Role::Element, ELEMENTS),
        (Role::Attribute, "name"),
        (Role::Name, EVENT_NAMES),
        (Role::CiphertextKey, "thinkingSignature"),
    ]
}
