//! Giving an imported transcript back: as lines, or as the tool's own files.

mod files;
mod lines;
mod mirror;
mod output;

pub use lines::{Export, stored_line};
