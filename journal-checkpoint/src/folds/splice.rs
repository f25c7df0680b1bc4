//! Making many replacements in a large text at once, without a second copy of it.

use std::ops::Range;

/// A large text is given room for more than 32 MiB at once. Below that size, glibc may grow a block by
/// copying it, and keep the old copies. Room that is never written takes no memory.
const LARGE_BYTES: usize = 4 << 20;
const OWN_MAPPING_BYTES: usize = 33 << 20;

/// Where a part of the text is now, and where its replacement will be.
struct Edit {
    old: Range<usize>,
    new: Range<usize>,
}

/// Replacements that are collected from the start of a text to its end, and then applied together.
#[derive(Default)]
pub(super) struct Splice {
    edits: Vec<Edit>,
    /// What the edits put in, one after another.
    new_bytes: Vec<u8>,
    /// How much longer the text gets, or shorter.
    growth: isize,
}

impl Splice {
    /// Replaces `old`, which must lie after every earlier replacement, and returns where `new` will be.
    pub fn replace(&mut self, old: Range<usize>, new: &[u8]) -> Range<usize> {
        let start = old.start.saturating_add_signed(self.growth);
        self.growth += new.len() as isize - old.len() as isize;
        self.new_bytes.extend_from_slice(new);
        match self.edits.last_mut() {
            Some(last) if last.old.end == old.start => {
                (last.old.end, last.new.end) = (old.end, start + new.len());
            }
            _ => self.edits.push(Edit { old, new: start..start + new.len() }),
        }
        start..start + new.len()
    }

    /// Where `old` will be. It must lie after every replacement so far.
    pub fn keep(&self, old: Range<usize>) -> Range<usize> {
        old.start.saturating_add_signed(self.growth)..old.end.saturating_add_signed(self.growth)
    }

    /// Makes the replacements, moving each byte of `text` at most once.
    pub fn apply(self, text: &mut Vec<u8>) {
        let old_len = text.len();
        let new_len = old_len.saturating_add_signed(self.growth);
        if new_len > text.capacity() {
            // Left to itself, a `Vec` would double.
            let least = if new_len > LARGE_BYTES { OWN_MAPPING_BYTES } else { 0 };
            text.reserve_exact(new_len.max(old_len + old_len / 16).max(least) - old_len);
        }
        text.resize(old_len.max(new_len), 0);

        // The unchanged stretch after each edit, and where it must start. Those that move toward
        // the start go in order, and the others in reverse, so that none overwrites another.
        let stretches = self.edits.iter().enumerate().map(|(index, edit)| {
            let end = self.edits.get(index + 1).map_or(old_len, |next| next.old.start);
            (edit.old.end..end, edit.new.end)
        });
        let toward_start = stretches.clone().filter(|(from, to)| *to < from.start);
        let toward_end = stretches.rev().filter(|(from, to)| *to > from.start);
        for (from, to) in toward_start.chain(toward_end) {
            text.copy_within(from, to);
        }

        let mut new_bytes = &self.new_bytes[..];
        for edit in self.edits {
            let (bytes, rest) = new_bytes.split_at(edit.new.len());
            text[edit.new].copy_from_slice(bytes);
            new_bytes = rest;
        }
        text.truncate(new_len);
    }
}
