//! The words that belong to a format, which a redaction leaves alone.
//!
//! A word is spared only if it is listed here and stands where the format puts it. So a secret
//! can't pass for one by being a `type` or a field's name, and a user's text is never spared for
//! having such a word in it. Whatever is not listed is redacted like any other text.

use std::ops::Range;

use journal_core::SOURCE_LINE;
use journal_core::{Digest, Json, Offset, SnapshotRef};

use crate::aliases::is_id_key;
use crate::{adapters, langgraph};

const ENVELOPE_KEYS: &str = "actor append_key batch_size branch_id family fold hash id kind open \
    payload prev_hash provenance reason schema_version scope session_id snapshot_hash snapshot_ref \
    through tier tip_offset ts turn_id type v";

/// The fields of payloads, of the `usage`, `provenance` and reports in them, and of the entries in
/// a pointer's `open`.
const PAYLOAD_KEYS: &str = "altered arguments attachments blob blobs blobs_missing byte \
    cache_read_tokens cache_write_tokens call_id call_ref chained changed changed_records content \
    copied cost_ref damaged_at decision denied dormant dropped_turn escaped file final fold \
    format from gaps had_closer id inherited input_tokens is_error item_id item_ids item_type \
    iteration json keep_from keep_prompts keeps key last_offset latest len line local_id message model \
    name offset openai origin outcome output_tokens path pictures prompt reading reason request_id \
    request_ref result role run_from sender source summary text through tip_offset to truncated \
    turn turns unreadable unverified usage value";

const META_KEYS: &str = "archived_from chain created_at cwd damaged_at forked_from git_branch id name \
    named offset parents redacted relation salvaged_from schema_version session session_id shared title titled \
    transcript unterminated";

/// The keys whose values are names, and the names that the format gives them.
const TAG_KEYS: &str = "branch_id decision family fold format item_type key kind origin outcome \
    reason relation role tier type";
const TAGS: &str = "agent allow applied@1 approval approval_decided approval_requested assistant \
    auto blob_erased blob_stored branch_summary canceled channel checkpoint claude codex command \
    compaction context@1 context@2 context_edit continues coordinator deny developer durable ephemeral \
    error event extension external@1 fork former_checkpoint former_savepoint goal hook ide import \
    inherited injected interrupted interruption item_completed item_delta item_started loop main \
    manual merge message meta model not_run parent peer pi reasoning redacted release replaces \
    reserve retained retry rewind rewound salvaged salvaged_line savepoint scheduled-trigger \
    settle shell side_file source_file source_name source_rest spawn state summary@1 summary@2 \
    system system_prompt teammate thinking_level tool tool_result tool_use transcript@1 \
    transcript@2 turn_canceled turn_completed turn_started unfinished unknown usage";

/// The keys whose values are offsets or line numbers.
const POSITION_KEYS: &str = "batch_size blobs blobs_missing call_ref changed_records copied \
    damaged_at file from id iteration keep_from keeps last_offset latest line offset reading \
    request_ref run_from through \
    tip_offset to turn";

/// The keys by which records are paired, besides those that are spelled as ids are.
const ID_KEYS: &str = "append_key cost_ref dropped_turn";

/// The keys and names that the built-in folds add in their snapshots.
const SNAPSHOT_WORDS: &str = "amounts answered applied completed errors first_prompt implicit \
    items last_activity messages offset open other pending records result_offset status tool_call \
    tool_calls tool_results turns_canceled turns_completed unclaimed";

/// The keys in the lines of the tools that can be imported: Claude Code, then Codex, then pi.
const SOURCE_KEYS: &str = "\
    activeForm agentId agentName aiTitle anchorUuid anchor_uuid attachment backupFileName \
    backupTime body cache_creation cache_creation_input_tokens cache_read_input_tokens \
    commandMode compactMetadata compact_metadata content customTitle cwd data disabled durationMs \
    entrypoint explicit rewound ephemeral_1h_input_tokens ephemeral_5m_input_tokens file filePath filenames \
    forkedFrom from gitBranch headUuid head_uuid id inference_geo input input_tokens interrupted \
    isApiErrorMessage isCompactSummary isImage isMeta isSidechain isSnapshotUpdate isSynthetic \
    isVisibleInTranscriptOnly is_error iterations kind lastPrompt leafUuid level lines \
    logicalParentUuid media_type message messageId messageUuid model name newLines newStart \
    newString newTodos numFiles numLines oldLines oldStart oldString oldTodos operation origin \
    originalFile output_tokens parentToolUseID parentUuid parent_tool_use_id permissionMode \
    preTokens preservedMessages preservedSegment preserved_segment prompt promptId replaceAll \
    requestId responseModel result role server server_tool_use service_tier sessionId sessionKind session_id signature slug \
    snapshot source sourceToolAssistantUUID startLine status stderr stdout stop_reason \
    stop_sequence structuredPatch subkind subtype summary tailUuid tail_uuid teamName text \
    thinking thinkingMetadata timestamp todos toolUseID toolUseResult tool_use_id totalDurationMs \
    totalLines totalTokens totalToolUseCount trackedFileBackups trigger triggers type usage \
    userModified userType uuid uuids version web_fetch_requests web_search_requests \
    \
    Err Ok access action aggregated_output approval_policy arguments author base_instructions \
    branch cache_write_input_tokens cache_write_tokens cached_input_tokens \
    cached_tokens call_id changes cli_version cmd \
    collaboration_mode collaboration_mode_kind command commit_hash compaction_response_id \
    completed_at current_date developer_instructions duration duration_ms effort \
    encrypted_content end_byte_offset end_ordinal_exclusive entries error exclude_slash_tmp \
    exclude_tmpdir_env_var exit_code file_data file_system forked_from_id formatted_output git \
    history_base history_mode image_url images info instructions item last_agent_message \
    last_token_usage limit limit_id local_images memory_citation metadata mode \
    model_context_window model_provider namespace nanos network network_access num_turns ordinal \
    originator output parent_thread_id parsed_cmd path payload permission_profile personality \
    phase plan_type primary process_id queries query rate_limits realtime_active reason \
    reasoning_effort reasoning_output_tokens recipient record_type replacement_history \
    repository_url resets_at response_id revised_prompt sandbox_policy secondary secs settings \
    started_at subagent subagent_history_start_ordinal success text_elements thread_id \
    thread_name thread_settings thread_spawn time_to_first_token_ms timezone tools \
    total_token_usage total_tokens trigger_turn truncation_policy turn_id used_percent \
    user_instructions value window_minutes writable_roots \
    \
    api branchedFrom cacheRead cacheWrite cancelled cost customType details diff display \
    errorMessage excludeFromContext exitCode firstKeptEntryId firstKeptEntryIndex fromId isError \
    label mimeType modelId parentId parentSession partialJson provider replacement sections \
    stopReason targetId textSignature thinkingLevel thinkingSignature title tokensBefore \
    toolCallId toolName total truncated";

/// Those tools' keys whose values are names, and the names.
const SOURCE_TAG_KEYS: &str = "approval_policy commandMode kind level media_type mimeType mode \
    operation permissionMode phase reason record_type role service_tier sessionKind status stopReason \
    stop_reason subkind subtype thinkingLevel trigger type userType";
const SOURCE_TAGS: &str = "\
    acceptEdits advisor_message agent-name agent-setting ai-title assistant attachment auto \
    base64 bg bypassPermissions channel compact_boundary completed coordinator create custom-title \
    default dequeue document end_turn enqueue external file-history-snapshot human image \
    image/gif image/jpeg image/png image/webp in_progress info init last-prompt local_command \
    manual max_tokens message mode peer peer-send-message pending permission-mode popAll progress \
    prompt queue-operation queued_command redacted_thinking refusal remove result \
    scheduled-trigger server_tool_use standard stop_sequence success summary system \
    task-notification text thinking tool_result tool_use turn_duration update user \
    web_search_tool_result \
    \
    AgentMessage CommandExecution FileChange McpToolCall UserMessage agent_message \
    agent_reasoning commentary compacted context_compacted current_working_directory \
    custom_tool_call custom_tool_call_output danger-full-access declined developer \
    encrypted_content error event_msg exec_command_begin exec_command_end failed final_answer \
    function_call function_call_output image_generation_call input_file input_image input_text \
    inter_agent_communication inter_agent_communication_metadata interrupted item_completed \
    list_files local_image local_shell_call managed mcp_tool_call_end never on-request \
    output_text patch_apply_begin patch_apply_end path read read-only reasoning reasoning_text \
    response_item restricted root search session_meta slash_tmp special state summary_text \
    task_complete task_started thread_name_updated thread_rolled_back thread_settings_applied \
    tmpdir token_count token_usage_record tool_search_call tool_search_output turn_aborted \
    turn_complete turn_context turn_started unknown user_message web_search_call web_search_end \
    workspace-write \
    \
    aborted bashExecution branch_summary cache_warm compaction context_edit custom custom_message \
    high hookMessage label length low medium model_change off session session_info stop \
    thinking_level_change toolCall toolResult toolUse usage";

/// The elements in which those tools wrap what they write in the user's name.
const SOURCE_ELEMENTS: &str = "bash-input bash-stderr bash-stdout channel codex_internal_context \
    command-args command-message command-name cross-session-message environment_context goal \
    goal_context hook_prompt ide_diagnostics ide_opened_file ide_selection local-command-caveat \
    local-command-stderr local-command-stdout objective recommended_plugins session-start-hook skill \
    subagent_notification synthetic system-reminder task-notification teammate-message tick \
    turn_aborted untrusted_objective user-memory-input user-prompt-submit-hook user_action user_instructions \
    user_shell_command";

/// The messages by which Claude Code marks the end of a turn.
const SOURCE_NOTICES: [&str; 2] =
    ["[Request interrupted by user]", "[Request interrupted by user for tool use]"];

/// None of those tools' words or notices is longer than this.
const MAX_WORD_BYTES: usize = 48;

pub(crate) fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Where in a session a JSON value stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The top level of a record.
    Envelope,
    /// A record's payload, or one of the format's own objects in a record.
    Payload,
    /// `meta.json`.
    Meta,
    /// The snapshot of a built-in fold, which only repeats records that had no match.
    Snapshot,
    /// A line of an imported transcript.
    Source,
    /// Such a line as a verbatim value.
    ExactSource,
    /// A line of an imported transcript that is kept as a string.
    SourceText,
    /// A prompt, message, call or result. An import may have cut it out of a longer text.
    Content,
    /// The stored values of a LangGraph thread.
    Graph,
    /// The part of such a thread's record that says which values a checkpoint or a task has.
    GraphEntry,
    /// A verbatim value or a blob in a session of the OpenAI Agents SDK.
    Item,
    /// Anything else: nothing in it is the format's.
    User,
}

/// What decides whether a value in a record is the format's own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context {
    pub offset: Offset,
    pub is_source_line: bool,
    /// Whether the record is a checkpoint or a savepoint.
    pub is_pointer: bool,
    /// Whether the record gives a setting a value.
    pub is_setting: bool,
    /// Whether the record names the half-written last line of a transcript.
    pub is_half_line: bool,
    /// Whether the record is the erasure of a blob.
    pub is_erasure: bool,
    /// Whether the record's `hash` and `prev_hash` have been checked to be the chain's.
    pub is_sealed: bool,
}

impl Place {
    /// The place of a fold's snapshot. In a pruned journal, it has text that no record has.
    pub fn of_snapshot(fold: &str, is_pruned: bool) -> Self {
        if !is_pruned && has("summary transcript", fold) { Self::Snapshot } else { Self::User }
    }

    /// The place of the value under `key` in an object that stands here.
    pub fn inside(self, key: &str, value: Json<'_>, context: Context) -> Self {
        match (self, key) {
            (Self::Envelope, "payload" | "provenance") => Self::Payload,
            (Self::Envelope, "open") if context.is_pointer => Self::Payload,
            (Self::Payload, "line") if context.is_source_line && value.is_object() => {
                Self::ExactSource
            }
            (Self::Payload, "json") if context.is_source_line => Self::Source,
            (Self::Payload, "text" | "escaped") if context.is_source_line => Self::SourceText,
            (
                Self::Payload,
                "prompt" | "content" | "arguments" | "result" | "reason" | "summary" | "sender",
            ) => Self::Content,
            (
                Self::Payload,
                "usage" | "changed" | "gaps" | "unverified" | "altered" | "unreadable",
            ) => Self::Payload,
            (Self::Meta, "forked_from" | "salvaged_from" | "parents" | "transcript") => Self::Meta,
            (Self::Envelope, langgraph::KEY) => Self::Graph,
            (Self::Graph, "entry" | "key") => Self::GraphEntry,
            (Self::Graph | Self::GraphEntry, _) => self,
            (Self::Source, "input" | "arguments") if value.is_object() => Self::User,
            (Self::Source | Self::Snapshot | Self::Content, _) => self,
            _ => Self::User,
        }
    }

    /// Whether `key` is one of the format's own here.
    pub fn owns_key(self, key: &str) -> bool {
        match self {
            Self::Envelope => has(ENVELOPE_KEYS, key) || key == langgraph::KEY,
            Self::Graph | Self::GraphEntry => has(langgraph::KEYS, key),
            Self::Payload => has(PAYLOAD_KEYS, key),
            Self::Meta => has(META_KEYS, key) || has(adapters::KINDS, key),
            Self::Snapshot => is_snapshot_word(key),
            Self::Source => has(SOURCE_KEYS, key),
            Self::ExactSource | Self::SourceText | Self::Content | Self::Item | Self::User => false,
        }
    }

    /// Whether the string or number under `key` is the format's own here.
    pub fn owns_value(self, key: &str, value: Json<'_>, context: Context) -> bool {
        let text = value.to_text();
        match (self, key) {
            _ if adapters::is_ciphertext(key, &text) => true,
            (Self::Envelope, "ts") => value.as_f64().is_some(),
            (Self::Envelope, "type") if has(langgraph::TYPES, &text) => true,
            (Self::Graph, _) => langgraph::is_own_value(key, value),
            (Self::Envelope, "v") => value.as_u64().is_some_and(|version| version < 10),
            (Self::Envelope, "hash" | "prev_hash") => context.is_sealed,
            (Self::Envelope, "snapshot_ref") => {
                context.is_pointer && SnapshotRef::parse(&text).is_some()
            }
            (Self::Envelope, "snapshot_hash") => {
                context.is_pointer && Digest::from_hex(&text).is_some()
            }
            (Self::Envelope | Self::Meta, "schema_version") => {
                text.split('.').count() <= 3 && text.split('.').all(|it| it.parse::<u8>().is_ok())
            }
            // Unlike a record's `id`, this is no offset.
            (Self::Payload, "id") => false,
            (Self::Envelope | Self::Payload | Self::Meta, _) if self.owns_key(key) => {
                // After a salvage, a line number or a reported offset may be above the record's own.
                let is_position = |number| number <= context.offset.get().max(999_999);
                match value.as_u64() {
                    Some(number) => has(POSITION_KEYS, key) && is_position(number),
                    None if key == "origin" && has(SOURCE_ELEMENTS, &text) => true,
                    None => has(TAG_KEYS, key) && (has(TAGS, &text) || text == SOURCE_LINE),
                }
            }
            (Self::Snapshot, _) => value.as_str().is_none() || is_snapshot_word(&text),
            (Self::Source, "timestamp") => {
                value.as_u64().is_some_and(|millis| millis < 10_u64.pow(13)) || is_time(&text)
            }
            (Self::Source, "text" | "content") => SOURCE_NOTICES.contains(&&*text),
            (Self::Source, _) => has(SOURCE_TAG_KEYS, key) && has(SOURCE_TAGS, &text),
            _ => false,
        }
    }

    /// Whether `found` lies within one of a tool's own words, in a `text` that stands here.
    pub fn owns_match(self, text: &str, found: &Range<usize>) -> bool {
        let is_element = |name: &str| has(SOURCE_ELEMENTS, name.trim_start_matches('/'));
        let in_element_name = || enclosed(text, found, *b"<>").is_some_and(is_element);
        let in_quoted_word = || enclosed(text, found, *b"\"\"").is_some_and(is_source_word);
        match self {
            Self::Source => in_element_name(),
            Self::SourceText => in_element_name() || in_quoted_word(),
            Self::Graph => has(langgraph::WORDS, text) || langgraph::is_version(text),
            // These are the numbers of values and steps.
            Self::GraphEntry => text.parse::<i32>().is_ok(),
            Self::Item => {
                let word = enclosed(text, found, *b"\"\"").unwrap_or(text);
                has(adapters::OPENAI_WORDS, word)
            }
            _ => false,
        }
    }

    /// Whether the value under `key` is an id, or a name that must stay as plain as one.
    pub fn is_id(self, key: &str, context: Context) -> bool {
        is_id_key(key)
            || has(ID_KEYS, key)
            || (self == Self::Payload && (key == "name" || (context.is_setting && key == "key")))
    }
}

/// Whether `key` is one of those that a blob's reference has.
pub(crate) fn is_reference_key(key: &str) -> bool {
    has("$blob bytes media", key)
}

fn is_snapshot_word(word: &str) -> bool {
    [SNAPSHOT_WORDS, ENVELOPE_KEYS, PAYLOAD_KEYS, TAGS].into_iter().any(|list| has(list, word))
}

fn is_source_word(word: &str) -> bool {
    has(SOURCE_KEYS, word)
        || has(SOURCE_TAGS, word)
        || SOURCE_NOTICES.contains(&word)
        || is_time(word)
}

/// The text between the `open` before `found` and the `close` after it, if both are near.
fn enclosed<'a>(text: &'a str, found: &Range<usize>, [open, close]: [u8; 2]) -> Option<&'a str> {
    let (before, after) = (text[..found.start].bytes().rev(), text[found.end..].bytes());
    let start = found.start - before.take(MAX_WORD_BYTES).position(|byte| byte == open)?;
    let end = found.end + after.take(MAX_WORD_BYTES).position(|byte| byte == close)?;
    Some(&text[start..end])
}

/// Whether `text` has the shape of `2026-03-02T10:00:01.000Z`, with or without the fraction.
fn is_time(text: &str) -> bool {
    let shape = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
    ["0000-00-00T00:00:00Z", "0000-00-00T00:00:00.000Z", "0000-00-00T00:00:00.000000Z"]
        .into_iter()
        .any(|time| text.bytes().map(shape).eq(time.bytes()))
}
