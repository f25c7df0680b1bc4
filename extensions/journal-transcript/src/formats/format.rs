//! The list of the formats.

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::parser::Parser;
use super::{claude, codex, pi};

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
                parser: || AnyParser::Claude(Box::default()),
            },
            Self::Codex => Row {
                name: "codex",
                tool: "Codex",
                layout: &codex::LAYOUT,
                parser: || AnyParser::Codex(Box::default()),
            },
            Self::Pi => Row {
                name: "pi",
                tool: "pi",
                layout: &pi::LAYOUT,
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
