//! Giving an imported transcript back: as lines, or as the tool's own files.

mod files;
mod lines;
mod mirror;
mod output;
mod place;
mod resume;

pub use lines::{Export, stored_line};
pub use resume::Resume;
