//! The words of the SDK's items, which a redaction leaves alone so that the model can be sent them.

use journal_core::Record;
use journal_core::words::{Lists, Role, may_be_ciphertext};

use super::format::KEY;

/// The keys and names in items, and in the envelopes of an `EncryptedSession`.
const ITEM_WORDS: &str = "__enc__ acknowledged_safety_checks action annotations apply_patch_call \
    apply_patch_call_output approval_request_id approve arguments assistant auto call_id \
    code_interpreter_call compaction completed computer_call computer_call_output \
    computer_screenshot container_file_citation content custom_tool_call custom_tool_call_output \
    detail developer encrypted_content failed file_citation file_data file_id file_search_call \
    filename function_call function_call_output hkdf-v1 id image_generation_call image_url \
    in_progress incomplete input input_file input_image input_text item_reference kid \
    local_shell_call local_shell_call_output logprobs mcp_approval_request mcp_approval_response \
    mcp_call mcp_list_tools message name namespace output output_text payload \
    pending_safety_checks phase provider_data reasoning reasoning_text refusal role server_label \
    shell_call shell_call_output status summary summary_text system text tool_search_call \
    tool_search_output type url_citation user v web_search_call";

pub(crate) fn lists() -> Lists {
    vec![
        (Role::PayloadKey, KEY),
        // The `item_type` of an item that is no message, reasoning, call or result.
        (Role::Name, "other"),
        (Role::IdPrefix, "call_ ctc_ fc_ mcp_ msg_ resp_ rs_ ws_"),
        (Role::CiphertextKey, "encrypted_content"),
    ]
}

pub(crate) fn is_item_word(word: &str) -> bool {
    ITEM_WORDS.split(' ').any(|listed| listed == word)
}

/// Whether `text` is the Fernet token in which an `EncryptedSession` keeps an item.
pub(crate) fn is_encrypted_item(key: &str, text: &str) -> bool {
    key == "payload" && text.starts_with("gAAAAA") && may_be_ciphertext(text)
}

/// Whether the item in `record` is the envelope of an `EncryptedSession`.
pub(crate) fn holds_encrypted_item(record: &Record) -> bool {
    let item = record.payload().and_then(|payload| payload.get(KEY)?.unwrap_verbatim());
    item.is_some_and(|item| item.as_json().get("__enc__").is_some())
}
