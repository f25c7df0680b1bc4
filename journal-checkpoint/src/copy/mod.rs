//! Making a new session from another: a fork, a redacted fork, or a salvage.

mod blobs;
mod fork;
mod redact;
mod restamp;
mod salvage;
mod snapshots;

pub use fork::{ForkOptions, Forked, fork};
pub use salvage::{Salvaged, Span, Unreadable, salvage};
