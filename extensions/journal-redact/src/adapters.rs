//! What a redaction must know of a session that one of the Python adapters wrote.

use journal_core::{Json, JsonBuf};

/// The keys of `meta.json` under which the adapters keep the user's id for a session.
pub(crate) const KINDS: &str = "claude langgraph openai";

/// The keys and names in the items of the OpenAI Agents SDK, and in our spelling of Python's values.
pub(crate) const OPENAI_WORDS: &str = "$bytes $dict $float $tuple __enc__ acknowledged_safety_checks \
    action annotations apply_patch_call apply_patch_call_output approval_request_id approve arguments \
    assistant auto call_id code_interpreter_call compaction completed computer_call \
    computer_call_output computer_screenshot container_file_citation content custom_tool_call \
    custom_tool_call_output detail developer encrypted_content failed file_citation file_data file_id \
    file_search_call filename function_call function_call_output hkdf-v1 id image_generation_call \
    image_url in_progress incomplete input input_file input_image input_text item_reference kid \
    local_shell_call local_shell_call_output logprobs mcp_approval_request mcp_approval_response \
    mcp_call mcp_list_tools message name namespace output output_text payload pending_safety_checks \
    phase provider_data reasoning reasoning_text refusal role server_label shell_call \
    shell_call_output status summary summary_text system text tool_search_call tool_search_output \
    type url_citation user v web_search_call";

/// The user's id for a session.
pub(crate) struct UserId {
    /// One of [`KINDS`].
    pub kind: &'static str,
    /// A string or, for Claude, an object of strings.
    id: JsonBuf,
}

impl UserId {
    pub fn of(meta: Json<'_>) -> Option<Self> {
        KINDS
            .split(' ')
            .find_map(|kind| Some(Self { kind, id: meta.get(kind)?.unwrap_verbatim()? }))
    }

    pub fn texts(&self) -> Vec<String> {
        let id = self.id.as_json();
        let parts = id.members().map(|(_, part)| part).chain([id]);
        parts.filter_map(|part| Some(part.as_str()?.into_owned())).collect()
    }

    /// Whether an adapter may have made the session's name `name` from this id. It shows an id as it is,
    /// or else as far as it can, and then `--` and a hash.
    pub fn may_be_in(&self, name: &str) -> bool {
        let shown = name.strip_prefix(self.kind).and_then(|rest| rest.strip_prefix('-'));
        shown.is_some_and(|shown| shown.contains("--") || self.texts() == [shown])
    }
}

/// Whether `text`, under `key`, is what a model API or a framework has encrypted or signed. A general
/// pattern matches in it by chance, and a change would get the next request refused.
pub(crate) fn is_ciphertext(key: &str, text: &str) -> bool {
    /// Longer than a key or a hash that someone might call a signature.
    const MIN_BYTES: usize = 140;
    let is_labelled = matches!(key, "encrypted_content" | "signature" | "thinkingSignature")
        || (key == "payload" && text.starts_with("gAAAAA"));
    is_labelled && text.len() >= MIN_BYTES && is_base64(text)
}

/// Whether `text` has only the characters of base64, in either alphabet.
pub(crate) fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte))
}
