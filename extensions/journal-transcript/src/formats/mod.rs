//! The formats: one module for each tool.
//!
//! To add a tool, write a module that implements [`Parser`](parser::Parser), has a [`Layout`], and
//! lists its words for a redaction. Then give it a variant and a row in `format.rs`.

mod claude;
mod codex;
mod content;
mod detect;
mod format;
mod layout;
mod parser;
mod pi;
mod words;

pub use detect::{Detection, detect};
pub(crate) use format::AnyParser;
pub use format::Format;
pub use layout::Layout;
pub(crate) use parser::Sign;
