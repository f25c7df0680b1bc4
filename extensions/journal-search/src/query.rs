//! All that decides what one search reports.

use journal_core::Offset;

use crate::Matcher;
use crate::excerpt::{Context, Excerpts};
use crate::filter::Filter;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub matcher: Matcher,
    pub filter: Filter,
    pub context: Context,
    pub check_all: bool,
}

impl Query {
    /// For one text of the record at `offset`.
    pub fn excerpts(&self, offset: Offset) -> Excerpts<'_> {
        Excerpts::new(&self.matcher, self.context, offset)
    }
}
