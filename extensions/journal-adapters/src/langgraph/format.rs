//! The names and sizes in a thread's records. `docs/python-format.md` describes the whole format.

use crate::framework::Framework;

/// The key of a record under which it has all that is LangGraph's.
pub const KEY: &str = Framework::LangGraph.name();

/// The type of a record that holds a checkpoint.
pub const CHECKPOINT: &str = "langgraph_checkpoint";
/// The type of a record that holds the writes of one task.
pub const WRITES: &str = "langgraph_writes";
/// The type of a record that adds entries to a transcript.
pub const TRANSCRIPT: &str = "langgraph_transcript";
/// The type of a record that holds only values.
pub const NODES: &str = "langgraph_nodes";
/// Every type of record.
pub const TYPES: [&str; 4] = [CHECKPOINT, WRITES, TRANSCRIPT, NODES];

/// Every key that is written below [`KEY`], apart from those of a blob's reference. A user's dict is
/// stored as an array, so it adds no keys.
pub const KEYS: &[&str] = &[
    "base64",
    "channels",
    "checkpoint",
    "digest",
    "entries",
    "entry",
    "ext",
    "file",
    "float",
    "fork",
    "history",
    "is",
    "key",
    "kind",
    "map",
    "metadata",
    "nodes",
    "ns",
    "of",
    "padded",
    "parent",
    "ref",
    "run",
    "sealed",
    "step",
    "text",
    "utf8",
];

/// The keys in a value whose numbers are those of other values, of versions and of types.
pub const NUMBER_KEYS: [&str; 5] = ["ext", "padded", "ref", "run", "text"];

/// How many digits a channel's version has.
pub const PADDED_DIGITS: usize = 32;

/// A string or bytes of this length go into a blob.
pub const MIN_BLOB_BYTES: usize = 1 << 20;
