//! Masking the secrets in a text that is not in a session: one that is about to be stored, or shown.

use std::borrow::Cow;
use std::ops::Range;

use journal_search::text::{self, Spellings, json_escapes};

use crate::marks::MARKS;
use crate::rules;

/// A text after [`mask`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Masked<'a> {
    /// The text. It is borrowed if it had no secret.
    pub text: Cow<'a, str>,
    /// How many secrets were replaced.
    pub count: u64,
}

/// Puts `[REDACTED]` in place of each secret that the [built-in rules](crate::RULES) find in `text`.
///
/// It looks through terminal codes and through JSON and percent escapes, and leaves pictures alone. JSON
/// text stays JSON text. Mask a text before you cut it, since no rule finds a piece of a secret.
///
/// ```
/// let masked = journal_redact::mask(concat!("psql postgres://app:", "Tr0ub4dor@db/shop"));
/// assert_eq!((&*masked.text, masked.count), ("psql postgres://app:[REDACTED]@db/shop", 1));
/// ```
pub fn mask(text: &str) -> Masked<'_> {
    replace(text, &text::find(text, Spellings::All, &secrets_in))
}

/// Like [`mask`], for bytes that may not all be UTF-8. The result is `None` if they have no secret.
pub fn mask_bytes(bytes: &[u8]) -> Option<Vec<u8>> {
    if let Ok(text) = journal_core::json::utf8(bytes) {
        let Masked { text, count } = mask(text);
        return (count > 0).then(|| text.into_owned().into_bytes());
    }
    let mut masked = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        masked.extend_from_slice(mask(chunk.valid()).text.as_bytes());
        masked.extend_from_slice(chunk.invalid());
    }
    (masked != bytes).then_some(masked)
}

/// The places of the secrets in `text`, just as it is spelled.
pub(crate) fn secrets_in(text: &str) -> Vec<Range<usize>> {
    rules::find(text).into_iter().map(|found| found.secret).collect()
}

/// Like [`mask`], but only for the secrets that no single string of some `json` has whole. Such are a private key
/// in a list of lines, and a value that only its key shows to be a secret.
pub(crate) fn mask_across_strings(json: &str) -> Masked<'_> {
    let across = rules::find(json).into_iter().filter(|it| json[it.whole.clone()].contains('"'));
    let mut secrets = Vec::from_iter(across.map(|found| found.secret));
    text::merge(&mut secrets);
    replace(json, &secrets)
}

/// `text` with a mark for each of `secrets`, which must be in order.
fn replace<'a>(text: &'a str, secrets: &[Range<usize>]) -> Masked<'a> {
    if secrets.is_empty() {
        return Masked { text: text.into(), count: 0 };
    }
    let (mut masked, mut copied, mut keys) = (String::with_capacity(text.len()), 0, 0);
    for secret in secrets {
        for part in parts_between_quotes(text, secret.clone()) {
            masked.extend([&text[copied..part.start], MARKS[0]]);
            copied = part.end;
        }
        // Two keys of one JSON object must not become the same.
        let after = text[copied..].trim_start_matches('\\').strip_prefix('"');
        if after.is_some_and(|after| after.trim_start().starts_with(':')) {
            keys += 1;
            masked.extend((keys > 1).then(|| format!("#{keys}")));
        }
    }
    Masked { text: (masked + &text[copied..]).into(), count: secrets.len() as u64 }
}

/// What to replace of a secret. That is all of it, unless it runs through several quoted strings, as a
/// private key does in a list of lines. Then the quotes, and the escapes and commas around them, must stay.
fn parts_between_quotes(text: &str, secret: Range<usize>) -> Vec<Range<usize>> {
    let inside = &text[secret.clone()];
    if !inside.contains('"') {
        return vec![secret];
    }
    let mut plain = inside.as_bytes().to_vec();
    // In JSON that a string holds, the letter of `\n` follows an escaped backslash.
    let letters = inside.match_indices('\\').map(|(at, _)| at..inside.len().min(at + 2));
    for escape in json_escapes(inside).map(|(escape, _)| escape).chain(letters) {
        plain[escape].fill(b'"');
    }
    let is_in_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=- ".contains(byte);
    let (mut parts, mut start) = (Vec::new(), secret.start);
    for run in plain.chunk_by(|one, next| is_in_part(one) == is_in_part(next)) {
        parts.extend(run.iter().any(u8::is_ascii_alphabetic).then_some(start..start + run.len()));
        start += run.len();
    }
    parts
}
