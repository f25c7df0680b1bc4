//! Making a new session from another: a fork, a salvage, or its events appended.

mod draft;
mod events;
mod fork;
mod restamp;
mod salvage;

pub use events::EventLines;
pub use fork::{Fork, ForkOptions, Forked, fork};
pub use restamp::Restamper;
pub use salvage::{Salvaged, Span, Unreadable, salvage};
