//! What Claude Code calls the folder in which it keeps a project's transcripts.

use unicode_normalization::UnicodeNormalization;

/// A longer name is cut here, and gets a hash of the whole path.
const MAX_CHARS: usize = 200;

/// The name for the project in the directory `cwd`. Claude Code is written in JavaScript, so it works on the
/// path's UTF-16 code units.
pub(super) fn folder(cwd: &str) -> String {
    let units = Vec::from_iter(cwd.nfc().collect::<String>().encode_utf16());
    let kept = |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric);
    let name = units.iter().take(MAX_CHARS).map(|unit| kept(unit).map_or('-', char::from));
    if units.len() <= MAX_CHARS {
        return name.collect();
    }
    let hash =
        units.iter().fold(0_i32, |hash, it| hash.wrapping_mul(31).wrapping_add((*it).into()));
    let quotients =
        std::iter::successors(Some(hash.unsigned_abs()), |it| (*it >= 36).then(|| it / 36));
    let digits = Vec::from_iter(quotients.filter_map(|it| char::from_digit(it % 36, 36)));
    name.chain(['-']).chain(digits.into_iter().rev()).collect()
}
