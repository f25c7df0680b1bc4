//! The formats, and telling which one a file is in.

use clap::ValueEnum;
use journal_core::{ErrorKind, Json, JsonBuf};
use serde::Serialize;

use super::claude::Claude;
use super::codex::Codex;
use super::heading::Heading;
use super::pi::Pi;
use super::source::{Source, SourceLine};
use super::step::Reading;
use crate::failure::{Failure, Result};
use crate::input::{self, utf16_advice};

/// A reader of one tool's lines. It sees them in order, and never what comes next.
pub trait Dialect {
    /// Whether only this tool writes such a line.
    fn recognises(&self, line: Json<'_>) -> bool;

    /// Notes the title, directory and branch that the line gives.
    fn describe(&self, line: Json<'_>, heading: &mut Heading);

    fn read(&mut self, line: Json<'_>) -> Reading;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Claude Code, from ~/.claude/projects
    Claude,
    /// Codex, from ~/.codex/sessions
    Codex,
    /// pi, from ~/.pi/agent/sessions
    Pi,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Pi => "pi",
        }
    }

    pub fn tool(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Pi => "pi",
        }
    }

    pub fn dialect(self) -> Box<dyn Dialect> {
        match self {
            Self::Claude => Box::<Claude>::default(),
            Self::Codex => Box::<Codex>::default(),
            Self::Pi => Box::<Pi>::default(),
        }
    }

    /// The format in which to read `source`, or `None` if its first line is still being written.
    pub fn choose(given: Option<Self>, source: &Source<'_>) -> Result<Option<Self>> {
        let lines = source.opening();
        let Some(first) = lines.front().or(source.unfinished()) else {
            return Err(unknown("the input is empty"));
        };
        if lines.is_empty() && is_start_of_object(first) {
            return Ok(None);
        }
        let objects: Vec<JsonBuf> = lines.iter().filter_map(SourceLine::object).collect();
        // One bad line at the top of a good file is only a bad line.
        if objects.len() * 2 <= lines.len()
            && let Some(cause) = wrong_form(first)
        {
            return Err(
                Failure::new(ErrorKind::Invalid, "invalid_event", cause).at_line(first.number)
            );
        }
        let writes = |format: Self, line: &JsonBuf| format.dialect().recognises(line.as_json());
        let found = objects.iter().find_map(|line| {
            Self::value_variants().iter().copied().find(|&format| writes(format, line))
        });
        match (given, found) {
            _ if objects.is_empty() => Err(unknown("the input has no line that is a JSON object")),
            (Some(given), Some(found)) if !objects.iter().any(|line| writes(given, line)) => {
                let (found, given) = (found.tool(), given.tool());
                let message =
                    format!("this is a {found} transcript, not a {given} one; leave out --format");
                Err(Failure::new(ErrorKind::Invalid, "unknown_format", message))
            }
            (None, None) => Err(unknown("the input is in no known format")),
            _ => Ok(given.or(found)),
        }
    }
}

fn is_start_of_object(line: &SourceLine) -> bool {
    let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(&line.bytes);
    line.bytes.starts_with(b"{") && parsed.is_err_and(|error| error.is_eof())
}

/// The cause, if this first line shows that the whole file is not UTF-8 with one object a line.
fn wrong_form(line: &SourceLine) -> Option<&'static str> {
    let text = String::from_utf8_lossy(line.bytes.trim_ascii());
    utf16_advice(&line.bytes).or_else(|| {
        if text.starts_with("[{") && text.ends_with("}]") {
            return Some(
                "the input is one JSON array, but each line must be one object; convert it with \
                 `jq -c '.[]'`",
            );
        }
        let error = JsonBuf::parse(&text).err()?;
        input::wrong_form(text.as_bytes(), &error)
    })
}

fn unknown(cause: &str) -> Failure {
    let formats = Format::value_variants().iter().map(|format| format.name());
    let formats = formats.collect::<Vec<_>>().join(", ");
    Failure::new(
        ErrorKind::Invalid,
        "unknown_format",
        format!("{cause}; the formats are {formats}. `journal append` stores other JSON lines"),
    )
}
