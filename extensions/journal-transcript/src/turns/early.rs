//! Results that a tool has logged before their calls. Each waits here, to be stored after its call.

use serde::{Deserialize, Serialize};

use crate::step::{MAX_EARLY_LINES, ToolResult};

/// How many results may wait. It bounds the size of a saved import.
const MAX_WAITING: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
struct Early {
    result: ToolResult,
    line: u64,
    /// Whether an earlier version has stored it already, as a result with no call.
    is_stored: bool,
}

/// The results of one branch that wait for their calls, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct EarlyResults(Vec<Early>);

impl EarlyResults {
    pub fn hold(&mut self, result: ToolResult, line: u64) {
        self.0.push(Early { result, line, is_stored: false });
    }

    /// Takes out the result of the call with this `id`.
    pub fn claim(&mut self, id: &str) -> Option<ToolResult> {
        let index = self.0.iter().position(|early| early.result.id.as_deref() == Some(id))?;
        Some(self.0.remove(index).result)
    }

    /// Takes out the results that have waited too long by this `line`.
    pub fn take_overdue(&mut self, line: u64) -> Vec<ToolResult> {
        let overdue = self.0.partition_point(|it| line.saturating_sub(it.line) > MAX_EARLY_LINES);
        self.take_oldest(overdue.max(self.0.len().saturating_sub(MAX_WAITING)))
    }

    pub fn take_all(&mut self) -> Vec<ToolResult> {
        self.take_oldest(self.0.len())
    }

    fn take_oldest(&mut self, count: usize) -> Vec<ToolResult> {
        self.0.drain(..count).filter(|early| !early.is_stored).map(|early| early.result).collect()
    }

    /// Notes that the session has all of them. Each is stored again only if its call comes.
    pub fn mark_stored(&mut self) {
        self.0.iter_mut().for_each(|early| early.is_stored = true);
    }
}
