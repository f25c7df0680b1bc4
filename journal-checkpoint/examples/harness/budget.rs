//! A fold of the harness's own: the tokens that have been spent.

use journal_checkpoint::{Body, Fold, LoadError, Record};
use serde::{Deserialize, Serialize};

pub struct Spent;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Total {
    pub tokens: u64,
}

impl Fold for Spent {
    type State = Total;
    type Snapshot = Total;

    fn name(&self) -> &str {
        "spent"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Total {
        Total::default()
    }

    /// Every event, and not only the conversation. An undo never takes back a `settle`.
    fn accepts(&self, _: &Record) -> bool {
        true
    }

    fn apply(&self, total: &mut Total, record: &Record) {
        if let Body::Settle { .. } = record.body() {
            total.tokens += record.payload().and_then(|it| it.get("tokens")?.as_u64()).unwrap_or(0);
        }
    }

    fn save(&self, total: &Total) -> Total {
        total.clone()
    }

    fn load(&self, total: Total) -> Result<Total, LoadError> {
        Ok(total)
    }
}
