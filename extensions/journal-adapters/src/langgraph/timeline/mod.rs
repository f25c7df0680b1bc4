//! What happened in a thread, worked out from its checkpoints and writes.
//!
//! The agent events in a thread's session can't tell that. They are written as values are first stored, so
//! they know nothing of subgraphs, interrupts or branches.
//!
//! | Module | Its part |
//! |---|---|
//! | `turns` | The turns and items that a caller gets |
//! | `steps` | A thread's checkpoints and writes, as its records have them |
//! | `messages`, `known` | Finding the messages in a value; telling a new message from another form of an old one |
//! | `responses` | The responses of models, each once |
//! | `tasks`, `runs` | What a task asked, was told and raised; the live branch, and where each subgraph ran |
//! | `drafts`, `walk` | A turn while it is being put together; going through the steps |

mod drafts;
mod known;
mod messages;
mod responses;
mod runs;
mod steps;
mod tasks;
mod turns;
mod walk;

use journal_core::Record;
use journal_fs::{Meta, Reader};

pub use self::responses::Response;
use self::steps::Steps;
pub use self::turns::{Call, Item, ItemKind, Outcome, Run, Status, Subgraph, Turn};
use crate::framework::Framework;

/// What happened in a thread. It needs no serializer, and loads none of the user's classes.
///
/// ```
/// use journal_adapters::langgraph::timeline::TimelineBuilder;
///
/// # let base = tempfile::tempdir()?;
/// # let store = journal_chain::store(&base);
/// # store.open("langgraph-42", Default::default())?.close()?;
/// let reader = store.reader("langgraph-42")?;
/// let mut builder = TimelineBuilder::new(&reader);
/// for record in reader.records(..)? {
///     builder.add(&record?);
/// }
/// for turn in builder.finish().turns {
///     println!("{:?}: {:?}", turn.run.prompt, turn.run.status);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Timeline {
    /// The turns, oldest first, with those of abandoned branches.
    pub turns: Vec<Turn>,
    /// Each response that says how many tokens it used.
    pub responses: Vec<Response>,
    /// Whether some records are encrypted. Nothing is known of what they hold.
    pub is_encrypted: bool,
    /// Whether some records or values are malformed or missing, as they are after a salvage.
    pub is_incomplete: bool,
}

/// Takes in a session's records in order, and makes a [`Timeline`] of them.
pub struct TimelineBuilder<'a>(Steps<'a>);

impl std::fmt::Debug for TimelineBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TimelineBuilder").finish_non_exhaustive()
    }
}

impl<'a> TimelineBuilder<'a> {
    /// A builder for the records of `reader`.
    pub fn new(reader: &'a Reader) -> Self {
        Self(Steps::new(reader))
    }

    /// A builder, if the session of `reader` and `meta` was made for a thread or has the name of one.
    pub fn if_thread(reader: &'a Reader, meta: Option<&Meta>) -> Option<Self> {
        let is_thread = reader.id().as_str().starts_with(&Framework::LangGraph.prefix())
            || meta.is_some_and(|meta| Framework::LangGraph.key_in(meta).is_some());
        is_thread.then(|| Self::new(reader))
    }

    /// Takes in the next record.
    pub fn add(&mut self, record: &Record) {
        self.0.add(record);
    }

    /// What the records so far say.
    pub fn finish(mut self) -> Timeline {
        self.0.finish();
        let (turns, responses) = walk::walk(&self.0);
        let (is_encrypted, is_incomplete) = (self.0.is_encrypted, self.0.is_incomplete.get());
        Timeline { turns, responses, is_encrypted, is_incomplete }
    }
}
