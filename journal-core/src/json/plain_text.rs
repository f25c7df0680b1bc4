//! The words in a prompt, a message or a tool's result.

use std::borrow::Cow;

use super::Json;

/// The `type`s by which a lone object is known for a content block. Other objects have a `type`
/// too, and those are better shown as JSON.
const BLOCK_TYPES: [&str; 12] = [
    "text",
    "input_text",
    "output_text",
    "image",
    "image_url",
    "input_image",
    "audio",
    "input_audio",
    "video",
    "document",
    "input_file",
    "resource",
];

/// Some providers' blocks have no `type`. Their one key says what they are.
const BLOCK_KEYS: [(&str, &str); 8] = [
    ("image", "image"),
    ("audio", "audio"),
    ("video", "video"),
    ("document", "document"),
    ("inlineData", "file"),
    ("inline_data", "file"),
    ("fileData", "file"),
    ("file_data", "file"),
];

impl<'a> Json<'a> {
    /// What the value says, for a person to read.
    ///
    /// - A string gives its text.
    /// - A model API's content gives its text, a block to a line. That is a list of blocks, one
    ///   block, or a message with a `role`. A block without text gives its type, such as `[image]`,
    ///   and never its data.
    /// - Anything else gives its JSON.
    ///
    /// ```
    /// # use journal_core::JsonBuf;
    /// let prompt = JsonBuf::parse(
    ///     r#"[{"type":"text","text":"What is this?"},{"type":"image","source":{"data":"iVBOR"}}]"#,
    /// )?;
    /// assert_eq!(prompt.as_json().to_plain_text(), "What is this?\n[image]");
    /// # Ok::<(), journal_core::json::JsonError>(())
    /// ```
    pub fn to_plain_text(self) -> Cow<'a, str> {
        match self.unwrap_verbatim() {
            Some(inside) => plain_text(inside.as_json()).into_owned().into(),
            None => plain_text(self),
        }
    }
}

fn plain_text(json: Json<'_>) -> Cow<'_, str> {
    let text = if json.is_array() { list_text(json) } else { object_text(json) };
    text.unwrap_or_else(|| json.to_text())
}

/// The text of a list of blocks or messages, which may have strings among them.
fn list_text(list: Json<'_>) -> Option<Cow<'_, str>> {
    let (mut lines, mut has_block) = (Vec::new(), false);
    for element in list.elements() {
        let block = message_text(element).or_else(|| block_text(element));
        has_block |= block.is_some();
        lines.push(block.unwrap_or_else(|| element.to_text()));
    }
    has_block.then(|| lines.join("\n").into())
}

/// The text of an object that stands alone, if it is a message or a block.
fn object_text(object: Json<'_>) -> Option<Cow<'_, str>> {
    let is_block = match object.get("type").and_then(Json::as_str) {
        Some(block_type) => BLOCK_TYPES.contains(&&*block_type),
        None => object.members().count() == 1,
    };
    if is_block && let Some(text) = block_text(object) {
        return Some(text);
    }
    message_text(object)
}

fn message_text(message: Json<'_>) -> Option<Cow<'_, str>> {
    match message.pick(["role", "content", "parts"]) {
        [Some(_), Some(content), _] | [Some(_), None, Some(content)] => Some(plain_text(content)),
        _ => None,
    }
}

fn block_text(block: Json<'_>) -> Option<Cow<'_, str>> {
    match block.pick(["text", "type"]) {
        [Some(text), _] => Some(text.to_text()),
        [None, Some(block_type)] => Some(format!("[{}]", block_type.as_str()?).into()),
        [None, None] => {
            let is_present = |key| block.get(key).is_some_and(Json::is_object);
            let (_, name) = BLOCK_KEYS.iter().find(|(key, _)| is_present(key))?;
            Some(format!("[{name}]").into())
        }
    }
}
