//! The frameworks that have an adapter.

/// What comes between the part of an id that a session's name shows and the id's hash.
pub const HASH_SEPARATOR: &str = "--";

/// A framework that has an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    /// The Claude Agent SDK.
    Claude,
    /// LangGraph.
    LangGraph,
    /// The OpenAI Agents SDK.
    OpenAi,
}

impl Framework {
    /// Every framework.
    pub const ALL: [Self; 3] = [Self::Claude, Self::LangGraph, Self::OpenAi];

    /// The key under which `meta.json` has the framework's id for a session. The session's name starts
    /// with this word and a hyphen.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::LangGraph => "langgraph",
            Self::OpenAi => "openai",
        }
    }
}
