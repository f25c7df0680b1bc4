//! A fold of the harness's own: the tokens that have been spent.

use journal_checkpoint::{Body, Fold, LoadError, Record, Tokens};
use serde::{Deserialize, Serialize};

pub struct Cost;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Total {
    pub tokens: u64,
}

impl Fold for Cost {
    type State = Total;
    type Snapshot = Total;

    fn name(&self) -> &str {
        "cost"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Total {
        Total::default()
    }

    fn accepts(&self, _: &Record) -> bool {
        true
    }

    /// A turn that was undone has been paid for all the same.
    fn sees_undone(&self) -> bool {
        true
    }

    fn apply(&self, total: &mut Total, record: &Record) {
        if let Body::Usage { usage, .. } = record.body() {
            total.tokens += Tokens::read(usage).total();
        }
    }

    fn save(&self, total: &Total) -> Total {
        total.clone()
    }

    fn load(&self, total: Total) -> Result<Total, LoadError> {
        Ok(total)
    }
}
