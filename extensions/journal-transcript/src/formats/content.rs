//! Reading the fields and the lists of content blocks that all three formats have.

use std::borrow::Cow;

use journal_core::{Json, JsonBuf};

use crate::fingerprint::Fingerprint;
use crate::step::{Step, Text};
use crate::stored::json::storable_arguments;
use crate::stored::pictures;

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

/// Whether an object has `key` at all. Elsewhere a null counts as absent.
pub(crate) fn has_key(object: Json<'_>, key: &str) -> bool {
    object.members().any(|(found, _)| found == key)
}

/// A timestamp in microseconds.
pub(crate) fn time(timestamp: Option<Json<'_>>) -> Option<i64> {
    Some(timestamp?.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond())
}

/// The parts of a content, which is one value or a list of blocks.
pub(crate) fn blocks(content: Option<Json<'_>>) -> impl Iterator<Item = Json<'_>> {
    content.into_iter().flat_map(|content| {
        Some(content).filter(|content| !content.is_array()).into_iter().chain(content.elements())
    })
}

/// A block as text. A picture or a file is only named there, and is added to `attachments`.
pub(crate) fn block_text<'a>(block: Json<'a>, attachments: &mut Vec<JsonBuf>) -> Cow<'a, str> {
    let [kind, words] = block.pick(["type", "text"]);
    let name = match (words.and_then(Json::as_str), &*text(kind)) {
        (Some(words), _) => return words,
        (None, "image" | "input_image" | "local_image") => "[image]",
        (None, "document" | "input_file") => "[document]",
        (None, "text" | "input_text" | "output_text" | "encrypted_content") => "",
        (None, _) if !block.is_object() => return block.to_text(),
        // Its keys are sorted, so that their order in the line makes no difference.
        (None, _) => {
            return JsonBuf::parse(block.text()).unwrap_or(block.into()).into_text().into();
        }
    };
    let source = block.get("source").unwrap_or(block);
    let [data, url, file, media, mime] =
        source.pick(["data", "image_url", "file_data", "media_type", "mimeType"]);
    attachments.extend(attachment(data.or(url).or(file), media.or(mime)));
    name.into()
}

/// The `$blob` value for a picture that stood in `data`.
pub(crate) fn attachment(data: Option<Json<'_>>, media: Option<Json<'_>>) -> Option<JsonBuf> {
    pictures::reference(&data?.as_str()?, media.and_then(Json::as_str).as_deref())
}

/// A whole content as text.
pub(crate) fn content_text(content: Option<Json<'_>>) -> Text {
    let mut whole = Text::default();
    for (index, block) in blocks(content).enumerate() {
        let words = block_text(block, &mut whole.attachments);
        match index {
            0 => whole.words = words.into_owned(),
            _ => whole.words.extend(["\n", &words]),
        }
    }
    whole
}

/// A hash of a content's words and calls, whatever the order of the keys in its blocks.
pub(crate) fn content_hash(content: Option<Json<'_>>) -> u64 {
    let mut hash = Fingerprint::default();
    for block in blocks(content) {
        let [words, id] = block.pick(["text", "id"]);
        hash = hash.text(&text(words.or(id).or(Some(block))));
    }
    hash.finish()
}

/// The element that a text starts with, as in `<name key="value">inside</name>rest`.
pub(crate) struct Element<'a> {
    pub name: &'a str,
    attributes: &'a str,
    pub inside: &'a str,
    /// The element with its tags.
    pub whole: &'a str,
    pub rest: &'a str,
}

impl<'a> Element<'a> {
    /// The element at the start of `text`, if it has one of these `names`.
    pub fn leading(text: &'a str, names: &[&str]) -> Option<Self> {
        let (tag, after) = text.strip_prefix('<')?.split_once('>')?;
        let name = tag.split(char::is_whitespace).next().filter(|name| names.contains(name))?;
        let (inside, rest) = after.split_once(&format!("</{name}>"))?;
        let whole = &text[..text.len() - rest.len()];
        Some(Self { name, attributes: &tag[name.len()..], inside, whole, rest })
    }

    /// The element that takes up the last lines of `text`, if it has one of these `names`.
    fn trailing(text: &'a str, names: &[&str]) -> Option<Self> {
        let (_, name) = text.strip_suffix('>')?.rsplit_once("</")?;
        let start = names.contains(&name).then(|| text.rfind(&format!("\n<{name}>")))??;
        Some(Self {
            rest: &text[..start],
            whole: &text[start + 1..],
            ..Self::leading(&text[start + 1..], names)?
        })
    }

    pub fn attribute(&self, key: &str) -> Option<&'a str> {
        Some(self.attributes.split_once(&format!(" {key}=\""))?.1.split_once('"')?.0)
    }

    /// The element as injected text. Its origin is its name, or `shell` for a command that the user
    /// ran, which each tool names in its own way.
    fn injected(&self) -> Text {
        let is_shell = self.name.starts_with("bash-") || self.name == "user_shell_command";
        Text::new(self.whole).with_origin(if is_shell { "shell" } else { self.name })
    }
}

/// A message in the user's role, taken apart.
#[derive(Default)]
pub(crate) struct UserMessage {
    /// What the tool put in front of the user's words.
    pub before: Vec<Text>,
    pub own: Option<Text>,
    pub after: Vec<Text>,
}

/// The elements that a tool writes in the user's name.
#[derive(Clone, Copy)]
pub(crate) struct Wrappers<'a> {
    pub names: &'a [&'a str],
    /// The one of them after which the tool goes on in plain words, to the end of the block.
    pub with_tail: Option<&'a str>,
}

impl UserMessage {
    /// Takes the `injected` elements off either end of each block. The same tags in the middle are
    /// the person's own words.
    pub fn read<'a>(blocks: impl Iterator<Item = Json<'a>>, injected: Wrappers<'_>) -> Self {
        let mut message = Self::default();
        for block in blocks {
            message.add(block, injected);
        }
        message
    }

    pub fn add(&mut self, block: Json<'_>, injected: Wrappers<'_>) {
        let mut attachments = Vec::new();
        let words = block_text(block, &mut attachments);
        let mut rest = &*words;
        while let Some(mut element) = Element::leading(rest.trim(), injected.names) {
            if injected.with_tail == Some(element.name)
                && Element::leading(element.rest.trim(), injected.names).is_none()
            {
                (element.whole, element.rest) = (rest.trim(), "");
            }
            self.inject(element.injected());
            rest = element.rest.trim();
        }
        let mut trailing = Vec::new();
        while let Some(element) = Element::trailing(rest.trim(), injected.names) {
            trailing.push(element.injected());
            rest = element.rest.trim();
        }
        if !rest.trim().is_empty() {
            let own = self.own.get_or_insert_default();
            own.words.extend([if own.words.is_empty() { "" } else { "\n" }, rest]);
            own.attachments.append(&mut attachments);
        }
        self.after.extend(trailing.into_iter().rev());
    }

    /// Adds injected text at the end.
    pub fn inject(&mut self, text: Text) {
        if self.own.is_none() { self.before.push(text) } else { self.after.push(text) }
    }

    /// Adds the message's steps, with `own` for the person's own words.
    pub fn into_steps(self, own: impl FnOnce(Text) -> Step, steps: &mut Vec<Step>) {
        steps.extend(self.before.into_iter().map(Step::Injected));
        steps.extend(self.own.map(own));
        steps.extend(self.after.into_iter().map(Step::Injected));
    }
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
