//! The built-in folds.

mod applied;
mod summary;
mod transcript;

pub use applied::{Applied, AppliedState};
pub use summary::{Summary, SummaryState};
pub use transcript::{Conversation, Item, ItemType, Outcome, Transcript, Turn, TurnStatus};

pub(crate) use applied::{has_type_tag, warn_if_stand_in};
