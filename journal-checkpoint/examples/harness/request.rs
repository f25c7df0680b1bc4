//! From the journal's context to the text that the model is sent.

use journal_checkpoint::folds::{ContextItem, ContextItemType, ContextState};
use journal_checkpoint::{BlobRef, Reader, json};

use crate::Result;

/// The request, as one JSON object on each line.
pub fn build(session: &Reader, context: &ContextState) -> Result<String> {
    let settings = json!({"settings": context.state, "summary": context.summary}).to_string();
    let messages = context.items.iter().map(|item| message(session, item));
    Ok([Ok(settings)].into_iter().chain(messages).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn message(session: &Reader, item: &ContextItem) -> Result<String> {
    let (role, fields): (_, &[&str]) = match item.item_type {
        ContextItemType::Prompt => ("user", &["prompt"]),
        ContextItemType::Reasoning => ("reasoning", &["content", "signature"]),
        ContextItemType::ToolUse => ("call", &["call_id", "name", "arguments"]),
        ContextItemType::ToolResult => ("result", &["call_id", "result"]),
        _ => ("assistant", &["content"]),
    };
    let mut members = vec![format!(r#""role":"{role}""#)];
    for field in fields {
        members.extend(item.get(field).map(|value| format!(r#""{field}":{}"#, value.exact_text())));
    }
    if let Some(picture) = item.get("picture").and_then(BlobRef::from_json) {
        members.push(format!(r#""picture":{}"#, json!(session.read_blob(&picture.hash)?)));
    }
    Ok(format!("{{{}}}", members.join(",")))
}
