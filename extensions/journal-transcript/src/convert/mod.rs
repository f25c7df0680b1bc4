//! Turning a transcript's lines into the records of a session.

mod converter;
mod glued;
mod lines;
mod reread;

pub use converter::Converter;
pub use lines::{Batch, read_heading};
pub use reread::reread;
