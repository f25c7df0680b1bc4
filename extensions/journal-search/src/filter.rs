//! Which hits are wanted.

use journal_core::Period;
use journal_core::SOURCE_LINE;

use crate::hit::{Hit, Holder};

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// If there are any, only hits with one of these labels are wanted.
    pub kinds: Vec<String>,
    pub excluded_kinds: Vec<String>,
    pub period: Period,
    pub first_hit_only: bool,
}

impl Filter {
    pub fn wants(&self, label: &str) -> bool {
        let is_in = |kinds: &[String]| kinds.iter().any(|kind| kind == label);
        (self.kinds.is_empty() || is_in(&self.kinds)) && !is_in(&self.excluded_kinds)
    }

    /// Whether a record must be searched. While source lines are wanted, every record must: a source
    /// line would otherwise pass for the only holder of an unwanted event's text.
    pub fn needs(&self, label: impl FnOnce() -> String) -> bool {
        self.wants(SOURCE_LINE) || self.wants(&label())
    }

    /// Whether the records after `hit` are of no interest, since it or a copy of it will be reported
    /// and one hit is enough.
    pub fn is_satisfied_by(&self, hit: &Hit) -> bool {
        let wants_all = self.kinds.is_empty() && self.excluded_kinds.is_empty();
        self.first_hit_only
            && (wants_all || (hit.holder == Holder::Original && self.wants(&hit.label)))
    }
}
