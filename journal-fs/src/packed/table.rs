//! The seek table of zstd's seekable form: a skippable frame at the end of the file, which lists the
//! sizes of all the others.

use std::ops::Range;

/// The most that a frame may unpack to, and the most that a file may.
pub(crate) const MAX_FRAME_BYTES: usize = 4 << 20;
pub(crate) const MAX_UNPACKED_BYTES: u64 = 1 << 30;
const MAX_FRAMES: usize = 1 << 16;

const SKIPPABLE_MAGIC: u32 = 0x184d_2a5e;
const SEEKABLE_MAGIC: u32 = 0x8f92_eab1;
const HEADER_BYTES: usize = 8;
const ENTRY_BYTES: usize = 8;
pub(super) const FOOTER_BYTES: usize = 9;

/// The most bytes that a frame may take up in the file.
pub(super) fn max_stored_bytes() -> usize {
    zstd::zstd_safe::compress_bound(MAX_FRAME_BYTES)
}

/// Where a frame lies in the file, and where its content lies in the segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    /// It is empty for a part of the file that can't be unpacked.
    pub stored: Range<u64>,
    pub plain: Range<u64>,
}

/// The frames of a file, in order.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Table(pub Vec<Frame>);

impl Table {
    pub fn plain_len(&self) -> u64 {
        self.0.last().map_or(0, |frame| frame.plain.end)
    }

    /// Adds a frame. Returns `None` if that passes a limit.
    pub fn push(&mut self, stored: Range<u64>, plain_bytes: usize) -> Option<()> {
        let plain = self.plain_len()..self.plain_len() + plain_bytes as u64;
        let fits = (1..=MAX_FRAME_BYTES).contains(&plain_bytes)
            && stored.end - stored.start <= max_stored_bytes() as u64
            && plain.end <= MAX_UNPACKED_BYTES
            && self.0.len() < MAX_FRAMES;
        fits.then(|| self.0.push(Frame { stored, plain }))
    }

    /// The frame that holds this byte of the segment.
    pub fn frame_at(&self, byte: u64) -> Option<&Frame> {
        self.0.get(self.0.partition_point(|frame| frame.plain.end <= byte))
    }

    /// The length of the table that ends in `footer`.
    pub fn stored_len(footer: &[u8; FOOTER_BYTES]) -> Option<usize> {
        let frames = u32::from_le_bytes(*footer.first_chunk()?) as usize;
        (1..=MAX_FRAMES)
            .contains(&frames)
            .then(|| HEADER_BYTES + frames * ENTRY_BYTES + FOOTER_BYTES)
    }

    /// Reads the table that starts at byte `start` of its file. It must be the one that
    /// [`encode`](Self::encode) gives, and account for every byte before it.
    pub fn decode(bytes: &[u8], start: u64) -> Option<Self> {
        let entries = bytes.get(HEADER_BYTES..bytes.len().checked_sub(FOOTER_BYTES)?)?;
        let (mut table, mut at) = (Self::default(), 0);
        for entry in entries.as_chunks::<ENTRY_BYTES>().0 {
            let end = at + u64::from(u32::from_le_bytes(*entry.first_chunk()?));
            table
                .push(at..end, u32::from_le_bytes(*entry.last_chunk()?) as usize)
                .filter(|()| end > at)?;
            at = end;
        }
        (at == start && table.encode() == bytes).then_some(table)
    }

    pub fn encode(&self) -> Vec<u8> {
        let size = |range: &Range<u64>| (range.end - range.start) as u32;
        let mut words = vec![SKIPPABLE_MAGIC, (self.0.len() * ENTRY_BYTES + FOOTER_BYTES) as u32];
        words.extend(self.0.iter().flat_map(|frame| [size(&frame.stored), size(&frame.plain)]));
        words.push(self.0.len() as u32);
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        // No checksums are in the table, since each frame has its own.
        bytes.push(0);
        bytes.extend(SEEKABLE_MAGIC.to_le_bytes());
        bytes
    }
}
