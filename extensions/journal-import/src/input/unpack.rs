//! Reading zstd, with a limit on how much a small file may become.

use std::io::{self, BufRead, Read};

use crate::error::Error;

/// A file may unpack to this much, and [`MAX_RATIO`] times its own size on top.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 200;

/// Whether data that starts like this is zstd: a frame, or the skippable one that `pzstd` puts first.
pub(super) fn is_packed(start: &[u8]) -> bool {
    matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

#[derive(Debug, thiserror::Error)]
#[error("it unpacks to too much")]
struct PastLimit;

/// The error for a failed read of the input with this name.
pub(super) fn error(name: &str, source: io::Error) -> Error {
    match source.get_ref().is_some_and(|cause| cause.is::<PastLimit>()) {
        true => Error::UnpacksTooFar { name: name.to_owned() },
        false => Error::Read { name: name.to_owned(), source },
    }
}

/// Gives what compressed data holds, and fails once that passes the limit.
pub(super) struct Unpacker<R> {
    /// The `Take` only counts the bytes that are read.
    decoder: zstd::Decoder<'static, io::Take<R>>,
    unpacked: u64,
}

impl<R: BufRead> Unpacker<R> {
    pub fn new(packed: R) -> io::Result<Self> {
        Ok(Self { decoder: zstd::Decoder::with_buffer(packed.take(u64::MAX))?, unpacked: 0 })
    }
}

impl<R: BufRead> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::new(error.kind(), "its zstd data is cut short")
            }
            _ => error,
        })?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > FREE_BYTES + packed.saturating_mul(MAX_RATIO) {
            return Err(io::Error::other(PastLimit));
        }
        Ok(count)
    }
}
