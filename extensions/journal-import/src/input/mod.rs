//! Reading a transcript: its lines, its compression and its format.

mod lines;
mod opening;
mod transcript;
mod unpack;

pub(crate) use lines::ReadPosition;
pub use lines::{Input, InputLine};
pub(crate) use opening::Opening;
pub(crate) use transcript::{OPENING_BYTES, Transcript};
