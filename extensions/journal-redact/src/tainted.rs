//! Finding the hashes and names that were made from a match.
//!
//! A hash that covers a secret would let anyone test guesses at it. An agent that ran `verify` has
//! such a hash in its records. An adapter's session is named after the user's id, with a hash of that.

use std::collections::HashSet;
use std::ops::Range;

use journal_core::{Checkpoint, Digest, Record};

/// How many hex digits of a hash are enough to recognise it.
const HASH_PREFIX: usize = 16;

/// The texts that count as matches, though the pattern doesn't find them.
#[derive(Default)]
pub(crate) struct Tainted {
    /// The start of each hash.
    hashes: HashSet<u64>,
    /// Whether any hash counts: a salvage keeps a line as text, with the hashes of an older chain.
    pub has_all_hashes: bool,
    names: Vec<String>,
}

impl Tainted {
    pub fn add_hash(&mut self, hash: &Digest) {
        self.hashes.extend(hash_prefix(hash.as_str()));
    }

    /// Adds the hashes of `record` and of its snapshot. Call it before the record is redacted.
    pub fn add_hashes_of(&mut self, record: &Record) {
        let hashes = [record.hash(), Checkpoint::file_of(record).map(|file| file.hash())];
        hashes.iter().flatten().for_each(|hash| self.add_hash(hash));
        self.has_all_hashes = record.event_type().is_some_and(|name| name == "salvaged_line");
    }

    /// Adds a session's name, and the hashes in it.
    pub fn add_name(&mut self, name: &str) {
        self.hashes.extend(name.split(|it: char| !it.is_ascii_hexdigit()).filter_map(hash_prefix));
        if !self.names.iter().any(|known| known == name) {
            self.names.push(name.to_owned());
        }
    }

    /// Their places in `text`, in no order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.hashes_in(text);
        for name in &self.names {
            let places = text.match_indices(name).map(|(at, _)| at..at + name.len());
            found.extend(places.filter(|it| !text[it.end..].starts_with(char::is_alphanumeric)));
        }
        found
    }

    /// The runs of hex digits in `text` that start as one of the hashes does.
    fn hashes_in(&self, text: &str) -> Vec<Range<usize>> {
        let (mut found, mut start) = (Vec::new(), 0);
        if self.hashes.is_empty() && !self.has_all_hashes {
            return found;
        }
        // Looking at a window from its end skips ordinary text a window at a time.
        while let Some(window) = text.as_bytes().get(start..start + HASH_PREFIX) {
            if let Some(last_other) = window.iter().rposition(|byte| !byte.is_ascii_hexdigit()) {
                start += last_other + 1;
                continue;
            }
            let len = text[start..].bytes().take_while(u8::is_ascii_hexdigit).count();
            let is_known = hash_prefix(&text[start..]).is_some_and(|it| self.hashes.contains(&it));
            if is_known || (self.has_all_hashes && len == 64) {
                found.push(start..start + len);
            }
            start += len;
        }
        found
    }
}

fn hash_prefix(hex: &str) -> Option<u64> {
    u64::from_str_radix(hex.get(..HASH_PREFIX)?, 16).ok()
}
