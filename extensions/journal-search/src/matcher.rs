//! What counts as a match in a text.

use std::ops::Range;

use regex::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

use crate::sieve::{Sieve, pick_all};
use crate::text::{self, Spellings, composed, without_terminal_codes};
use crate::{Error, Result};

/// The settings of a [`Matcher`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct MatcherBuilder {
    ignore_case: bool,
    literal: bool,
}

impl MatcherBuilder {
    /// Sets whether upper and lower case match each other.
    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self { ignore_case, ..self }
    }

    /// Sets whether the pattern is plain text, instead of a regular expression.
    pub fn literal(self, literal: bool) -> Self {
        Self { literal, ..self }
    }

    /// Compiles `pattern`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidPattern`] if it is not a regular expression, or is too large.
    pub fn build(self, pattern: &str) -> Result<Matcher> {
        let pattern = if self.literal { regex::escape(pattern) } else { pattern.to_owned() };
        let mut builder = RegexBuilder::new(&pattern);
        builder.case_insensitive(self.ignore_case).multi_line(true).crlf(true);
        let mut regex = builder.build().map_err(invalid)?;
        let mut syntax = self.parse(&pattern);
        // Texts are also searched with their accents composed, so the pattern needs that spelling.
        let respelled = composed(&pattern);
        if respelled != pattern
            && let Some(both) = self.parse(&respelled).zip(syntax.clone())
        {
            let either = Hir::alternation(vec![both.0, both.1]);
            regex = Regex::new(&either.to_string()).map_err(invalid)?;
            syntax = Some(either);
        }
        Ok(Matcher { regex, sieve: syntax.as_ref().and_then(Sieve::new), narrowing: None })
    }

    fn parse(self, pattern: &str) -> Option<Hir> {
        let mut parser = ParserBuilder::new();
        parser.case_insensitive(self.ignore_case).multi_line(true).crlf(true);
        parser.build().parse(pattern).ok()
    }
}

fn invalid(error: regex::Error) -> Error {
    // The last line says what is wrong. Those before it quote the pattern, which may be a secret.
    let error = error.to_string();
    let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Error::InvalidPattern { reason: reason.to_owned() }
}

/// A compiled [regular expression](regex#syntax), in which `^` and `$` match at each line.
#[derive(Clone, Debug)]
pub struct Matcher {
    regex: Regex,
    sieve: Option<Sieve>,
    narrowing: Option<Narrowing>,
}

/// Gives the matches in a text, as byte ranges on character boundaries.
type Narrowing = fn(&str) -> Vec<Range<usize>>;

impl Matcher {
    /// Compiles `pattern` with the default settings.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidPattern`] if it is not a regular expression, or is too large.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::builder().build(pattern)
    }

    /// The default settings, to be changed.
    pub fn builder() -> MatcherBuilder {
        MatcherBuilder::default()
    }

    /// Leaves it to `find` to say what the matches are, for rules that no pattern can spell. The pattern then
    /// only picks the texts that are worth a look, so it must match in each text in which `find` does.
    ///
    /// A search with such a matcher makes a complete list. It reports every match of a line, each whole, and it
    /// searches the title and all snapshots even if a record has a hit.
    #[must_use]
    pub fn narrowed(self, find: fn(&str) -> Vec<Range<usize>>) -> Self {
        Self { narrowing: Some(find), ..self }
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        self.narrowing.is_some()
    }

    /// The first place after `found` at which another match is a hit of its own.
    pub(crate) fn next_hit_from(&self, text: &str, found: &Range<usize>) -> usize {
        if self.is_narrowed() { found.end } else { next_line(text, found) }
    }

    /// The byte range of every match in `text`, just as it is spelled. To look through the other
    /// spellings too, give this function to [`text::find`].
    pub fn find_all(&self, text: &str) -> Vec<Range<usize>> {
        match self.narrowing {
            Some(find) => find(text),
            None => self.regex.find_iter(text).map(|found| found.range()).collect(),
        }
    }

    /// Picks the stored lines that are worth decoding, as a [`journal_fs::Sieve`] does.
    pub(crate) fn pick(&self, lines: &[u8], picked: &mut Vec<usize>) {
        match &self.sieve {
            Some(sieve) => sieve.pick(lines, picked),
            None => pick_all(lines, picked),
        }
    }

    /// Whether some stored JSON is worth decoding.
    pub(crate) fn may_match_stored(&self, json: &str) -> bool {
        self.sieve.as_ref().is_none_or(|sieve| sieve.picks_any(json.as_bytes()))
    }

    /// The first match of each line of `text`, be it as the text is stored or as it is displayed. A
    /// [narrowed](Self::narrowed) matcher gives all of them.
    pub(crate) fn first_of_each_line(&self, text: &str) -> Vec<Range<usize>> {
        let minds_accents = self.sieve.as_ref().is_none_or(|sieve| sieve.minds_accents);
        let spellings = if minds_accents { Spellings::Displayed } else { Spellings::Uncoloured };
        if let Some(find) = self.narrowing {
            return text::find(text, spellings, &find);
        }
        let mut matches = text::find(text, spellings, &|spelling| {
            let (mut matches, mut from) = (Vec::new(), 0);
            while from < spelling.len()
                && let Some(found) = self.regex.find_at(spelling, from)
            {
                from = next_line(spelling, &found.range());
                matches.push(found.range());
            }
            matches
        });
        // Two spellings may each have given a match in the same line.
        let mut from = 0;
        matches.retain(|found| {
            let is_first = found.start >= from;
            if is_first {
                from = next_line(text, found);
            }
            is_first
        });
        matches
    }

    /// Whether `matched` matches only without its terminal codes.
    pub(crate) fn was_hidden(&self, matched: &str) -> bool {
        without_terminal_codes(matched).is_some()
            && (self.is_narrowed() || !self.regex.is_match(matched))
    }
}

/// Where the line after a match starts. It is past the end of `text` if there is none.
pub(crate) fn next_line(text: &str, found: &Range<usize>) -> usize {
    if text[found.clone()].ends_with('\n') {
        return found.end;
    }
    text[found.end..].find('\n').map_or(text.len(), |len| found.end + len) + 1
}
