//! The built-in folds, and the form in which any fold can be chosen at run time.

mod applied;
mod built_in;
mod context;
mod conversation;
mod dynamic;
mod rules;
mod splice;
mod summary;
mod transcript;
mod transcript_json;

pub use applied::{Applied, AppliedState};
pub use built_in::{BUILT_IN, DEFAULT, EXTERNAL, built_in};
pub use context::{Context, ContextItem, ContextItemType, ContextState};
pub use conversation::{Item, ItemType, Outcome, Turn, TurnStatus};
pub use dynamic::{BoxedFold, DynFold, WithState};
pub use summary::{Summary, SummaryState};
pub use transcript::{Conversation, Transcript};

pub(crate) use built_in::{built_in_to_save, rules};
pub(crate) use dynamic::{External, apply, load, restorable_snapshot};
pub(crate) use summary::MAX_PROMPT_CHARS;
