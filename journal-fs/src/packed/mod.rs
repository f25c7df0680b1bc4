//! Packed segments: zstd frames that can be unpacked one by one, and a table of them.

mod read;
mod table;
mod write;

pub(crate) use read::Packed;
pub(crate) use table::MAX_UNPACKED_BYTES;
pub(crate) use write::write;
