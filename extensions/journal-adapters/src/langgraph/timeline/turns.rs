//! The turns and items of a thread.
//!
//! They are serialized with the keys of the `transcript` fold, wherever that has the same thing to say.

use journal_core::{JsonBuf, Offset, Tokens};
use serde::{Serialize, Serializer};

/// One input to the graph, and all that came of it. A run that is resumed stays in its turn.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// What happened.
    #[serde(flatten)]
    pub run: Run,
    /// A turn of the `transcript` fold has this key. LangGraph gives a turn no id, so it is always null.
    pub(super) turn_id: Option<JsonBuf>,
    /// What its responses used, with those of its subgraphs.
    #[serde(skip_serializing_if = "is_zero")]
    pub usage: Tokens,
    /// Whether it lies on a branch that the thread's newest checkpoint does not descend from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub undone: bool,
}

fn is_zero(tokens: &Tokens) -> bool {
    tokens.total() == 0
}

/// What happened in a turn, or in one run of a subgraph.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The record at which it begins.
    pub offset: Offset,
    /// When it began, in microseconds since the Unix epoch.
    pub ts: Option<i64>,
    /// The text of its first human message. A turn that has none has the graph's input here.
    pub prompt: Option<JsonBuf>,
    /// How it stands.
    pub status: Status,
    /// What it waits for, or why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What happened in it, in order.
    pub items: Vec<Item>,
}

/// How a [`Run`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It has nodes left to run. It is running, was killed, or has stopped at a breakpoint.
    Open,
    /// It waits for the answer to an interrupt.
    Waiting,
    /// It ran to its end.
    Completed,
    /// Its task was canceled, or the thread went on without it.
    Canceled,
    /// A node raised an exception.
    Error,
}

/// One thing that happened.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Item {
    /// The record that holds it.
    pub offset: Offset,
    /// What it is.
    #[serde(flatten)]
    pub kind: ItemKind,
}

/// What an [`Item`] is.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ItemKind {
    /// Something that the assistant said.
    Message {
        /// The text.
        content: JsonBuf,
    },
    /// Something that the assistant thought.
    Reasoning {
        /// The text.
        content: JsonBuf,
    },
    /// A further human message that a subgraph was given.
    Prompt {
        /// The text.
        content: JsonBuf,
    },
    /// A message that neither the user typed nor the model wrote.
    Injected {
        /// `system`, `update_state`, or the middleware or the node that added it.
        origin: String,
        /// The text.
        content: JsonBuf,
    },
    /// A message that took the place of an earlier one with its id.
    Rewritten {
        /// The new text.
        content: JsonBuf,
    },
    /// A summary that stands in for earlier messages.
    Compaction {
        /// The text.
        #[serde(rename = "content", serialize_with = "as_payload")]
        summary: JsonBuf,
    },
    /// A tool call, with its result once there is one.
    ToolCall(Call),
    /// A result for which no call was waiting.
    ToolResult(Call),
    /// An interrupt that asks for the approval of tool calls.
    ApprovalRequested {
        /// Each call, as its tool's name and its arguments.
        summary: Vec<String>,
        /// The interrupt's value.
        content: JsonBuf,
    },
    /// The answer to a request for approval.
    ApprovalDecided {
        /// Each decision, with its reason or its edited call.
        summary: Vec<String>,
        /// The value that the run was resumed with.
        content: JsonBuf,
    },
    /// Any other interrupt.
    Interrupt {
        /// The interrupt's value.
        content: JsonBuf,
    },
    /// The answer to such an interrupt.
    Resume {
        /// The value that the run was resumed with.
        content: JsonBuf,
    },
    /// An exception that a node raised.
    Error {
        /// The tool, if the node was running one call, and otherwise the node.
        name: String,
        /// The exception.
        content: JsonBuf,
    },
    /// A subgraph that no tool call is known to have started.
    Subgraph(Subgraph),
}

/// A summary as the payload of a `compaction` event.
fn as_payload<S: Serializer>(summary: &JsonBuf, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("summary", summary)])
}

/// A tool call.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The call's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// What the model gave the tool, as a [verbatim](JsonBuf::verbatim) value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<JsonBuf>,
    /// What became of it.
    pub outcome: Outcome,
    /// What the tool returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<JsonBuf>,
    /// The record that holds the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_offset: Option<Offset>,
    /// Whether the result has the status `error`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// The subgraphs that the tool ran, such as a subagent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subgraphs: Vec<Subgraph>,
}

/// What became of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its run is open, and the result may still come.
    Pending,
    /// An interrupt holds it up.
    Waiting,
    /// It has its result.
    Answered,
    /// The tool raised an exception, which is an [item](ItemKind::Error) of its own.
    Raised,
    /// Its run ended without a result. The tool may have run.
    Unknown,
    /// The thread went on while the call waited for approval.
    NotRun,
}

/// One run of a subgraph.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Subgraph {
    /// The agent's name if it has one, and otherwise that of the node that ran it.
    pub name: String,
    /// Its `checkpoint_ns`.
    pub namespace: String,
    /// What happened.
    #[serde(flatten)]
    pub run: Run,
}
