//! From the journal's context to a request in the shape of Anthropic's Messages API.

use journal_checkpoint::folds::{ContextItem, ContextItemType, ContextState};
use journal_checkpoint::{JsonBuf, json};

/// The request's JSON text. An `instruction` is added as the user's last words.
pub fn build(context: &ContextState, instruction: Option<&str>) -> String {
    let from_user = |text: JsonBuf| ("user", format!(r#"{{"type":"text","text":{text}}}"#));
    let blocks: Vec<_> = (context.summary.clone().map(from_user).into_iter())
        .chain(context.items.iter().filter_map(block))
        .chain(instruction.map(|text| from_user(text.into())))
        .collect();
    let messages = blocks.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let content = Vec::from_iter(run.iter().map(|(_, block)| block.as_str())).join(",");
        format!(r#"{{"role":"{}","content":[{content}]}}"#, run[0].0)
    });
    let (system, messages) =
        (json!(context.state.get("system")), Vec::from_iter(messages).join(","));
    format!(r#"{{"model":"scripted","max_tokens":4096,"system":{system},"messages":[{messages}]}}"#)
}

/// An item's role and its content block. It is built as text, so that a call's arguments stay exact.
fn block(item: &ContextItem) -> Option<(&'static str, String)> {
    // Each field is the API's name for it, and the journal's.
    let (role, block_type, fields): (_, _, &[(&str, &str)]) = match item.item_type {
        ContextItemType::Prompt => ("user", "text", &[("text", "prompt")]),
        ContextItemType::Injected => ("user", "text", &[("text", "content")]),
        ContextItemType::ToolResult => {
            ("user", "tool_result", &[("tool_use_id", "call_id"), ("content", "result")])
        }
        ContextItemType::Message => ("assistant", "text", &[("text", "content")]),
        ContextItemType::Reasoning => {
            ("assistant", "thinking", &[("thinking", "content"), ("signature", "signature")])
        }
        ContextItemType::ToolUse => (
            "assistant",
            "tool_use",
            &[("id", "call_id"), ("name", "name"), ("input", "arguments")],
        ),
        _ => return None,
    };
    let members = fields.iter().filter_map(|(theirs, ours)| {
        Some(format!(r#","{theirs}":{}"#, item.get(ours)?.exact_text()))
    });
    Some((role, format!(r#"{{"type":"{block_type}"{}}}"#, String::from_iter(members))))
}
