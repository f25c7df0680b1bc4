//! Counting tokens: what a record reports, and the rule by which none is counted twice.

mod ledger;
mod report;
mod tokens;

pub use ledger::UsageLedger;
pub use report::UsageReport;
pub use tokens::Tokens;

pub(crate) use tokens::{EXTRA_ITERATIONS, count_keys};
