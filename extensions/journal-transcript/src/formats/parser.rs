//! What each format implements.

use journal_core::Json;

use crate::heading::Heading;
use crate::step::ParsedLine;

/// What a line shows of whether a certain tool wrote its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    /// A message in the tool's own shape.
    Message,
    /// A header or some bookkeeping of the tool's. Other tools have copied these.
    Bookkeeping,
    /// A line that the tool would have written in another way.
    Foreign,
    None,
}

/// A reader of one tool's lines, each of which is a JSON object.
pub(crate) trait Parser {
    fn sign(&self, line: Json<'_>) -> Sign;

    /// What line `number` says. What it says of the whole transcript goes in `heading`.
    ///
    /// Lines come in order, and the answer must depend on nothing but this line and the earlier
    /// ones: a later import goes on from the state after them.
    fn parse(&mut self, line: Json<'_>, number: u64, heading: &mut Heading) -> ParsedLine;
}
