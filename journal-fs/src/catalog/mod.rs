//! Choosing among a store's sessions: by a prefix of the id, by descent, by directory and by date.

mod idle;
mod listed_session;
mod listing;
mod prefix;
mod selection;
mod subagents;

pub use idle::{Dating, IdleFamily};
pub use listing::Listed;
pub use selection::Selection;
pub use subagents::Subagents;
