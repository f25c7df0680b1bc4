//! Hashing one line.
//!
//! A stored line is the canonical form with `hash` in its sorted place. So the bytes to hash are
//! the line less that member, and neither sealing nor checking needs a second copy.

use std::ops::Range;
use std::path::Path;

use journal_core::{Digest, Event, EventError, Line, Stamp};
use journal_fs::{Flaw, Seal, Store};
use sha2::{Digest as _, Sha256};

use crate::canonical::{is_canonical, respell};

const HASH_KEY: &str = "\"hash\":";

/// A store that creates chained journals, unless told otherwise, and opens both kinds.
pub fn store(base: impl AsRef<Path>) -> Store {
    Store::new(base).with_seal(ChainSeal)
}

/// The SHA-256 chain of the stored format. [`store`] gives a store that has it. Name it yourself to check
/// lines from elsewhere with a [`LineChecker`](journal_fs::LineChecker).
#[derive(Clone, Copy, Debug, Default)]
pub struct ChainSeal;

impl Seal for ChainSeal {
    fn seal(
        &self,
        event: &Event,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Digest, EventError> {
        let respelled = event.respell_floats(respell)?;
        let stamp = Stamp { prev_hash: stamp.prev_hash.or(Some(&Digest::GENESIS)), ..*stamp };
        let start = out.len();
        let member = respelled.as_ref().unwrap_or(event).write_record(&stamp, out);
        let hash = hash_without(&out[start..], member.start - start..member.end - start);
        let hex = member.start + HASH_KEY.len() + 1;
        out[hex..hex + 64].copy_from_slice(hash.as_hex());
        Ok(hash)
    }

    fn check<'a>(&self, text: &'a str) -> Result<Line<&'a str>, Flaw> {
        let line = Line::scan_normal(text, is_canonical)?;
        let value = line.hash_span();
        let stored = text.as_bytes().get(value.start + 1..value.end.saturating_sub(1));
        // `id` sorts after `hash`, so a comma follows.
        let member = || value.start - HASH_KEY.len()..value.end + 1;
        let matches = text.as_bytes()[value.start] == b'"'
            && stored
                .is_some_and(|stored| stored == hash_without(text.as_bytes(), member()).as_hex());
        if matches { Ok(line) } else { Err(Flaw::WrongHash) }
    }
}

/// What stands in for a record's hash in a plain journal, whose records have none. `previous` is the result
/// for the line before, or [`Digest::GENESIS`] at the first line.
pub fn running_hash(previous: &Digest, line: &str) -> Digest {
    let hasher = Sha256::new().chain_update(previous.as_hex()).chain_update(line);
    Digest::from_bytes(hasher.finalize().into())
}

#[inline]
fn hash_without(line: &[u8], member: Range<usize>) -> Digest {
    let hasher =
        Sha256::new().chain_update(&line[..member.start]).chain_update(&line[member.end..]);
    Digest::from_bytes(hasher.finalize().into())
}
