//! Reporting a match once, though an import keeps text twice or more: in the agent event, and in
//! the source lines near it.

use std::collections::{HashMap, VecDeque};

use journal_core::Offset;

use super::matcher::Hit;
use crate::failure::Result;

/// How many records apart the copies of one text can be.
const NEAR: u64 = 64;
/// The most hits that are held or remembered, which bounds memory.
const MAX_HELD: usize = 20_000;

/// Holds hits back until it is known whether an event nearby has the same text. Events are always
/// reported; a source line only for text that nothing nearby has been reported for.
#[derive(Default)]
pub struct Repeats {
    held: VecDeque<Hit>,
    /// Where each text was last seen in an event, or reported from a source line.
    seen: HashMap<Key, Offset>,
    order: VecDeque<(Key, Offset)>,
}

/// How much of its line, on either side, tells one match from another.
const CONTEXT_CHARS: usize = 16;

/// A match and the text around it, less the line number or diff mark that a tool may have put in
/// front of one copy.
type Key = String;

fn key(hit: &Hit) -> Key {
    let before = hit.before.trim_start_matches(|it: char| {
        it.is_ascii_digit() || it.is_whitespace() || "→:+-".contains(it)
    });
    let before = before.chars().rev().take(CONTEXT_CHARS);
    before.chain(hit.matched.chars()).chain(hit.after.chars().take(CONTEXT_CHARS)).collect()
}

impl Repeats {
    pub fn push(&mut self, hit: Hit, print: &mut dyn FnMut(&Hit) -> Result<()>) -> Result<()> {
        while self.held.len() >= MAX_HELD
            || self.held.front().is_some_and(|first| first.offset.plus(NEAR) < hit.offset)
        {
            self.release(print)?;
        }
        if !hit.in_source {
            self.remember(key(&hit), hit.offset);
            if self.held.is_empty() {
                return print(&hit);
            }
        }
        self.held.push_back(hit);
        Ok(())
    }

    pub fn finish(mut self, print: &mut dyn FnMut(&Hit) -> Result<()>) -> Result<()> {
        (0..self.held.len()).try_for_each(|_| self.release(print))
    }

    fn release(&mut self, print: &mut dyn FnMut(&Hit) -> Result<()>) -> Result<()> {
        let Some(hit) = self.held.pop_front() else { return Ok(()) };
        if hit.in_source {
            let key = key(&hit);
            if self.seen.get(&key).is_some_and(|seen| seen.plus(NEAR) >= hit.offset) {
                return Ok(());
            }
            self.remember(key, hit.offset);
        }
        print(&hit)
    }

    fn remember(&mut self, key: Key, offset: Offset) {
        if self.seen.insert(key.clone(), offset) == Some(offset) {
            return;
        }
        self.order.push_back((key, offset));
        if self.order.len() > MAX_HELD
            && let Some((oldest, offset)) = self.order.pop_front()
            && self.seen.get(&oldest) == Some(&offset)
        {
            self.seen.remove(&oldest);
        }
    }
}
