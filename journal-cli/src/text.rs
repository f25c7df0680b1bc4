//! Laying out stored text for a person.

use std::borrow::Cow;
use std::path::Path;

use anstyle::{AnsiColor, Color, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use journal_search::text::without_terminal_codes;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::visible;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const SESSION: Style = color(AnsiColor::Magenta);
pub const GOOD: Style = color(AnsiColor::Green);
pub const NOTICE: Style = color(AnsiColor::Yellow);
pub const BAD: Style = color(AnsiColor::Red);
pub const TOOL: Style = color(AnsiColor::Cyan);

const fn color(color: AnsiColor) -> Style {
    Style::new().fg_color(Some(Color::Ansi(color)))
}

/// `text` as one visible line of at most `columns`, ending in `…` if it was cut. Each run of
/// whitespace becomes a space. It looks at no more of `text` than could fit.
pub fn one_line(text: &str, columns: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    clip(&spaced.skip(1).take(columns.saturating_mul(4)).collect::<String>(), columns)
}

/// One line of `text`, made visible and cut to `columns`. Tabs become spaces.
pub fn clip(text: &str, columns: usize) -> String {
    let start =
        text.char_indices().nth(columns.saturating_mul(4)).map_or(text, |(end, _)| &text[..end]);
    let shown = visible(&start.replace('\t', "    ")).into_owned();
    if shown.width() <= columns && start.len() == text.len() {
        return shown;
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < columns
    };
    shown.chars().take_while(fits).chain(['…']).collect()
}

/// Like [`clip`], but it keeps the end of `text`.
pub fn clip_start(text: &str, columns: usize) -> String {
    let reversed: String = visible(&text.replace('\t', " ")).chars().rev().collect();
    clip(&reversed, columns).chars().rev().collect()
}

/// `text` without its terminal codes. A code that is spelled with an escape, as a program's source may spell it,
/// is text like any other. Only in JSON does it stand for the code itself.
pub fn uncoloured(text: Cow<'_, str>, is_json: bool) -> String {
    let has_codes = is_json || text.contains(['\u{1b}', '\u{9b}']);
    has_codes.then(|| without_terminal_codes(&text)).flatten().unwrap_or_else(|| text.into_owned())
}

/// `text` as the start of a sentence.
pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// `text` with spaces after it, to fill `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// A `ts` as the local date and time, to the minute.
pub fn local_time(micros: i64) -> Option<String> {
    let time = Timestamp::from_microsecond(micros).ok()?.to_zoned(TimeZone::system());
    Some(time.strftime("%Y-%m-%d %H:%M").to_string())
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// A number with a comma between its thousands.
pub fn thousands(number: u64) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// A stored path, made visible and with `~` for the home directory.
pub fn directory(path: &str) -> String {
    let in_home = std::env::home_dir().and_then(|home| Path::new(path).strip_prefix(home).ok());
    let path = in_home.map_or(path.to_owned(), |rest| format!("~/{}", rest.display()));
    visible(&path).into_owned()
}
