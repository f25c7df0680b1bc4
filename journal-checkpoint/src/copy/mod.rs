//! Making a new session from another: a fork, a redacted fork, a salvage, or its events appended.

mod blobs;
mod events;
mod fork;
mod redact;
mod restamp;
mod salvage;
mod snapshots;

pub use events::EventLines;
pub use fork::{ForkOptions, Forked, fork};
pub use salvage::{Salvaged, Span, Unreadable, salvage};
