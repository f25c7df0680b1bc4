//! A session in a few numbers.

use std::collections::BTreeMap;

use journal_core::{Body, Fold, Json, LoadError, Record, UsageLedger, UsageReport};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::rules::Rules;

pub(super) const NAME: &str = "summary";
pub(super) const RULES: Rules = Rules { takes_older_versions: true, ..Rules::DEFAULT };

pub(crate) const MAX_PROMPT_CHARS: usize = 200;
const MAX_USAGE_KEYS: usize = 32;
const MAX_USAGE_KEY_BYTES: usize = 64;
const MAX_UNENDED_TURNS: usize = 32;

/// Counts, token usage, the first prompt and the last activity. Its size is bounded, however long
/// the session. It counts undone turns too, since their tokens were spent, and the `usage` events of
/// turns that are still open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary;

/// The state of [`Summary`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SummaryState {
    /// Conversational records.
    pub records: u64,
    /// Turns that were started.
    pub turns: u64,
    /// Turns that ran to their end.
    pub turns_completed: u64,
    /// Turns that were canceled.
    pub turns_canceled: u64,
    /// Errors.
    pub errors: u64,
    /// Assistant messages.
    pub messages: u64,
    /// Tool calls.
    pub tool_calls: u64,
    /// Tool results.
    pub tool_results: u64,
    /// The sum of each number in the `usage` of turns and responses, for the first 32 keys. What both
    /// report counts [once](UsageLedger).
    #[serde(serialize_with = "whole_as_integers")]
    pub usage: BTreeMap<String, f64>,
    /// The first 200 characters of the first prompt.
    pub first_prompt: Option<String>,
    /// The last `ts`, in microseconds since the Unix epoch.
    pub last_activity: Option<i64>,
    /// What is in `usage` already, and the end of its turn may report again.
    #[serde(default, skip_serializing_if = "UsageLedger::is_empty")]
    unclaimed: UsageLedger,
}

/// Token counts print as integers, and costs as floats.
fn whole_as_integers<S: Serializer>(
    usage: &BTreeMap<String, f64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let number = |total: f64| match total as i64 {
        whole if whole as f64 == total && whole.unsigned_abs() < 1 << 53 => Value::from(whole),
        _ => Value::from(total),
    };
    serializer.collect_map(usage.iter().map(|(key, &total)| (key, number(total))))
}

impl SummaryState {
    fn add_usage(&mut self, report: &UsageReport<'_>) {
        let mut amounts = Vec::new();
        for (key, amount) in report.usage.into_iter().flat_map(Json::members) {
            let Some(amount) = amount.as_f64() else { continue };
            if !self.usage.contains_key(&*key) {
                if self.usage.len() >= MAX_USAGE_KEYS || key.len() > MAX_USAGE_KEY_BYTES {
                    continue;
                }
                self.usage.insert(key.to_string(), 0.0);
            }
            amounts.push((key, amount));
        }
        self.unclaimed.keep_new(report, &mut amounts);
        self.unclaimed.keep_newest(MAX_UNENDED_TURNS);
        for (key, amount) in amounts {
            if let Some(total) = self.usage.get_mut(&*key) {
                *total = (*total + amount).clamp(f64::MIN, f64::MAX);
            }
        }
    }
}

impl Fold for Summary {
    type State = SummaryState;
    type Snapshot = SummaryState;

    fn name(&self) -> &str {
        NAME
    }

    fn version(&self) -> u32 {
        2
    }

    fn init(&self) -> SummaryState {
        SummaryState::default()
    }

    fn sees_undone(&self) -> bool {
        true
    }

    fn accepts(&self, record: &Record) -> bool {
        record.is_conversational(&record.branch()) || UsageReport::of(record).is_some()
    }

    fn apply(&self, state: &mut SummaryState, record: &Record) {
        if let Some(report) = UsageReport::of(record) {
            state.add_usage(&report);
        }
        if !record.is_conversational(&record.branch()) {
            return;
        }
        state.records = state.records.saturating_add(1);
        state.last_activity = record.ts().or(state.last_activity);
        let counter = match record.body() {
            Body::TurnStarted { prompt } => {
                if state.first_prompt.is_none() {
                    state.first_prompt = prompt
                        .map(|it| it.to_plain_text().chars().take(MAX_PROMPT_CHARS).collect());
                }
                &mut state.turns
            }
            Body::TurnCompleted { .. } if record.ends_turn() => &mut state.turns_completed,
            Body::TurnCanceled { .. } => &mut state.turns_canceled,
            Body::Error { .. } => &mut state.errors,
            Body::Message { .. } => &mut state.messages,
            Body::ToolUse { .. } => &mut state.tool_calls,
            Body::ToolResult { .. } => &mut state.tool_results,
            _ => return,
        };
        *counter = counter.saturating_add(1);
    }

    fn save(&self, state: &SummaryState) -> SummaryState {
        state.clone()
    }

    fn load(&self, snapshot: SummaryState) -> Result<SummaryState, LoadError> {
        Ok(snapshot)
    }
}
