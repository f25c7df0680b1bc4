//! The formats: one module for each tool.
//!
//! To add a tool, write a module that implements [`Parser`], and give it a variant and a row here.
//! Then list the words of its lines in `journal-checkpoint`'s `copy/redact/words.rs`, so that a
//! redaction spares them.

mod claude;
mod codex;
mod content;
mod parser;
mod pi;

use serde::{Deserialize, Serialize};

pub(crate) use self::claude::Originals;
pub(crate) use self::parser::{Parser, Sign};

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
    folder: &'static str,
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
                folder: ".claude/projects",
                parser: || AnyParser::Claude(Box::default()),
            },
            Self::Codex => Row {
                name: "codex",
                tool: "Codex",
                folder: ".codex/sessions",
                parser: || AnyParser::Codex(Box::default()),
            },
            Self::Pi => Row {
                name: "pi",
                tool: "pi",
                folder: ".pi/agent/sessions",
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

    /// Where in the home directory the tool keeps its transcripts by default.
    pub fn folder(self) -> &'static str {
        self.row().folder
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
