//! Keeping ids apart when their matches are taken out.
//!
//! If every id became `[REDACTED]`, a result would answer any call, and removing one message would
//! remove them all. No list of keys could name every id, since a user's own state has ids too. So each
//! word that loses a match gets an alias that no other word has, and gets it wherever it stands alone.

use std::collections::HashMap;
use std::ops::Range;

use crate::marks::Marked;

/// No longer text is taken for a word.
const MAX_WORD_BYTES: usize = 256;

/// The aliases of one session.
pub(crate) struct Aliases {
    /// Keeps the ids of this copy apart from those of any other redaction.
    salt: String,
    /// The starts by which the model APIs tell what an id stands for. They refuse an id without its own.
    prefixes: Vec<&'static str>,
    /// By the word, and the word with plain marks.
    given: HashMap<(String, String), String>,
    /// How many words have had each form with plain marks.
    counts: HashMap<String, usize>,
    numbers: HashMap<String, u64>,
}

/// Says whether some text has no match.
pub(crate) type IsClean<'a> = &'a dyn Fn(&str) -> bool;

impl Aliases {
    pub fn new(salt: String, prefixes: Vec<&'static str>) -> Self {
        Self {
            salt,
            prefixes,
            given: HashMap::new(),
            counts: HashMap::new(),
            numbers: HashMap::new(),
        }
    }

    /// The text without its matches. If it is an id or a word, that is its alias. In any other text, such
    /// as JSON in a string, each word in quotes gets its alias.
    pub fn replace(&mut self, marked: Marked<'_>, is_id: bool, is_clean: IsClean<'_>) -> String {
        let Marked { text, mut matches, mark } = marked;
        if is_id || (text.len() <= MAX_WORD_BYTES && text.chars().all(is_in_word)) {
            return self.alias(marked, is_id, is_clean);
        }
        let (mut replaced, mut from) = (String::new(), 0);
        while let Some(found) = matches.first() {
            let word = quoted_word_around(text, found).filter(|word| word.start >= from);
            let inside =
                word.as_ref().map_or(0, |word| matches.partition_point(|it| it.start < word.end));
            let Some(word) = word.filter(|word| matches[inside - 1].end <= word.end) else {
                replaced.extend([&text[from..found.start], mark]);
                (from, matches) = (found.end, &matches[1..]);
                continue;
            };
            let moved =
                matches[..inside].iter().map(|it| it.start - word.start..it.end - word.start);
            let marked =
                Marked { text: &text[word.clone()], matches: &Vec::from_iter(moved), mark };
            let is_id = key_before(&text[..word.start]).is_some_and(is_id_key);
            replaced.extend([&text[from..word.start], &self.alias(marked, is_id, is_clean)]);
            (from, matches) = (word.end, &matches[inside..]);
        }
        replaced + &text[from..]
    }

    /// The first word that becomes `[REDACTED]` stays so, and the next is `[REDACTED]#2`. An id keeps to
    /// the characters that the model APIs allow, as in `call_REDACTED-3fa2-7`.
    fn alias(&mut self, word: Marked<'_>, is_id: bool, is_clean: IsClean<'_>) -> String {
        let key = (word.text.to_owned(), word.plain());
        if let Some(alias) = self.given.get(&key) {
            return alias.clone();
        }
        let as_id = is_id.then(|| self.as_id(word, is_clean)).flatten();
        let alias = as_id.unwrap_or_else(|| match self.count(&key.1) {
            1 if !key.1.is_empty() => key.1.clone(),
            count => format!("{}#{count}", key.1),
        });
        self.given.insert(key, alias.clone());
        alias
    }

    fn as_id(&self, id: Marked<'_>, is_clean: IsClean<'_>) -> Option<String> {
        let is_lost = |prefix: &str| id.matches[0].start == 0 && id.matches[0].end > prefix.len();
        let prefix =
            self.prefixes.iter().copied().filter(|it| id.text.starts_with(it) && is_lost(it)).max();
        let short = format!("{}-{}", self.salt, self.given.len() + 1);
        let aliases = [&format!("REDACTED-{short}"), &short]
            .map(|mark| format!("{}{}", prefix.unwrap_or_default(), Marked { mark, ..id }.plain()));
        aliases.into_iter().find(|alias| is_clean(alias))
    }

    /// A number for `text` that no other text gets, where an id can't be a string of our choice.
    pub fn number(&mut self, text: &str) -> u64 {
        let next = self.numbers.len() as u64 + 1;
        *self.numbers.entry(text.to_owned()).or_insert(next)
    }

    fn count(&mut self, plain: &str) -> usize {
        let count = self.counts.entry(plain.to_owned()).or_default();
        *count += 1;
        *count
    }
}

/// Whether `key` is spelled as the key of an id, or of a list of ids, is in any format.
pub(crate) fn is_id_key(key: &str) -> bool {
    let key = key.strip_suffix('s').unwrap_or(key);
    key == "id" || ["_id", "Id", "ID", "uuid", "Uuid"].into_iter().any(|end| key.ends_with(end))
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || "_-.:@/+=~|".contains(character)
}

/// The word that has all of `found`, if it stands between quotes, escaped or not.
fn quoted_word_around(text: &str, found: &Range<usize>) -> Option<Range<usize>> {
    fn word_len(characters: impl Iterator<Item = char>) -> usize {
        characters
            .take(MAX_WORD_BYTES + 1)
            .take_while(|it| is_in_word(*it))
            .map(char::len_utf8)
            .sum()
    }
    let start = found.start - word_len(text[..found.start].chars().rev());
    if !text[..start].ends_with('"') {
        return None;
    }
    let end = start + word_len(text[start..].chars());
    let is_closed = text[end..].trim_start_matches('\\').starts_with('"');
    (is_closed && found.end <= end && end - start <= MAX_WORD_BYTES).then_some(start..end)
}

/// The key in JSON text that ends in `"key": "`.
fn key_before(text: &str) -> Option<&str> {
    let text = text.strip_suffix('"')?.trim_end_matches(['\\', ' ']).strip_suffix(':')?;
    let text = text.strip_suffix('"')?.trim_end_matches('\\');
    text.rsplit('"').next()
}
