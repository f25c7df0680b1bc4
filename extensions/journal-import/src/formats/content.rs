//! Reading the fields and the lists of content blocks that all three formats have.

use std::borrow::Cow;

use journal_core::{Json, JsonBuf};

use crate::source_line::storable_arguments;
use crate::step::Step;

/// A string's text. Anything else has none.
pub(crate) fn text(value: Option<Json<'_>>) -> Cow<'_, str> {
    value.and_then(Json::as_str).unwrap_or_default()
}

/// A string's text, unless it is blank.
pub(crate) fn non_blank(value: Option<Json<'_>>) -> Option<String> {
    Some(text(value)).filter(|text| !text.trim().is_empty()).map(Cow::into_owned)
}

pub(crate) fn is_true(value: Option<Json<'_>>) -> bool {
    value.and_then(Json::as_bool) == Some(true)
}

/// The parts of a content, which is one value or a list of blocks.
pub(crate) fn blocks(content: Option<Json<'_>>) -> impl Iterator<Item = Json<'_>> {
    content.into_iter().flat_map(|content| {
        Some(content).filter(|content| !content.is_array()).into_iter().chain(content.elements())
    })
}

/// A block as text. A picture or a file is only named: its bytes are in the source line already.
fn block_text(block: Json<'_>) -> Cow<'_, str> {
    let [kind, words] = block.pick(["type", "text"]);
    match (words.and_then(Json::as_str), &*text(kind)) {
        (Some(words), _) => words,
        (None, "image" | "input_image" | "local_image") => "[image]".into(),
        (None, "document" | "input_file") => "[document]".into(),
        (None, "text" | "input_text" | "output_text") => "".into(),
        (None, _) => block.to_text(),
    }
}

/// A whole content as text.
pub(crate) fn content_text(content: Option<Json<'_>>) -> String {
    blocks(content).map(block_text).collect::<Vec<_>>().join("\n")
}

/// What a person wrote in these blocks: their text, less the `injected` elements at either end of
/// each. The same tags in the middle are the person's own words.
pub(crate) fn users_words<'a>(
    blocks: impl Iterator<Item = Json<'a>>,
    injected: &[&str],
) -> Option<String> {
    let texts: Vec<_> = blocks.map(block_text).collect();
    let own = texts.iter().map(|text| {
        let mut rest = &**text;
        for strip in [without_leading_element, without_trailing_element] {
            while let Some(shorter) = strip(rest.trim(), injected) {
                rest = shorter.trim();
            }
        }
        rest
    });
    let own: Vec<_> = own.filter(|text| !text.trim().is_empty()).collect();
    (!own.is_empty()).then(|| own.join("\n"))
}

fn without_leading_element<'a>(text: &'a str, tags: &[&str]) -> Option<&'a str> {
    let name = text.strip_prefix('<')?.split(['>', ' ']).next().filter(|it| tags.contains(it))?;
    Some(text.split_once(&format!("</{name}>"))?.1)
}

fn without_trailing_element<'a>(text: &'a str, tags: &[&str]) -> Option<&'a str> {
    let (_, name) = text.strip_suffix('>')?.rsplit_once("</").filter(|it| tags.contains(&it.1))?;
    Some(text.rsplit_once(&format!("\n<{name}>"))?.0)
}

/// What lies between `<tag>` and `</tag>`.
pub(crate) fn element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
}

/// The step for a tool call.
pub(crate) fn call(id: Option<Json<'_>>, name: &str, arguments: Option<Json<'_>>) -> Step {
    let arguments =
        arguments.map_or(JsonBuf::from(None::<&str>), |it| storable_arguments(it.text()));
    Step::Call { id: non_blank(id), name: name.to_owned(), arguments }
}
