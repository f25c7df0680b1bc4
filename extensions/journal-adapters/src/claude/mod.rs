//! The session store of the Claude Agent SDK.
//!
//! Each transcript is a session like those that an import makes, and each subagent is another session.
//! [`Transcripts`] has the calls. It takes and gives entries as [exact JSON](crate::exact).

mod key;
mod listing;
mod mirror;
mod transcripts;

pub use key::Key;
pub use mirror::Summarizer;
pub use transcripts::{Summary, Transcripts};
