//! Reading a transcript: its lines, its compression and its format.

pub(crate) mod detect;
pub(crate) mod lines;
pub(crate) mod opening;
pub(crate) mod transcript;
pub(crate) mod unpack;
