//! Reporting a match once, though an import keeps text twice or more: in the agent event, and in
//! the source lines near it. A tool result that went to a side file has its start in those too.
//! A LangGraph thread keeps a short text in its event, and again in each value that has it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow::{self, Continue};

use hashlink::LruCache;
use journal_core::Offset;

use crate::blobs::BLOB;
use crate::hit::{Hit, Holder};
use crate::values::Emit;

/// How many records apart the copies of one text can be.
const NEAR: u64 = 64;
/// The most hits that are held back, and the most texts that are remembered. It bounds memory.
const MAX_HELD: usize = 20_000;
/// How much of its line, on either side, tells one match from another.
const CONTEXT_CHARS: usize = 16;

/// Holds hits back until it is known whether an event nearby has the same text. Events are always
/// reported; a source line only for text that nothing nearby has been reported for; and a thread's own
/// record only for a text that has not been reported at all.
pub(crate) struct Repeats {
    /// Each with its [fingerprint](Self::fingerprint).
    held: VecDeque<(Hit, u64)>,
    /// By fingerprint: where a text was last seen in an event, or reported from a source line.
    seen: LruCache<u64, Offset>,
    /// The texts that source lines have had. Each stands for one line of a later blob.
    in_source: LruCache<u64, ()>,
    /// The lines of events, and those that were reported from a thread's own records, each as the hash of its
    /// whole text and its number in that. So a text that differs anywhere is reported too.
    lines: LruCache<(u64, u64), ()>,
    hasher: RandomState,
}

impl Repeats {
    pub fn new() -> Self {
        Self {
            held: VecDeque::new(),
            seen: LruCache::new(MAX_HELD),
            in_source: LruCache::new(MAX_HELD),
            lines: LruCache::new(MAX_HELD),
            hasher: RandomState::new(),
        }
    }

    /// The hash of a match and the text around it, less the line number or diff mark that a tool may
    /// have put in front of one copy.
    fn fingerprint(&self, hit: &Hit) -> u64 {
        let before = hit.before.trim_start_matches(|it: char| {
            matches!(it, '0'..='9' | '→' | ':' | '+' | '-') || it.is_whitespace()
        });
        let start = before.char_indices().nth_back(CONTEXT_CHARS - 1).map_or(0, |(at, _)| at);
        let end = hit.after.char_indices().nth(CONTEXT_CHARS).map_or(hit.after.len(), |(at, _)| at);
        self.hasher.hash_one((&before[start..], &hit.matched, &hit.after[..end]))
    }

    /// Takes a session's next hit, and reports those that are now known to be no repeats.
    pub fn push(&mut self, hit: Hit, report: Emit<'_>) -> ControlFlow<()> {
        while self.held.len() >= MAX_HELD
            || self.held.front().is_some_and(|(first, _)| first.offset.plus(NEAR) < hit.offset)
        {
            self.release_oldest(report)?;
        }
        let fingerprint = self.fingerprint(&hit);
        if hit.holder == Holder::SourceLine {
            self.in_source.insert(fingerprint, ());
        } else if hit.holder == Holder::ThreadRecord {
            if self.lines.get(&line_of(&hit)).is_some() {
                return Continue(());
            }
        } else if hit.label == BLOB && self.in_source.remove(&fingerprint).is_some() {
            return Continue(());
        } else {
            self.seen.insert(fingerprint, hit.offset);
            self.lines.insert(line_of(&hit), ());
            if self.held.is_empty() {
                return report(hit);
            }
        }
        self.held.push_back((hit, fingerprint));
        Continue(())
    }

    /// Reports what is still held, at the session's end.
    pub fn finish(mut self, report: Emit<'_>) -> ControlFlow<()> {
        while !self.held.is_empty() {
            self.release_oldest(report)?;
        }
        Continue(())
    }

    fn release_oldest(&mut self, report: Emit<'_>) -> ControlFlow<()> {
        let Some((hit, fingerprint)) = self.held.pop_front() else { return Continue(()) };
        if hit.holder == Holder::ThreadRecord && self.lines.insert(line_of(&hit), ()).is_some() {
            return Continue(());
        }
        if hit.holder == Holder::SourceLine {
            if self.seen.peek(&fingerprint).is_some_and(|seen| seen.plus(NEAR) >= hit.offset) {
                return Continue(());
            }
            self.seen.insert(fingerprint, hit.offset);
        }
        report(hit)
    }
}

fn line_of(hit: &Hit) -> (u64, u64) {
    (hit.text_hash, *hit.lines.start())
}
