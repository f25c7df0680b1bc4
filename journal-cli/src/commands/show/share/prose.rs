//! Reading a session's Markdown so that nothing in it can take effect. Both formats are written from what this
//! gives.

use pulldown_cmark::{
    CodeBlockKind, CowStr, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd,
    TextMergeStream,
};

use super::mask::Masker;
use crate::output::visible;

/// Text that nests deeper than this is shown as it was written.
const MAX_DEPTH: usize = 32;

/// The levels above this one are for the document's own headings.
const TOP_HEADING: usize = 4;

/// The languages that a block of code may name. Some viewers run or draw a block in others, such as `mermaid`.
const LANGUAGES: &str = "bash c c# c++ console cpp cs csharp css diff dockerfile elixir go html ini java \
    javascript js json jsx kotlin lua make markdown md php py python rb ruby rs rust scala sh shell sql swift \
    text toml ts tsx typescript xml yaml yml zsh";

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// The events of some Markdown, with no HTML, no picture, and no link but to a web page or a mail address. Those
/// become text. Every line break is kept, as in a chat.
pub fn events<'a>(markdown: &'a str, masker: &Masker) -> Vec<Event<'a>> {
    let (mut events, mut open) = (Vec::new(), Vec::<Vec<Event<'a>>>::new());
    for event in Parser::new_ext(markdown, OPTIONS) {
        match event {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                let start = Event::Start(Tag::CodeBlock(CodeBlockKind::Indented));
                events = vec![start, Event::Text(markdown.into()), Event::End(TagEnd::CodeBlock)];
                break;
            }
            Event::Start(tag) => {
                let is_in_link = open.iter().flatten().any(|end| *end == Event::End(TagEnd::Link));
                let (start, end) = element(tag, is_in_link, masker);
                events.extend(start);
                open.push(end);
            }
            Event::End(_) => events.extend(open.pop().unwrap_or_default()),
            Event::Html(html) | Event::InlineHtml(html) => events.push(Event::Text(html)),
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::Code(code) => events.push(Event::Code(readable(&code).into())),
            event => events.push(event),
        }
    }
    // An escape or an entity may have hidden a secret or a control character, as `ghp\_…` does.
    let decoded = TextMergeStream::new(events.into_iter()).map(|event| match event {
        Event::Text(text) => Event::Text(masked(&text, masker)),
        event => event,
    });
    decoded.collect()
}

/// What stands for the start of an element, and for its end.
fn element<'a>(
    tag: Tag<'a>,
    is_in_link: bool,
    masker: &Masker,
) -> (Vec<Event<'a>>, Vec<Event<'a>>) {
    let text = |text: String| vec![Event::Text(text.into())];
    let is_picture = matches!(tag, Tag::Image { .. });
    let label = if is_picture { text("picture: ".to_owned()) } else { Vec::new() };
    let tag = match tag {
        Tag::HtmlBlock => Tag::CodeBlock(CodeBlockKind::Indented),
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
            let name = info.split([' ', ',']).next().unwrap_or_default();
            let language = LANGUAGES.split(' ').find(|it| it.eq_ignore_ascii_case(name));
            Tag::CodeBlock(CodeBlockKind::Fenced(language.unwrap_or_default().into()))
        }
        Tag::Heading { level, .. } => {
            let level = HeadingLevel::try_from(level as usize + TOP_HEADING - 1);
            let level = level.unwrap_or(HeadingLevel::H6);
            Tag::Heading { level, id: None, classes: Vec::new(), attrs: Vec::new() }
        }
        Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
            // The text of such a link is its address, where a secret is counted already.
            let is_bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
            let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
            let dest_url = masked(&format!("{scheme}{dest_url}"), masker);
            if is_in_link || !is_harmless(&dest_url) {
                let is_shown = !is_bare && !dest_url.is_empty() && !dest_url.starts_with("data:");
                return (label, if is_shown { text(format!(" ({dest_url})")) } else { Vec::new() });
            }
            Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id: "".into() }
        }
        tag => tag,
    };
    let end = vec![Event::End(tag.to_end())];
    ([Event::Start(tag)].into_iter().chain(label).collect(), end)
}

fn is_harmless(url: &str) -> bool {
    let has =
        |scheme: &str| url.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
    ["http://", "https://", "mailto:"].into_iter().any(has)
}

/// Whether some Markdown, as it stands, has nothing that [`events`] would turn into text.
pub fn is_inert(markdown: &str) -> bool {
    Parser::new_ext(markdown, OPTIONS).all(|event| match event {
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => false,
        Event::Start(Tag::Link { dest_url, .. }) => is_harmless(&dest_url),
        _ => true,
    })
}

fn masked<'a>(text: &str, masker: &Masker) -> CowStr<'a> {
    let mut text = text.to_owned();
    masker.text(&mut text);
    readable(&text).into()
}

/// `text` with its lines and tabs, and with any other control character spelled out.
pub fn readable(text: &str) -> String {
    let line = |line: &str| {
        let pieces = line.strip_suffix('\r').unwrap_or(line).split('\t');
        Vec::from_iter(pieces.map(visible)).join("\t")
    };
    Vec::from_iter(text.split('\n').map(line)).join("\n")
}
