//! Counting once what both a turn's `usage` events and its end report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::report::Subject;
use super::{Tokens, UsageReport};
use crate::{Json, Offset};

/// How much of a turn's id tells it from another. It bounds the size of a saved ledger.
const MAX_ID_CHARS: usize = 200;

/// Says how much of each [`UsageReport`] is new. Give it a session's reports in order.
///
/// A `usage` event counts in full. The end of a turn or a round counts only beyond the `usage` events
/// before it with the same `turn_id` and branch, less what an earlier end has claimed of those.
///
/// ```
/// use journal_core::{Record, UsageLedger, UsageReport};
///
/// let mut ledger = UsageLedger::default();
/// let mut output_tokens = |family: &str, event_type: &str, tokens: u64| {
///     let record = Record::parse(&format!(
///         r#"{{"id":1,"family":"{family}","type":"{event_type}","turn_id":"t1",
///             "payload":{{"usage":{{"output_tokens":{tokens}}}}}}}"#
///     ));
///     Some(ledger.new_tokens(&UsageReport::of(&record.ok()?)?).output_tokens)
/// };
/// assert_eq!(output_tokens("meta", "usage", 30), Some(30));
/// assert_eq!(output_tokens("loop", "turn_completed", 50), Some(20));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UsageLedger {
    /// By branch and turn.
    turns: BTreeMap<String, Unclaimed>,
}

/// What a turn's `usage` events have reported, and no end of it has yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Unclaimed {
    /// The newest of those events.
    offset: Offset,
    amounts: BTreeMap<String, f64>,
}

impl UsageLedger {
    /// The tokens of `report` that have not been counted before.
    pub fn new_tokens(&mut self, report: &UsageReport<'_>) -> Tokens {
        let counts = report.usage.map(Tokens::read).unwrap_or_default().counts();
        let mut amounts: [_; 4] = std::array::from_fn(|at| (Tokens::KEYS[at], counts[at] as f64));
        self.keep_new(report, &mut amounts);
        Tokens::from(amounts.map(|(_, amount)| amount as u64))
    }

    /// Lowers each of a report's named `amounts` to what has not been counted before. It is for numbers
    /// besides tokens, such as a cost.
    pub fn keep_new(&mut self, report: &UsageReport<'_>, amounts: &mut [(impl AsRef<str>, f64)]) {
        if self.is_empty() && report.subject != Subject::Response {
            return;
        }
        let turn_id = report.turn_id.map_or("null", Json::text);
        let turn_id: String = turn_id.chars().take(MAX_ID_CHARS).collect();
        let turn = format!("{} {turn_id}", report.branch);
        let amounts = amounts.iter_mut().filter(|(_, amount)| *amount > 0.0);
        if report.subject == Subject::Response {
            let unclaimed = self.turns.entry(turn).or_default();
            unclaimed.offset = report.offset;
            for (name, amount) in amounts {
                let sum = unclaimed.amounts.entry(name.as_ref().to_owned()).or_default();
                *sum = (*sum + *amount).min(f64::MAX);
            }
            return;
        }
        let Some(unclaimed) = self.turns.get_mut(&turn) else { return };
        for (name, amount) in amounts {
            if let Some(counted) = unclaimed.amounts.get_mut(name.as_ref()) {
                let claimed = counted.min(*amount);
                *counted -= claimed;
                *amount -= claimed;
            }
        }
        if report.subject == Subject::Turn || unclaimed.amounts.values().all(|left| *left == 0.0) {
            self.turns.remove(&turn);
        }
    }

    /// Forgets all but the newest `count` of the turns that have not ended, to bound the ledger's size.
    pub fn keep_newest(&mut self, count: usize) {
        while self.turns.len() > count {
            let oldest = self.turns.values().map(|turn| turn.offset).min();
            self.turns.retain(|_, turn| Some(turn.offset) != oldest);
        }
    }

    /// Whether no turn has anything unclaimed.
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }
}
