//! The words of Codex's rollouts, which a redaction leaves alone so that the tool can read its export.

use journal_core::words::{Lists, Role};

const KEYS: &str = "access action aggregated_output approval_policy author base_instructions \
    branch cache_write_input_tokens cache_write_tokens cached_input_tokens cached_tokens call_id \
    changes cli_version cmd collaboration_mode collaboration_mode_kind command commit_hash \
    compaction_response_id completed_at content current_date cwd developer_instructions duration \
    duration_ms effort end_byte_offset end_ordinal_exclusive entries Err error exclude_slash_tmp \
    exclude_tmpdir_env_var exit_code file_system forked_from_id formatted_output git history_base \
    history_mode images info input_tokens instructions isError item last_agent_message \
    last_token_usage limit limit_id local_images memory_citation message metadata mode model \
    model_context_window model_provider name namespace nanos network network_access num_turns Ok \
    ordinal originator output output_tokens parent_thread_id parsed_cmd path payload \
    permission_profile personality phase plan_type primary process_id queries query rate_limits \
    realtime_active reason reasoning_effort reasoning_output_tokens recipient record_type \
    replacement_history repository_url resets_at response_id result revised_prompt role \
    sandbox_policy secondary secs settings started_at status subagent \
    subagent_history_start_ordinal success summary text_elements thread_id thread_name \
    thread_settings thread_spawn time_to_first_token_ms timezone tools total_token_usage \
    total_tokens trigger_turn truncation_policy turn_id usage used_percent user_instructions value \
    window_minutes writable_roots";

/// The keys whose values are names.
const NAME_KEYS: &str = "approval_policy mode phase reason record_type role status";

const NAMES: &str = "aborted agent_message agent_reasoning AgentMessage assistant CommandExecution \
    commentary compacted completed context_compacted current_working_directory custom_tool_call \
    custom_tool_call_output danger-full-access declined developer encrypted_content error \
    event_msg exec_command_begin exec_command_end failed FileChange final_answer function_call \
    function_call_output image_generation_call info inter_agent_communication \
    inter_agent_communication_metadata interrupted item_completed list_files local_shell_call \
    managed mcp_tool_call_end McpToolCall message never on-request patch_apply_begin \
    patch_apply_end path read read-only reasoning reasoning_text response_item restricted result \
    root search session_meta slash_tmp special state success summary summary_text task_complete \
    task_started thread_name_updated thread_rolled_back thread_settings_applied tmpdir token_count \
    token_usage_record tool_search_call tool_search_output turn_aborted turn_complete turn_context \
    turn_started unknown usage user user_message UserMessage web_search_call web_search_end \
    workspace-write";

const ELEMENTS: &str = "codex_internal_context environment_context goal goal_context hook_prompt \
    objective recommended_plugins skill subagent_notification turn_aborted untrusted_objective \
    user_action user_instructions";

/// The origins and settings that the parser gives its events.
const EVENT_NAMES: &str = "agent ide parent retained";

pub(in crate::formats) fn lists() -> Lists {
    vec![
        (Role::LineKey, KEYS),
        (Role::LineNameKey, NAME_KEYS),
        (Role::LineName, NAMES),
        (Role::Element, ELEMENTS),
        (Role::Attribute, "source"),
        (Role::Name, EVENT_NAMES),
        (Role::IdPrefix, "call_ ctc_ fc_ mcp_ msg_ resp_ rs_ ws_"),
    ]
}
