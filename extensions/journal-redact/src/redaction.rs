//! What the caller wants taken out.

use std::fmt;
use std::ops::Range;

use journal_core::words::Words;
use journal_search::Matcher;

use crate::mask::secrets_in;
use crate::{Error, Result};

type Find<'a> = Box<dyn Fn(&str) -> Vec<Range<usize>> + 'a>;

/// What to take out of one session.
///
/// A match is looked for in each decoded string, key and number. It is also looked for with the
/// text's terminal codes and its JSON, percent and form encoding undone, up to five layers deep, and
/// with its accents composed and decomposed. The data of pictures is left alone.
///
/// So are the words of the journal, of every tool that can be imported and of every adapter, where
/// their formats put them. You need not name those formats.
#[must_use]
pub struct Redaction<'a> {
    pub(crate) find: Find<'a>,
    pub(crate) formats: Vec<Box<dyn Words + 'a>>,
    /// Whether `find` includes the built-in rules.
    pub(crate) has_rules: bool,
}

/// Compiles a pattern that names a secret.
pub(crate) fn matcher(pattern: &str) -> Result<Matcher> {
    let matcher = Matcher::new(pattern)?;
    if matcher.find_all("").is_empty() { Ok(matcher) } else { Err(Error::MatchesEmptyText) }
}

impl<'a> Redaction<'a> {
    /// Takes out the matches of a regular expression, which is read as a search reads it.
    ///
    /// # Errors
    ///
    /// `invalid_pattern` if it is not a regular expression, is too large, or matches empty text.
    pub fn of_pattern(pattern: &str) -> Result<Self> {
        let matcher = matcher(pattern)?;
        Ok(Self::new(move |text| matcher.find_all(text)))
    }

    /// Takes out what the [built-in rules](crate::RULES) find.
    pub fn of_secrets() -> Self {
        Self { has_rules: true, ..Self::new(secrets_in) }
    }

    /// Takes out the byte ranges that `find` returns for a text.
    pub fn new(find: impl Fn(&str) -> Vec<Range<usize>> + 'a) -> Self {
        Self { find: Box::new(find), formats: Vec::new(), has_rules: false }
    }

    /// Also leaves alone the words of a format of your own, such as the types of your harness's events.
    pub fn keeping(mut self, words: impl Words + 'a) -> Self {
        self.formats.push(Box::new(words));
        self
    }
}

impl fmt::Debug for Redaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redaction").finish_non_exhaustive()
    }
}
