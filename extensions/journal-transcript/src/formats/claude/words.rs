//! The words of Claude Code's lines, which a redaction leaves alone so that the tool can read its export.

use journal_core::words::{Lists, Role};

const KEYS: &str = "activeForm agentId agentName aiTitle anchor_uuid anchorUuid attachment \
    backupFileName backupTime body cache_creation cache_creation_input_tokens \
    cache_read_input_tokens command commandMode compact_metadata compactMetadata content \
    customTitle cwd disabled durationMs entrypoint ephemeral_1h_input_tokens \
    ephemeral_5m_input_tokens error explicit file filenames filePath forkedFrom from gitBranch \
    head_uuid headUuid inference_geo input_tokens interrupted is_error isApiErrorMessage \
    isCompactSummary isImage isMeta isSidechain isSnapshotUpdate isSynthetic \
    isVisibleInTranscriptOnly iterations kind lastPrompt leafUuid level lines logicalParentUuid \
    message messageId messageUuid mode model name newLines newStart newString newTodos numFiles \
    numLines oldLines oldStart oldString oldTodos operation origin originalFile output_tokens \
    parent_tool_use_id parentToolUseID parentUuid permissionMode preserved_segment \
    preservedMessages preservedSegment preTokens prompt promptId replaceAll requestId \
    responseModel result rewound role server server_tool_use service_tier session_id sessionId \
    sessionKind signature slug snapshot sourceToolAssistantUUID startLine status stderr stdout \
    stop_reason stop_sequence structuredPatch subkind subtype summary tail_uuid tailUuid teamName \
    thinking thinkingMetadata todos tool_use_id toolUseID toolUseResult totalDurationMs totalLines \
    totalTokens totalToolUseCount trackedFileBackups trigger triggers usage userModified userType \
    uuid uuids version web_fetch_requests web_search_requests";

/// The keys whose values are names.
const NAME_KEYS: &str = "commandMode kind level mode operation permissionMode role service_tier \
    sessionKind status stop_reason subkind subtype trigger userType";

const NAMES: &str = "acceptEdits advisor_message agent-name agent-setting agent_metadata ai-title \
    assistant attachment auto auto-continuation bg bypassPermissions channel compact_boundary \
    compaction completed coordinator create custom-title default dequeue end_turn enqueue error \
    external file-history-snapshot hook human in_progress info init last-prompt local_command \
    manual max_tokens message mode observer-activity peer peer-send-message pending \
    permission-mode popAll progress prompt queue-operation queued_command redacted_thinking \
    refusal remove result scheduled-trigger server_tool_use standard stop_sequence success summary \
    system task-notification thinking tool_result tool_use turn_duration update usage user \
    web_search_tool_result";

const ELEMENTS: &str = "bash-input bash-stderr bash-stdout channel command-args command-message \
    command-name cross-session-message goal ide_diagnostics ide_opened_file ide_selection \
    local-command-caveat local-command-stderr local-command-stdout session-start-hook synthetic \
    system-reminder task-notification teammate-message tick user-memory-input \
    user-prompt-submit-hook";

/// The origins and settings that the parser gives its events.
const EVENT_NAMES: &str = "auto-continuation channel command coordinator goal hook \
    observer-activity peer scheduled-trigger teammate";

pub(in crate::formats) fn lists() -> Lists {
    vec![
        (Role::LineKey, KEYS),
        (Role::LineNameKey, NAME_KEYS),
        (Role::LineName, NAMES),
        (Role::Element, ELEMENTS),
        (Role::Attribute, "from source teammate_id"),
        (Role::Name, EVENT_NAMES),
        (Role::Notice, "[Request interrupted by user]"),
        (Role::Notice, "[Request interrupted by user for tool use]"),
        (Role::IdPrefix, "msg_ srvtoolu_ toolu_"),
        (Role::CiphertextKey, "signature"),
    ]
}
