//! The calls of `journal-adapters`, with Python's objects.
//!
//! Each method here is one call of that crate, made without the GIL. The crate takes the GIL again, through
//! its `Host` trait, for each run of work on objects.

mod claude;
mod host;
mod langgraph;
mod openai;
mod sessions;

pub use claude::Transcripts;
pub use langgraph::Saver;
pub use openai::{Conversation, End};
pub use sessions::{Sessions, finish_writes};
