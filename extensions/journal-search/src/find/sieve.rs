//! The work of the threads: picking the records that have any of the words, and looking for each in those.

use std::ops::ControlFlow::{self, Continue};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use journal_core::Line;
use journal_fs::threads::Emit;
use journal_fs::{Reader, Sieve, Skim};

use super::tally::Mention;
use crate::plan::Plan;
use crate::query::Query;
use crate::records::{Found, RecordSearch};

/// A session that is being read.
pub(super) struct Session {
    pub plan: Plan,
    /// For each word, the lowest offset at which any thread has found it so far.
    first_found: Vec<AtomicU64>,
}

impl Session {
    pub fn new(reader: &Reader, any: &Query, words: usize) -> Self {
        let first_found = (0..words).map(|_| AtomicU64::new(u64::MAX)).collect();
        Self { plan: Plan::new(reader, any), first_found }
    }
}

impl AsRef<Skim> for Session {
    fn as_ref(&self) -> &Skim {
        &self.plan.skim
    }
}

/// What a thread found in a record.
pub(super) enum InRecord {
    /// A mention for each word. At least one is not empty.
    Words(Vec<Mention>),
    /// A blob or a snapshot that the record names.
    File(Found),
}

#[derive(Clone)]
pub(super) struct WordSearch {
    any: RecordSearch,
    each: Vec<(Query, RecordSearch)>,
}

impl WordSearch {
    pub fn new(any: &Query, each: &[Query]) -> Self {
        let each = each.iter().map(|query| (query.clone(), RecordSearch::new(query))).collect();
        Self { any: RecordSearch::new(any), each }
    }
}

impl Sieve for WordSearch {
    type Session = Session;
    type Found = InRecord;

    fn pick(&mut self, session: &Session, lines: &[u8], picked: &mut Vec<usize>) {
        self.any.pick(&session.plan, lines, picked);
    }

    fn read(
        &mut self,
        Session { plan, first_found }: &Session,
        record: &Line<&str>,
        emit: Emit<'_, InRecord>,
    ) -> ControlFlow<()> {
        let (offset, is_source_line) = (record.offset().get(), record.is_source_line());
        let mut mentions = Vec::with_capacity(self.each.len());
        for ((query, search), first_found) in self.each.iter_mut().zip(first_found) {
            let mut mention = Mention::default();
            // Source lines are most of an import's bytes, and count only for a word that is nowhere else.
            let is_needed = !is_source_line || offset < first_found.load(Relaxed);
            if is_needed && query.matcher.may_match_stored(record.line()) {
                let _ = search.read(plan, record, &mut |found| match found {
                    Found::Hit(hit) if query.filter.wants(&hit.label) => mention.add(hit),
                    _ => Continue(()),
                });
            }
            if !mention.is_empty() {
                first_found.fetch_min(offset, Relaxed);
            }
            mentions.push(mention);
        }
        if !mentions.iter().all(Mention::is_empty) {
            emit(InRecord::Words(mentions))?;
        }
        let names_a_file = (plan.wants_snapshots && record.is_pointer())
            || (plan.wants_blobs && !record.blobs().is_empty());
        if !names_a_file {
            return Continue(());
        }
        self.any.read(plan, record, &mut |found| match found {
            Found::Hit(_) => Continue(()),
            file => emit(InRecord::File(file)),
        })
    }
}
