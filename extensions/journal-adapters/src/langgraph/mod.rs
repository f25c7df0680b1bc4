//! The threads of LangGraph. Each is a session of checkpoints and writes, whose values are stored once.
//!
//! [`Saver`] has the calls. It takes and gives the caller's own objects, which a [`Serializer`] turns into
//! [`Values`] and back.

// Each module uses only those that are listed before it:
//
// | Module | Its part |
// |---|---|
// | `format`, `entries` | The names in a record; the checkpoints, writes and transcript entries that records hold |
// | `values/` | Values, taken apart into numbered nodes |
// | `records` | Entries and nodes as records, and back |
// | `transcripts`, `index` | The rules of a `TranscriptChannel`; finding an entry |
// | `serializer`, `thread` | The caller's side; one thread during a call, with the rules of a `DeltaChannel` |
// | `putting`, `copying`, `pruning` | Storing a checkpoint; copying some; choosing which to delete |
// | `timeline/` | What happened in a thread, for a reader who has no serializer |
// | `saver`, `staged`, `listing`, `words` | The calls; a write in two steps; listing threads by their summaries; what a redaction leaves alone |

mod copying;
mod entries;
pub mod format;
mod index;
mod listing;
mod pruning;
mod putting;
mod records;
mod saver;
mod serializer;
mod staged;
mod thread;
pub mod timeline;
mod transcripts;
mod values;
pub(crate) mod words;

pub use entries::{ChannelHistory, Held, NodeId, TranscriptEntry, TranscriptRef, Write};
pub use listing::{ListedThread, ThreadQuery};
pub use putting::{NewChannel, NewCheckpoint};
pub(crate) use records::is_sealed;
pub use saver::{Checkpoint, MetadataFilter, Saver, ThreadId};
pub use serializer::{CheckpointFacts, MetadataFacts, Serializer};
pub use staged::{Change, StagedWrite};
pub use transcripts::TranscriptWrite;
pub use values::{Cipher, DictPart, Element, Parts, Serialized, Values};
