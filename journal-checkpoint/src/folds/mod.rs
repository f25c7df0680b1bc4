//! The built-in folds.

mod applied;
mod built_in;
mod context;
mod conversation;
mod json_state;
mod rules;
mod splice;
mod summary;
mod transcript;
mod transcript_json;

pub use applied::{Applied, AppliedState};
pub use built_in::{BUILT_IN, DEFAULT, EXTERNAL};
pub use context::{Context, ContextItem, ContextItemType, ContextState};
pub use conversation::{Item, ItemType, Outcome, Turn, TurnStatus};
pub use summary::{Summary, SummaryState};
pub use transcript::{Conversation, Transcript};

pub(crate) use built_in::{BuiltIn, rules};
pub(crate) use json_state::{JsonState, load};
