//! The frameworks that have an adapter.

use journal_core::JsonBuf;
use journal_fs::{Meta, Options};

use crate::exact;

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

    /// What the names of its sessions start with.
    pub(crate) fn prefix(self) -> String {
        format!("{}-", self.name())
    }

    /// The options that create a session for `key`, which is the framework's id in exact JSON.
    pub(crate) fn options(self, key: &str) -> Options {
        Options::default().meta(self.name(), exact::verbatim(key))
    }

    /// Whether its adapter created the session with this `meta.json`, or the session that it is a fork of.
    pub(crate) fn wrote(self, meta: &Meta) -> bool {
        self.key_in(meta).is_some()
    }

    /// The key that a session was created for. A fork has the key of its source.
    pub(crate) fn key_in(self, meta: &Meta) -> Option<JsonBuf> {
        exact::parse(&meta.json().get(self.name())?.as_verbatim()?)
    }
}
