//! Keeping one very long line in memory, so that looking at a journal's end reads it only once.

use std::sync::{Arc, Mutex};

/// A shorter line is cheaper to read again than to keep.
const MIN_BYTES: usize = 1 << 20;

/// The long line that was read last.
#[derive(Default)]
pub(crate) struct LongLine(Mutex<Option<Arc<Kept>>>);

struct Kept {
    segment: u32,
    start: u64,
    bytes: Vec<u8>,
}

impl LongLine {
    fn kept(&self, segment: u32) -> Option<Arc<Kept>> {
        self.0.lock().ok()?.clone().filter(|kept| kept.segment == segment)
    }

    /// Keeps the line at `start` if it is long. No writer may be able to cut it any more.
    #[inline]
    pub fn offer(&self, segment: u32, start: u64, bytes: &[u8]) {
        if bytes.len() >= MIN_BYTES
            && let Ok(mut kept) = self.0.lock()
            && kept.as_ref().is_none_or(|kept| (kept.segment, kept.start) != (segment, start))
        {
            // The old line goes before the new one is copied, so that only one is ever held.
            *kept = None;
            *kept = Some(Arc::new(Kept { segment, start, bytes: bytes.to_vec() }));
        }
    }

    /// Fills `buffer` from byte `at` of a segment: from the kept line where they overlap, and by
    /// `read` elsewhere. Like `read`, it stops short only at the end of the file.
    pub fn fill<E>(
        &self,
        segment: u32,
        buffer: &mut [u8],
        at: u64,
        mut read: impl FnMut(&mut [u8], u64) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let Some(kept) = self.kept(segment) else { return read(buffer, at) };
        let from = kept.start.max(at);
        let to = (kept.start + kept.bytes.len() as u64).min(at + buffer.len() as u64);
        if from >= to {
            return read(buffer, at);
        }
        let (before, rest) = buffer.split_at_mut((from - at) as usize);
        let (middle, after) = rest.split_at_mut((to - from) as usize);
        let count = read(before, at)?;
        if count < before.len() {
            return Ok(count);
        }
        middle.copy_from_slice(&kept.bytes[(from - kept.start) as usize..][..middle.len()]);
        Ok(count + middle.len() + read(after, to)?)
    }
}

impl std::fmt::Debug for LongLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LongLine")
    }
}
