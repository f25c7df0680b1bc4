//! Standard output.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::num::NonZero;
use std::process::ChildStdin;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use serde::Serialize;

use crate::failure::{Failure, Result};
use crate::pager::Pager;

const PIPE_COLUMNS: usize = 160;
/// For a terminal that doesn't tell its width.
const TERMINAL_COLUMNS: usize = 80;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Output {
    writer: BufWriter<Target>,
    pager: Option<Pager>,
    terminal: bool,
    colored: bool,
    /// The width of the terminal, or else of `$COLUMNS`.
    columns: Option<usize>,
}

impl Output {
    pub fn new() -> Self {
        let stdout = io::stdout();
        Self {
            terminal: stdout.is_terminal(),
            colored: AutoStream::choice(&stdout) != ColorChoice::Never,
            columns: terminal_size::terminal_size_of(&stdout)
                .map(|(width, _)| width.0.into())
                .or_else(|| {
                    std::env::var("COLUMNS")
                        .ok()?
                        .parse::<NonZero<u16>>()
                        .ok()
                        .map(|it| it.get().into())
                })
                .or(stdout.is_terminal().then_some(TERMINAL_COLUMNS)),
            writer: BufWriter::with_capacity(BUFFER_BYTES, Target::Stdout(stdout.lock())),
            pager: None,
        }
    }

    /// On a terminal, sends all that is written from now on through the user's pager.
    pub fn page(&mut self) -> Result<()> {
        self.flush()?;
        if self.terminal
            && let Some((pager, input)) = Pager::start()
        {
            *self.writer.get_mut() = Target::Pager(input);
            self.pager = Some(pager);
        }
        Ok(())
    }

    /// Writes what is still held, and waits for the user to quit any pager. Call it before a warning,
    /// which a pager would draw over.
    pub fn finish(&mut self) -> Result<()> {
        let flushed = self.flush();
        let Some(pager) = self.pager.take() else { return flushed };
        let direct = BufWriter::with_capacity(BUFFER_BYTES, Target::Stdout(io::stdout().lock()));
        // This closes the pager's input, and drops what a pager that was quit has not taken.
        drop(std::mem::replace(&mut self.writer, direct).into_parts());
        pager.wait().and(flushed)
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// How wide a line may be.
    pub fn columns(&self) -> usize {
        self.columns.unwrap_or(PIPE_COLUMNS)
    }

    /// Whether lines must fit a screen.
    pub fn has_width(&self) -> bool {
        self.columns.is_some()
    }

    /// `text` in `style`, if colour is wanted.
    pub fn paint(&self, style: Style, text: impl Display) -> String {
        if self.colored { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// Writes a line for a person. Stored text in it must have been made [`visible`].
    pub fn line(&mut self, text: impl Display) -> Result<()> {
        writeln!(self.writer, "{text}").map_err(Failure::output)
    }

    /// Writes JSON text as it is. Only on a terminal are the control characters that JSON leaves
    /// raw escaped, which changes no value.
    pub fn json_text(&mut self, text: &str) -> Result<()> {
        JsonWriter(self).write_all(text.as_bytes()).map_err(Failure::output)
    }

    /// Writes a stored line, or other JSON text, and a newline.
    pub fn json_line(&mut self, text: &str) -> Result<()> {
        self.json_text(text)?;
        self.writer.write_all(b"\n").map_err(Failure::output)
    }

    /// Writes any bytes, and a newline if they had one: as they are, except to a terminal.
    pub fn raw_line(&mut self, bytes: &[u8], has_newline: bool) -> Result<()> {
        if self.terminal {
            return self.line(visible(&String::from_utf8_lossy(bytes)));
        }
        self.writer.write_all(bytes).map_err(Failure::output)?;
        if has_newline { self.line("") } else { Ok(()) }
    }

    /// Writes a value as JSON while it is serialized, without holding the text.
    pub fn json_value(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(JsonWriter(self), value)
            .map_err(|error| Failure::output(error.into()))
    }

    /// Writes a value as one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.json_value(value)?;
        self.json_line("")
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(Failure::output)
    }
}

#[derive(Debug)]
enum Target {
    Stdout(StdoutLock<'static>),
    Pager(ChildStdin),
}

impl Write for Target {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Stdout(stdout) => stdout.write(bytes),
            Self::Pager(input) => input.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Stdout(stdout) => stdout.flush(),
            Self::Pager(input) => input.flush(),
        }
    }
}

/// Takes JSON text in pieces that end between characters, as `serde_json` gives it.
struct JsonWriter<'a>(&'a mut Output);

impl Write for JsonWriter<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let Output { writer, terminal, .. } = self.0;
        let mut rest = piece;
        if *terminal {
            let text = str::from_utf8(piece).map_err(io::Error::other)?;
            let is_raw_control = |character: &char| ('\u{7f}'..='\u{9f}').contains(character);
            let mut written = 0;
            for (at, control) in text.char_indices().filter(|(_, it)| is_raw_control(it)) {
                write!(writer, "{}\\u{:04X}", &text[written..at], u32::from(control))?;
                written = at + control.len_utf8();
            }
            rest = &piece[written..];
        }
        writer.write_all(rest)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.writer.flush()
    }
}

/// `text` on one line, with every character that could drive a terminal or reorder the line
/// spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_hidden = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    Cow::Owned(shown)
}

/// `1 record`, `2 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
