//! What a transcript's line says, in terms that the formats share.

use std::sync::Arc;

use journal_core::{Json, JsonBuf};
use serde::{Deserialize, Serialize};

/// What one line says.
#[derive(Debug, Default)]
pub(crate) struct ParsedLine {
    /// The tool's own id of the session, if the line has it.
    pub session: Option<String>,
    /// The branch, unless it is `main`.
    pub branch: Option<Arc<str>>,
    pub steps: Vec<Step>,
}

/// One thing that happened in a conversation.
#[derive(Debug)]
pub(crate) enum Step {
    Prompt(String),
    /// A prompt that reached the model while it was at work, and didn't stop it.
    Steering(String),
    /// Text, such as a slash command, that is a prompt only if the model goes on to answer it.
    /// `None` withdraws it.
    PossiblePrompt(Option<String>),
    Message(String),
    Reasoning(String),
    /// A call with no id gets no result.
    Call {
        id: Option<String>,
        name: String,
        arguments: JsonBuf,
    },
    Result {
        id: Option<String>,
        name: Option<String>,
        text: String,
        is_error: bool,
    },
    /// Tokens that no earlier step has counted.
    Usage(Usage),
    End(Ending),
    /// The turn is over, and the source doesn't say how it ended.
    UnmarkedEnd,
    /// The user went back in the conversation. It has the name and value of the payload field that
    /// says where to.
    Rewind(&'static str, JsonBuf),
}

/// How a turn ended.
#[derive(Debug)]
pub(crate) enum Ending {
    Completed,
    /// The work goes on in the next turn.
    Continued,
    Canceled(String),
    Failed(String),
}

/// Counts of tokens that don't overlap: input, output, cache reads and cache writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage(pub [u64; 4]);

impl Usage {
    /// Reads the counts from an object that has them under `keys`.
    pub fn read(usage: Json<'_>, keys: [&str; 4]) -> Self {
        Self(usage.pick(keys).map(|count| count.and_then(whole_number).unwrap_or(0)))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }

    /// By how much each count is above that of `other`.
    pub fn beyond(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_sub(other.0[index])))
    }

    pub fn to_json(self) -> JsonBuf {
        let keys = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];
        JsonBuf::object(keys.into_iter().zip(self.0))
    }
}

/// A count, also where a proxy or a script has written it as `12.0` or `"12"`.
fn whole_number(count: Json<'_>) -> Option<u64> {
    count.as_u64().or_else(|| Some(count.to_text().parse::<f64>().ok()? as u64))
}
