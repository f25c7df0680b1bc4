//! The tools' folders: where they are, what lies beside a transcript, and which session a file is.
//!
//! What every tool has is in its [`Layout`](journal_transcript::Layout). The modules here add what only
//! one tool does, such as Claude Code's side folders.

mod background;
pub(crate) mod codex;
mod folders;
pub(crate) mod paths;
pub(crate) mod session_names;
pub(crate) mod side_folder;
mod titles;

pub(crate) use background::Originals;
pub(crate) use folders::home_of;
pub use folders::tool_folders;
pub(crate) use paths::FileStamp;
pub(crate) use side_folder::{SideFile, SideFolder};
pub(crate) use titles::{Title, Titles};
