//! One session's responses, in a form that can be compared with those of other sessions.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use journal_adapters::langgraph::timeline;
use journal_core::{Json, JsonBuf, Offset, Tokens, UsageLedger, UsageReport};

use crate::models::Models;

/// A character of each mark that a redaction leaves. An id with one no longer tells responses apart.
const REDACTION_MARKS: [char; 3] = ['[', '*', '\u{2588}'];

/// A response, or what the end of a turn reported beyond its responses.
#[derive(Debug)]
pub(crate) struct Response {
    pub offset: Offset,
    pub ts: Option<i64>,
    pub model: Option<Arc<str>>,
    /// The hash of the response's `id`.
    pub id: Option<u64>,
    /// The `id` that it had in an earlier version of its transcript, if that was another.
    pub earlier_id: Option<u64>,
    /// The same in a copy of the record, wherever that lies, and different within a session.
    pub fingerprint: u64,
    pub tokens: Tokens,
    pub inherited: bool,
}

/// Collects a session's responses from its reports of usage, which must be added in order.
#[derive(Default)]
pub(crate) struct Responses {
    pub list: Vec<Response>,
    pub models: Models,
    ledger: UsageLedger,
    /// How often each content has been reported so far.
    occurrences: HashMap<u64, u32>,
    /// The first `id` that came with each `local_id`.
    first_ids: HashMap<u64, u64>,
}

impl Responses {
    pub fn add(&mut self, report: &UsageReport<'_>, ts: Option<i64>) {
        let mut tokens = self.ledger.new_tokens(report);
        let Some(usage) = report.usage else { return };
        let content = hash((ts, &report.branch, report.turn_id.map(Json::text), usage.text()));
        let occurrence = self.occurrences.entry(content).or_default();
        *occurrence += 1;
        let fingerprint = hash((content, *occurrence));
        let (offset, id, inherited) = (report.offset, id_hash(report.id), report.inherited);
        // An advisor's tokens are its own model's.
        for (nth, (model, part)) in Tokens::iterations(usage).enumerate() {
            let Some(model) = model.and_then(|model| self.models.name(model)) else { continue };
            self.list.push(Response {
                offset,
                ts,
                model: Some(model),
                id: id.map(|id| hash((id, nth))),
                earlier_id: None,
                fingerprint: hash((fingerprint, nth)),
                tokens: tokens.split_off(part),
                inherited,
            });
        }
        let model = report.model.and_then(|model| self.models.name(model));
        let model = model.or_else(|| self.models.at(&report.branch, Offset::MAX));
        let ids = id_hash(report.local_id).zip(id);
        let first_id = ids.map(|(local_id, id)| *self.first_ids.entry(local_id).or_insert(id));
        let earlier_id = first_id.filter(|_| first_id != id);
        self.list.push(Response {
            offset,
            ts,
            model,
            id,
            earlier_id,
            fingerprint,
            tokens,
            inherited,
        });
    }

    /// Adds a response of a LangGraph thread. Its key is the same in every copy, however that was made.
    pub fn add_from_thread(&mut self, response: timeline::Response) {
        let timeline::Response { offset, ts, model, key, tokens, .. } = response;
        let model = model.and_then(|model| self.models.name(JsonBuf::from(model).as_json()));
        let (id, earlier_id, fingerprint, inherited) = (Some(key), None, key, false);
        self.list.push(Response {
            offset,
            ts,
            model,
            id,
            earlier_id,
            fingerprint,
            tokens,
            inherited,
        });
    }
}

fn id_hash(id: Option<Json<'_>>) -> Option<u64> {
    id.map(Json::to_text).filter(|id| !id.is_empty() && !id.contains(REDACTION_MARKS)).map(hash)
}

/// 64 bits, the same in every run. Among ten million values, two collide once in 300,000 stores.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
