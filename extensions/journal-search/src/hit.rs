//! A match, with what a person needs to recognise it.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use journal_core::Offset;

/// How many characters are kept of a match, a line of context, a label, and of each key in a path.
pub(crate) const MAX_CHARS: usize = 200;

/// The first match in one line of text. Long parts are cut, and `…` marks where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The record. For a blob it is the first that names it, which is its put. For a snapshot it is
    /// the checkpoint or savepoint, and for the title it is 0.
    pub offset: Offset,
    /// What the text is part of: `prompt`, an item's type such as `tool_result`, the record's type,
    /// `record` if it has none, `blob`, `title` or `snapshot`.
    pub label: String,
    /// The path to the value, such as `payload.result`, or a blob's path.
    pub field: String,
    /// The lines of that value or blob that the match is on, counting from 1.
    pub lines: RangeInclusive<u64>,
    /// The line before the match.
    pub before: String,
    /// The match.
    pub matched: String,
    /// The line after the match.
    pub after: String,
    /// The lines above, if [context](crate::Searcher::context) was asked for. No line of a text is in
    /// two hits, so there are fewer where hits are close.
    pub lines_before: Vec<String>,
    /// The lines below, likewise.
    pub lines_after: Vec<String>,
    pub(crate) holder: Holder,
    /// The hash of the whole value that the match is in. It is zero in a blob and in a source line.
    pub(crate) text_hash: u64,
}

/// What kind of record a hit is in, which tells whether its text may have been reported already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// An event, or anything else that is always reported.
    Original,
    /// An import's copy of a transcript's line.
    SourceLine,
    /// A checkpoint or another of a LangGraph thread's own records. Each form of a message has its short texts.
    ThreadRecord,
}

impl Hit {
    /// The match in its context.
    pub fn text(&self) -> String {
        [&*self.before, &self.matched, &self.after].concat()
    }
}

/// The first `chars` characters of `text`, and `…` if there are more.
pub(crate) fn cut_end(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
