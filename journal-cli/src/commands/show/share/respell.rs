//! Writing Markdown anew from its events, in one plain spelling.
//!
//! A session's own spelling is never copied. It could leave a fence open or define a link for another message, and
//! viewers disagree about odd spellings, so that one would see HTML where our parser saw none.

use std::iter::Peekable;
use std::vec::IntoIter;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Tag, TagEnd};

use super::mask::Masker;
use super::prose::{self, readable};

type Events<'a> = Peekable<IntoIter<Event<'a>>>;

/// A session's Markdown, with nothing left in it that can take effect.
pub fn markdown(text: &str, masker: &Masker) -> String {
    let written = blocks(&mut prose::events(text, masker).into_iter().peekable());
    if prose::is_inert(&written) { written } else { fenced(&written, "") }
}

/// `text` as a block of code, in a fence that nothing in it can close.
pub fn fenced(text: &str, language: &str) -> String {
    let fence = "`".repeat((longest_run_of_backticks(text) + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", readable(text).trim_end_matches('\n'))
}

/// `text` as plain words on one line.
pub fn escaped(text: &str) -> String {
    let mut line = Line::default();
    line.text(&readable(text));
    line.written
}

/// `text` with `first` before its first line, and `rest` before the others.
pub fn indented(text: &str, first: &str, rest: &str) -> String {
    let lines = text.split('\n').enumerate().map(|(index, line)| {
        let margin = if index == 0 { first } else { rest };
        if line.is_empty() { margin.trim_end().to_owned() } else { format!("{margin}{line}") }
    });
    Vec::from_iter(lines).join("\n")
}

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|it| it != '`').map(str::len).max().unwrap_or(0)
}

/// The blocks up to the end of the element that they are in. It takes that end too.
fn blocks(events: &mut Events<'_>) -> String {
    let (mut written, mut is_tight) = (String::new(), false);
    while let Some(event) = events.peek() {
        let is_list = matches!(event, Event::Start(Tag::List(_)));
        let gap = if is_tight && is_list { "\n" } else { "\n\n" };
        // An item of a tight list has its words in no paragraph.
        is_tight = is_inline(event);
        let block = match events.next_if(|_| !is_tight) {
            None => Line::default().write(events),
            Some(Event::Start(tag)) => block(tag, events),
            Some(Event::End(_)) => break,
            Some(_) => "***".to_owned(),
        };
        written.extend([if written.is_empty() { "" } else { gap }, &block]);
    }
    written
}

fn block(tag: Tag<'_>, events: &mut Events<'_>) -> String {
    match tag {
        Tag::Heading { level, .. } => {
            format!("{} {}", "#".repeat(level as usize), blocks(events).replace("  \n", " "))
        }
        Tag::BlockQuote(_) => indented(&blocks(events), "> ", "> "),
        Tag::CodeBlock(kind) => {
            let texts =
                events.map_while(|it| if let Event::Text(it) = it { Some(it) } else { None });
            let code = Vec::from_iter(texts.map(|text| text.into_string())).concat();
            fenced(&code, if let CodeBlockKind::Fenced(language) = &kind { language } else { "" })
        }
        Tag::List(first) => {
            let mut items = Vec::new();
            while let Some(Event::Start(Tag::Item)) = events.next() {
                let number = first.map(|first| first + items.len() as u64);
                let marker = number.map_or("- ".to_owned(), |number| format!("{number}. "));
                items.push(indented(&blocks(events), &marker, &" ".repeat(marker.len())));
            }
            items.join("\n")
        }
        Tag::Table(alignments) => table(&alignments, events),
        _ => blocks(events),
    }
}

fn table(alignments: &[Alignment], events: &mut Events<'_>) -> String {
    let mut rows = Vec::new();
    while let Some(Event::Start(_)) = events.next() {
        let mut cells = Vec::new();
        while let Some(Event::Start(_)) = events.next() {
            cells.push(Line { is_in_table: true, ..Line::default() }.write(events));
            events.next();
        }
        rows.push(format!("| {} |", cells.join(" | ")));
    }
    let rule = alignments.iter().map(|alignment| match alignment {
        Alignment::None => "---|",
        Alignment::Left => ":--|",
        Alignment::Center => ":-:|",
        Alignment::Right => "--:|",
    });
    rows.insert(rows.len().min(1), ["|"].into_iter().chain(rule).collect());
    rows.join("\n")
}

fn is_inline(event: &Event<'_>) -> bool {
    let end = match event {
        Event::Start(tag) => tag.to_end(),
        Event::End(end) => *end,
        event => return *event != Event::Rule,
    };
    matches!(end, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link)
}

/// The words of a paragraph, a heading or a table's cell.
#[derive(Default)]
struct Line {
    written: String,
    is_in_table: bool,
    /// The address of the link whose text is being written.
    link: Option<String>,
}

impl Line {
    fn write(mut self, events: &mut Events<'_>) -> String {
        while let Some(event) = events.next_if(is_inline) {
            match event {
                Event::Text(text) => self.text(&text),
                Event::Code(code) => self.code(&code),
                Event::HardBreak => self.written += "  \n",
                Event::TaskListMarker(is_done) => {
                    self.written += if is_done { "[x] " } else { "[ ] " }
                }
                Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => self.written += "*",
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => self.written += "**",
                Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => {
                    self.written += "~~";
                }
                Event::Start(Tag::Link { dest_url, .. }) => {
                    // After an exclamation mark, a link would be a picture.
                    if self.written.ends_with('!') {
                        self.written.insert(self.written.len() - 1, '\\');
                    }
                    self.written.push('[');
                    self.link = Some(percent_encoded(&dest_url));
                }
                Event::End(TagEnd::Link) => {
                    self.written.extend(["](", &self.link.take().unwrap_or_default(), ")"]);
                }
                _ => {}
            }
        }
        self.written
    }

    fn text(&mut self, text: &str) {
        let starts_line = self.written.is_empty() || self.written.ends_with('\n');
        let text = if starts_line { text.trim_start() } else { text };
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        for (at, character) in text.char_indices() {
            let rest = &text[at + character.len_utf8()..];
            let is_markup = match character {
                '\\' | '`' | '*' | '[' | '~' | '$' | '|' => true,
                ']' => self.link.is_some(),
                '_' => {
                    !text[..at].ends_with(char::is_alphanumeric)
                        || !rest.starts_with(char::is_alphanumeric)
                }
                '&' => rest
                    .trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '#')
                    .starts_with(';'),
                '#' | '>' | '-' | '+' | '=' | ':' => starts_line && at == 0,
                '.' | ')' => starts_line && at == digits && digits > 0,
                _ => false,
            };
            match character {
                '<' => self.written += "&lt;",
                '\n' => self.written.push(' '),
                _ => self.written.extend(is_markup.then_some('\\').into_iter().chain([character])),
            }
        }
    }

    fn code(&mut self, code: &str) {
        // A viewer may take the opening backtick for a part of an address before it, or a bar for the end of a
        // cell. What follows would then be read as Markdown, so there it is written as text.
        let word = self.written.rsplit([' ', '\n']).next().unwrap_or_default();
        let may_be_split = word.contains([':', '.', '@', '`']) || self.link.is_some();
        let has_bar = self.is_in_table && code.contains('|');
        if has_bar
            || self.written.ends_with('`')
            || (may_be_split && code.contains(['<', '[', '`']))
        {
            return self.text(code);
        }
        let fence = "`".repeat(longest_run_of_backticks(code) + 1);
        let space =
            if code.starts_with(['`', ' ']) || code.ends_with(['`', ' ']) { " " } else { "" };
        self.written.extend([&*fence, space, code, space, &fence]);
    }
}

/// An address with no character that could end a link or start other markup.
fn percent_encoded(url: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"#%&+,-./:;=?@_~".contains(&byte)
    {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    url.bytes().map(spell).collect()
}
