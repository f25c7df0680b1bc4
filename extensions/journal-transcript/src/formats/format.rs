//! The list of the formats.

use journal_core::words::{Lists, Role};
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::parser::Parser;
use super::{claude, codex, pi, words};
use crate::stored;

/// The tool that wrote a transcript. It serializes as its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// pi.
    Pi,
}

struct Row {
    name: &'static str,
    tool: &'static str,
    layout: &'static Layout,
    words: fn() -> Lists,
    parser: fn() -> AnyParser,
}

impl Format {
    /// Every format, in the order in which they are tried.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Pi];

    fn row(self) -> Row {
        match self {
            Self::Claude => Row {
                name: "claude",
                tool: "Claude Code",
                layout: &claude::LAYOUT,
                words: claude::words::lists,
                parser: || AnyParser::Claude(Box::default()),
            },
            Self::Codex => Row {
                name: "codex",
                tool: "Codex",
                layout: &codex::LAYOUT,
                words: codex::words::lists,
                parser: || AnyParser::Codex(Box::default()),
            },
            Self::Pi => Row {
                name: "pi",
                tool: "pi",
                layout: &pi::LAYOUT,
                words: pi::words::lists,
                parser: || AnyParser::Pi(Box::default()),
            },
        }
    }

    /// The format with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.name() == name)
    }

    /// The name that records store, such as `claude`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The tool's name for a person, such as `Claude Code`.
    pub fn tool(self) -> &'static str {
        self.row().tool
    }

    /// Where the tool keeps its transcripts.
    pub fn layout(self) -> &'static Layout {
        self.row().layout
    }

    /// The words of the tool's lines and of the records that an import makes of them, which a redaction
    /// leaves alone.
    pub fn words(self) -> Lists {
        let name = vec![(Role::Name, self.name())];
        [name, (self.row().words)(), words::shared(), stored::words()].concat()
    }

    /// A parser that has seen no line yet.
    pub(crate) fn parser(self) -> AnyParser {
        (self.row().parser)()
    }
}

/// The parser of any format, in a form that can be saved.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum AnyParser {
    Claude(Box<claude::Claude>),
    Codex(Box<codex::Codex>),
    Pi(Box<pi::Pi>),
}

impl AnyParser {
    pub fn get(&mut self) -> &mut dyn Parser {
        match self {
            Self::Claude(parser) => &mut **parser,
            Self::Codex(parser) => &mut **parser,
            Self::Pi(parser) => &mut **parser,
        }
    }
}
