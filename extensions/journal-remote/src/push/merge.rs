//! When to merge small parts, so that a pull needs few requests and a push few bytes.
//!
//! A manifest lists up to [`MAX_LOOSE`] **loose** parts. When there is no room for another, the
//! newest of them that were merged equally often become one. Once they add up to [`SEAL_BYTES`] they
//! are merged for the last time and **sealed**: they move to the index. So a push never sends more
//! than that much again, and a pull makes a few requests for each such amount.

use crate::layout::Part;

const MAX_LOOSE: usize = 16;
const SEAL_BYTES: u64 = 1 << 20;
/// An oldest part of this size is worth a request of its own, and is not sent again.
const LARGE_BYTES: u64 = SEAL_BYTES / 4;

/// What to do with new records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How many loose parts stay as they are. The rest go into the new part.
    pub keep: usize,
    /// The new part's count of merges.
    pub merges: u8,
    /// Whether the kept parts and the new one are then sealed.
    pub seal: bool,
}

pub fn plan(loose: &[Part], new_bytes: u64) -> Plan {
    let large = loose.iter().take_while(|part| part.object.bytes >= LARGE_BYTES).count();
    let seal = loose.iter().map(|part| part.object.bytes).sum::<u64>() + new_bytes >= SEAL_BYTES;
    let keep = match loose.last() {
        _ if seal => large,
        Some(newest) if loose.len() >= MAX_LOOSE => {
            let peers = loose.iter().rev().take_while(|part| part.merges == newest.merges);
            large.max(loose.len() - peers.count())
        }
        _ => loose.len(),
    };
    let merges = loose[keep..].iter().map(|part| part.merges.saturating_add(1)).max();
    Plan { keep, merges: merges.unwrap_or(0), seal }
}

#[cfg(test)]
mod tests {
    use journal_core::Offset;

    use super::*;
    use crate::layout::Object;

    #[test]
    fn ten_thousand_pushes_leave_few_parts_and_send_each_byte_a_few_times() {
        // The size of a push, the most parts at any time, and how often a byte is sent on average.
        let table = [(40, 16, 5.5), (400, 28, 4.5), (4_000, 130, 3.5), (400_000, 10_000, 1.0)];
        for (size, most_parts, most_copies) in table {
            let (mut loose, mut sealed, mut sent) = (Vec::<Part>::new(), 0, 0);
            let nothing = Object::of(b"");
            for _ in 0..10_000 {
                let Plan { keep, merges, seal } = plan(&loose, size);
                let bytes = size + loose.drain(keep..).map(|part| part.object.bytes).sum::<u64>();
                assert!(bytes < size + SEAL_BYTES);
                sent += bytes;
                let object = Object { bytes, ..nothing };
                loose.push(Part {
                    first: Offset::FIRST,
                    last: Offset::FIRST,
                    merges,
                    zstd: true,
                    object,
                });
                if seal {
                    sealed += loose.drain(..).count();
                }
                assert!(loose.len() <= MAX_LOOSE);
                assert!(sealed + loose.len() <= most_parts, "{size}: {sealed} sealed");
            }
            let copies = sent as f64 / (size * 10_000) as f64;
            assert!(copies <= most_copies, "{size}: {copies}");
        }
    }
}
