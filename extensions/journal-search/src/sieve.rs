//! Ruling out a stored line without decoding it, which is most of the work of a search.

use journal_core::text::{composing_can_give, has_one_character_introducer, may_be_uncomposed};
use memchr::memmem::Finder;
use regex::bytes::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

/// How a character that JSON must escape is stored: after more backslashes if it is in JSON that a
/// string holds.
const ESCAPE: &str = r#"(?:\\+(?:["bfnrt]|u00[01][[:xdigit:]])?)"#;

/// Passes every line in whose decoded text a pattern could match, and few others.
#[derive(Clone, Debug)]
pub(crate) struct Sieve {
    /// The pattern, rewritten for stored text.
    stored: Regex,
    /// Whether composing a text's accents could make a match that the stored text lacks.
    pub minds_accents: bool,
    unicode_escape: Finder<'static>,
    slash_escape: Finder<'static>,
}

impl Sieve {
    /// `None` if the pattern can't be rewritten, and then every line must be decoded.
    pub fn new(pattern: &Hir) -> Option<Self> {
        Some(Self {
            stored: Regex::new(&rewrite(pattern)?).ok()?,
            minds_accents: minds_accents(pattern),
            unicode_escape: Finder::new(br"\u"),
            slash_escape: Finder::new(br"\/"),
        })
    }

    pub fn passes(&self, line: &str) -> bool {
        // Not `is_match`: where its shortcut by an inner literal gives up, it falls back on a far
        // slower engine than `find` does.
        self.stored.find(line.as_bytes()).is_some()
            || self.has_unforeseen_escape(line.as_bytes())
            || has_one_character_introducer(line)
            || (self.minds_accents && may_be_uncomposed(line))
    }

    /// Whether the line has an escape that the rewritten pattern doesn't allow for: one that JSON
    /// doesn't require, or an ESC, whose terminal code may lie in the middle of a match.
    fn has_unforeseen_escape(&self, line: &[u8]) -> bool {
        let is_foreseen = |at: usize| match line[at + 2..] {
            [b'0', b'0', b'1', b'b' | b'B', ..] => false,
            [b'0', b'0', b'0' | b'1', ..] => true,
            _ => false,
        };
        self.slash_escape.find(line).is_some()
            || !self.unicode_escape.find_iter(line).all(is_foreseen)
    }
}

/// Whether `pattern` can match a character that composing gives.
fn minds_accents(pattern: &Hir) -> bool {
    match pattern.kind() {
        HirKind::Literal(literal) => {
            String::from_utf8_lossy(&literal.0).chars().any(|it| composing_can_give(it..=it))
        }
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().any(|range| composing_can_give(range.start()..=range.end()))
        }
        HirKind::Class(Class::Bytes(_)) => true,
        other => other.subs().iter().any(minds_accents),
    }
}

fn is_escaped(character: char) -> bool {
    character < ' ' || character == '"' || character == '\\'
}

/// A pattern that matches the stored spelling of whatever `pattern` matches.
fn rewrite(pattern: &Hir) -> Option<String> {
    let all = |parts: &[Hir], between| {
        Some(parts.iter().map(rewrite).collect::<Option<Vec<_>>>()?.join(between))
    };
    let inside = match pattern.kind() {
        // What is next to a match in the stored line is not what is next to it in the text.
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => {
            let stored = |it: char| {
                if is_escaped(it) { ESCAPE.to_owned() } else { regex::escape(&it.to_string()) }
            };
            str::from_utf8(&literal.0).ok()?.chars().map(stored).collect()
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            let has_escaped =
                class.iter().any(|range| (range.start()..=range.end().min('\\')).any(is_escaped));
            if has_escaped { format!("{pattern}|{ESCAPE}") } else { pattern.to_string() }
        }
        HirKind::Repetition(it) => {
            format!(
                "{}{{{},{}}}",
                rewrite(&it.sub)?,
                it.min,
                it.max.map(|max| max.to_string()).unwrap_or_default()
            )
        }
        HirKind::Capture(group) => rewrite(&group.sub)?,
        HirKind::Concat(parts) => all(parts, "")?,
        HirKind::Alternation(parts) => all(parts, "|")?,
    };
    Some(format!("(?:{inside})"))
}

#[cfg(test)]
mod tests {
    use journal_core::JsonBuf;
    use journal_core::text::composed;

    use crate::Matcher;

    /// Tries each pair of `atoms` on each text of three `letters`, stored as a string and as a
    /// string in a string. Returns how many texts matched, and how many were ruled out.
    fn check(atoms: &[&str], letters: &[&str]) -> (u32, u32) {
        let count = letters.len();
        let texts: Vec<String> = (0..count.pow(3))
            .map(|at| [1, count, count * count].map(|it| letters[at / it % count]).concat())
            .collect();
        let (mut matched, mut ruled_out) = (0, 0);
        for (first, second) in atoms.iter().flat_map(|it| atoms.iter().map(move |next| (it, next)))
        {
            let matcher = Matcher::new(&format!("{first}{second}")).unwrap();
            for text in &texts {
                let once = JsonBuf::from(text.as_str());
                let passes = [once.text(), JsonBuf::from(once.text()).text()]
                    .map(|stored| matcher.may_match_stored(stored));
                let is_match = !matcher.first_of_each_line(text).is_empty();
                assert!(passes == [true; 2] || !is_match, "{first}{second} in {once}");
                matched += u32::from(is_match);
                ruled_out += u32::from(!passes[0]);
            }
        }
        (matched, ruled_out)
    }

    #[test]
    fn it_passes_whatever_matches_once_decoded() {
        let atoms = [
            "a", "\"", r"\\", r"\n", ".", r"\s", r"\W", "[^a]", "^", "$", r"\b", "n+", "(a|\t)*",
            "(?i:É)", "/", r"\S{2}",
        ];
        let letters = ["a", "n", "\"", "\\", "\n", "\t", "\u{1}", "é", "/"];
        let (matched, ruled_out) = check(&atoms, &letters);
        assert!(matched > 10_000 && ruled_out > 10_000);
    }

    #[test]
    fn it_passes_whatever_matches_without_terminal_codes_or_with_accents_composed() {
        let atoms = ["e", "é", "e\u{301}", "K", "가", "$"];
        #[rustfmt::skip]
        let letters = [
            "e", "é", "\u{301}", "\u{212a}", "\u{1100}", "\u{1161}", "\x1b[m", r"\u001b[1m", "\u{9b}K",
        ];
        let (matched, ruled_out) = check(&atoms, &letters);
        assert!(matched > 1000 && ruled_out > 100);
    }

    #[test]
    fn it_knows_every_character_that_composing_turns_into_ascii() {
        let look_alikes = ('\u{80}'..=char::MAX).filter_map(|character| {
            let text = character.to_string();
            let ascii = composed(&text).chars().find(char::is_ascii)?;
            Some((text, ascii))
        });
        let passes = look_alikes.map(|(text, ascii)| {
            Matcher::builder()
                .literal(true)
                .build(&ascii.to_string())
                .unwrap()
                .may_match_stored(&text)
        });
        assert_eq!(Vec::from_iter(passes), [true; 3]);
    }
}
