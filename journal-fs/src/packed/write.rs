//! Writing a segment's packed form.

use std::io;

use memchr::memrchr;

use super::table::Table;
use crate::disk::DiskFile;
use crate::threads::map_on_all_cores;

const LEVEL: i32 = 3;

/// A larger frame packs better, and a reader that wants one line of it must unpack more.
const FRAME_BYTES: u64 = 2 << 20;

/// A listing reads the two ends of a session, and a search checks the link from each segment to the
/// next. So the frames at a segment's ends are small.
const END_FRAME_BYTES: u64 = 80 << 10;

/// How many frames are packed side by side.
const FRAMES_AT_A_TIME: usize = 4;

/// Packs the first `len` bytes of `plain` into `packed`, which is empty.
pub(crate) fn write(
    plain: &(dyn DiskFile + 'static),
    len: u64,
    packed: &(dyn DiskFile + 'static),
) -> io::Result<()> {
    let (mut table, mut read, mut written) = (Table::default(), 0, 0);
    while read < len {
        let mut contents = Vec::new();
        while read < len && contents.len() < FRAMES_AT_A_TIME {
            let mut content = vec![0; frame_bytes(read, len) as usize];
            if plain.fill(&mut content, read)? < content.len() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // If frames end where lines do, a frame that is lost takes no line of another with it.
            content.truncate(memrchr(b'\n', &content).map_or(content.len(), |newline| newline + 1));
            read += content.len() as u64;
            contents.push(content);
        }
        for (content, frame) in contents.iter().zip(map_on_all_cores(&contents, 2, |it| pack(it))) {
            let (frame, start) = (frame?, written);
            packed.put(&frame, start).map_err(|(error, _)| error)?;
            written += frame.len() as u64;
            table.push(start..written, content.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        }
    }
    packed.put(&table.encode(), written).map_err(|(error, _)| error)
}

/// The most bytes for the frame that starts at byte `start`.
fn frame_bytes(start: u64, len: u64) -> u64 {
    match len - start {
        left if left <= 2 * END_FRAME_BYTES => left,
        _ if start == 0 => END_FRAME_BYTES,
        left => FRAME_BYTES.min(left - END_FRAME_BYTES),
    }
}

fn pack(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut packer = zstd::bulk::Compressor::new(LEVEL)?;
    packer.include_checksum(true)?;
    packer.compress(content)
}
