//! One session's reports of usage, each as an entry that can be compared with other sessions'.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use journal_core::{Json, Offset, Tokens, UsageLedger, UsageReport};

use crate::models::Models;

/// A character of each mark that a redaction leaves. An id with one no longer tells responses apart.
const REDACTION_MARKS: [char; 3] = ['[', '*', '\u{2588}'];

/// A response, or what the end of a turn reported beyond its responses.
#[derive(Debug)]
pub(crate) struct Entry {
    pub offset: Offset,
    pub ts: Option<i64>,
    pub model: Option<Arc<str>>,
    /// The hash of the response's `id`.
    pub id: Option<u64>,
    /// The same in a copy of the record, wherever that lies, and different within a session.
    pub fingerprint: u64,
    pub tokens: Tokens,
    pub inherited: bool,
}

/// Makes the entries of a session's reports, which it must be given in order.
#[derive(Default)]
pub(crate) struct Entries {
    pub list: Vec<Entry>,
    pub models: Models,
    ledger: UsageLedger,
    /// How often each content has been reported so far.
    occurrences: HashMap<u64, u32>,
}

impl Entries {
    pub fn add(&mut self, report: &UsageReport<'_>, ts: Option<i64>) {
        let tokens = self.ledger.new_tokens(report);
        let Some(usage) = report.usage else { return };
        let content = hash((ts, &report.branch, report.turn_id.map(Json::text), usage.text()));
        let occurrence = self.occurrences.entry(content).or_default();
        *occurrence += 1;
        let model = report.model.and_then(|model| self.models.name(model));
        let id = report.id.map(Json::to_text);
        self.list.push(Entry {
            offset: report.offset,
            ts,
            model: model.or_else(|| self.models.at(&report.branch, Offset::MAX)),
            id: id.filter(|id| !id.is_empty() && !id.contains(REDACTION_MARKS)).map(hash),
            fingerprint: hash((content, *occurrence)),
            tokens,
            inherited: report.inherited,
        });
    }
}

/// 64 bits, the same in every run. Among ten million values, two collide once in 300,000 stores.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
