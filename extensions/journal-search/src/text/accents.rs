//! Unicode's two spellings of an accent: composed (NFC), where `é` is one character, and
//! decomposed (NFD), where it is `e` and a combining mark. macOS gives file names in the second.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfd_quick};

/// `text` with its accents composed.
pub fn composed(text: &str) -> Cow<'_, str> {
    if may_be_uncomposed(text) { Cow::Owned(text.nfc().collect()) } else { Cow::Borrowed(text) }
}

/// A quick test that is true of every text that composing changes, and of few others.
fn may_be_uncomposed(text: &str) -> bool {
    first_uncomposed(text).is_some()
}

/// The place of the first character that composing may change, or join to the one before.
pub fn first_uncomposed(text: &str) -> Option<usize> {
    non_ascii(text).find(|(_, character)| !is_stable(*character)).map(|(at, _)| at)
}

/// Whether composing a text may put one of these characters in it. Of ASCII it gives only three,
/// from their look-alikes: the Kelvin sign, and the Greek question mark and grave accent.
pub fn composing_can_give(characters: RangeInclusive<char>) -> bool {
    // The long s, which ignoring case adds to every `s`, is nothing's composed form.
    let is_ascii = characters.end().is_ascii() || characters == ('ſ'..='ſ');
    !is_ascii || ['K', ';', '`'].iter().any(|it| characters.contains(it))
}

/// Shows `change` each part of `text` that composing changes, and what it becomes.
pub(super) fn compose(text: &str, change: &mut dyn FnMut(Range<usize>, &str)) {
    respell(text, |character| !is_stable(character), |part, out| out.extend(part.nfc()), change);
}

/// Shows `change` each part of `text` that decomposing changes, and what it becomes.
pub(super) fn decompose(text: &str, change: &mut dyn FnMut(Range<usize>, &str)) {
    let may_change = |it| !is_stable(it) || is_nfd_quick([it].into_iter()) != IsNormalized::Yes;
    respell(text, may_change, |part, out| out.extend(part.nfd()), change);
}

/// Normalizes each letter, together with its marks, that has a character which `may_change`.
fn respell(
    text: &str,
    may_change: impl Fn(char) -> bool,
    normalize: impl Fn(&str, &mut String),
    change: &mut dyn FnMut(Range<usize>, &str),
) {
    let (mut end, mut respelled) = (0, String::new());
    for (at, character) in non_ascii(text) {
        if at < end || !may_change(character) {
            continue;
        }
        let letter = text[end..at].chars().next_back().filter(|_| !is_stable(character));
        let start = at - letter.map_or(0, char::len_utf8);
        let marks = at + character.len_utf8();
        end = text[marks..].find(is_stable).map_or(text.len(), |len| marks + len);
        respelled.clear();
        normalize(&text[start..end], &mut respelled);
        if respelled != text[start..end] {
            change(start..end, &respelled);
        }
    }
}

/// Whether composing leaves `character` as it is, and never joins it to the one before.
fn is_stable(character: char) -> bool {
    fn look_up(character: char) -> bool {
        canonical_combining_class(character) == 0
            && is_nfc_quick([character].into_iter()) == IsNormalized::Yes
    }
    // A search asks this of every character outside ASCII, and the look-up would be most of its
    // time. So the answers are kept, for each block of 256 characters that comes up.
    static BLOCKS: [OnceLock<[bool; 256]>; 256] = [const { OnceLock::new() }; 256];
    let code = u32::from(character);
    let Some(block) = BLOCKS.get(code as usize >> 8) else { return look_up(character) };
    let answer = |low: usize| char::from_u32(code & !0xFF | low as u32).is_some_and(look_up);
    block.get_or_init(|| std::array::from_fn(answer))[code as usize & 0xFF]
}

/// The characters of `text` that are not ASCII, and where each starts.
fn non_ascii(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut at = if text.is_ascii() { text.len() } else { 0 };
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        if bytes.get(at)?.is_ascii() {
            while bytes[at..].first_chunk::<32>().is_some_and(|chunk| chunk.is_ascii()) {
                at += 32;
            }
            at += bytes[at..].iter().position(|byte| !byte.is_ascii())?;
        }
        let (start, character) = (at, text[at..].chars().next()?);
        at += character.len_utf8();
        Some((start, character))
    })
}
