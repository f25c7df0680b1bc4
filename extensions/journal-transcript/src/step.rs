//! What a transcript's line says, in terms that the formats share.

use std::sync::Arc;

use journal_core::{Json, JsonBuf};
use serde::{Deserialize, Serialize};

/// How many lines after its result a call may be logged.
pub(crate) const MAX_EARLY_LINES: u64 = 64;

/// What one line says.
#[derive(Debug, Default)]
pub(crate) struct ParsedLine {
    /// Its time in microseconds, if it has one.
    pub ts: Option<i64>,
    /// The tool's own id of the session, if the line has it.
    pub session: Option<String>,
    /// The branch, unless it is `main`.
    pub branch: Option<Arc<str>>,
    /// Whether the file shows the line to be a copy from another session.
    pub inherited: bool,
    pub steps: Vec<Step>,
}

/// One thing that happened in a conversation. Steps name earlier lines by their numbers.
#[derive(Debug)]
pub(crate) enum Step {
    Prompt(Text),
    /// A prompt that reached the model while it was at work, and didn't stop it.
    Steering(Text),
    /// Text, such as a slash command, that is a prompt only if the model goes on to answer it.
    /// Otherwise it counts as injected.
    PossiblePrompt(Text),
    /// Text that counts as injected unless it is [restated](Self::Restated).
    Unconfirmed(Text),
    /// The text that waits is no prompt.
    Withdrawn,
    /// The command that waits has printed something. It stays a possible prompt only if it may have
    /// given the model work, as `/goal TEXT` does.
    CommandRan,
    /// The text that waits is the prompt of the next step, which takes over its pictures.
    Restated,
    /// Text that the model was sent, and that is no prompt.
    Injected(Text),
    /// Injected text that the model may answer in a turn of its own, such as a notification.
    Notice(Text),
    /// The model has begun a response.
    Responding,
    Message(String),
    Reasoning(String),
    Call {
        id: Option<String>,
        name: String,
        arguments: JsonBuf,
    },
    Result(ToolResult),
    /// Tokens that no earlier step has counted. `id` is the same in every copy of the response.
    Usage {
        model: Option<String>,
        id: ResponseId,
        tokens: Usage,
    },
    /// The model in use, which need not have changed.
    Model(String),
    /// Any other setting, and its new value.
    Setting(String, Option<String>),
    End(Ending),
    /// The turn is over, and the source doesn't say how it ended.
    UnmarkedEnd,
    /// The conversation goes back to how it was just before this line.
    Rewind(u64),
    Compaction {
        summary: String,
        keep: Keep,
    },
    /// From now on the model is sent `replacement`, or nothing, for what `line` gave: that many
    /// `items`, or else a prompt or injected text.
    Edit {
        line: u64,
        items: Option<u64>,
        replacement: Option<String>,
    },
}

/// What a tool returned.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    /// The id of its call.
    pub id: Option<String>,
    pub name: Option<String>,
    pub text: Text,
    pub is_error: bool,
}

/// The hash that names a response.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResponseId {
    pub hash: u64,
    /// Whether the conversation's text went into it, because the tool gives the response no id of its
    /// own. An edit of the file then changes it.
    pub depends_on_text: bool,
}

/// What stays in the context beside a compaction's summary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Keep {
    Nothing,
    FromLine(u64),
    Prompts,
}

/// Text with its pictures and, unless the user typed it, where it came from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Text {
    pub words: String,
    /// A `$blob` value for each picture or file.
    pub attachments: Vec<JsonBuf>,
    /// The kind of source, such as `teammate`.
    pub origin: Option<String>,
    /// Which source of that kind, such as the teammate's name.
    pub sender: Option<String>,
    /// The role in which the model is sent it, unless that is the user's.
    pub role: Option<String>,
}

impl Text {
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), ..Self::default() }
    }

    pub fn with_origin(self, origin: &str) -> Self {
        Self { origin: Some(origin.to_owned()), ..self }
    }

    pub fn is_blank(&self) -> bool {
        self.words.trim().is_empty()
    }
}

/// Whether `words` start like a slash command, and not like a path.
pub(crate) fn is_command(words: &str) -> bool {
    let name = words.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| name.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it)))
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
        Self::of(usage.pick(keys))
    }

    pub fn of(counts: [Option<Json<'_>>; 4]) -> Self {
        Self(counts.map(|count| count.and_then(whole_number).unwrap_or(0)))
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }

    /// By how much each count is above that of `other`.
    pub fn beyond(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_sub(other.0[index])))
    }

    /// The counts that describe the request, and so are known before the response is.
    pub fn of_request(self) -> Self {
        let [input, _, read, written] = self.0;
        Self([input, 0, read, written])
    }

    pub fn to_json(self) -> JsonBuf {
        let keys = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];
        JsonBuf::object(keys.into_iter().zip(self.0))
    }
}

/// A count, also where a proxy or a script has written it as `12.0` or `"12"`.
pub(crate) fn whole_number(count: Json<'_>) -> Option<u64> {
    count.as_u64().or_else(|| Some(count.to_text().parse::<f64>().ok()? as u64))
}
