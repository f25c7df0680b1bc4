//! What each format implements.

use journal_core::Json;

use crate::heading::Heading;
use crate::step::ParsedLine;

/// A reader of one tool's lines, each of which is a JSON object.
pub(crate) trait Parser {
    /// Whether only this tool writes such a line.
    fn recognises(&self, line: Json<'_>) -> bool;

    /// Notes the title, directory and git branch that the line gives.
    fn describe(&self, line: Json<'_>, heading: &mut Heading);

    /// What the line says. Lines come in order, and the answer must depend on nothing but this line
    /// and the earlier ones: a later import parses them again, and goes on from that state.
    fn parse(&mut self, line: Json<'_>) -> ParsedLine;
}
