//! Ruling out stored lines without decoding them, which is most of the work of a search.
//!
//! The pattern is rewritten for JSON's usual escapes, and run over many lines at once. A line is also
//! picked if it has something that could hide a match from that: an unusual escape of a character that
//! the pattern can match, a terminal code, or an accent that composing would change.

use journal_core::json::utf8;
use memchr::memmem::Finder;
use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

use crate::text::{composing_can_give, first_one_character_introducer, first_uncomposed};

/// How a character that JSON must escape is stored: after more backslashes if it is in JSON that a
/// string holds.
const ESCAPE: &str = r#"(?:\\+(?:["bfnrt]|u00[01][[:xdigit:]])?)"#;

/// The most that each thread's automaton may grow to. With the default, one for a pattern such as
/// `\w{60}` is thrown away again and again, and a far slower engine takes over.
const AUTOMATON_BYTES: usize = 16 << 20;

const ESC: u32 = 0x1b;
/// Some terminals' code for "no colour" ends in this.
const SHIFT_IN: u32 = 0x0f;

/// Picks every line in whose decoded text a pattern could match, and few others.
#[derive(Clone, Debug)]
pub(crate) struct Sieve {
    /// The pattern, rewritten for stored text.
    stored: Regex,
    /// Every character that can be a part of a match.
    alphabet: ClassUnicode,
    /// Whether composing a text's accents could make a match that the stored text lacks.
    pub minds_accents: bool,
    unicode_escape: Finder<'static>,
    slash_escape: Finder<'static>,
}

/// In each of the `lines` in which `find` finds something, picks the place. `find` is given the rest of
/// the lines, from the start of one.
pub(crate) fn pick_each(
    lines: &[u8],
    picked: &mut Vec<usize>,
    mut find: impl FnMut(&[u8]) -> Option<usize>,
) {
    let mut from = 0;
    while from < lines.len()
        && let Some(found) = find(&lines[from..])
    {
        picked.push(from + found);
        from = line_end(lines, from + found) + 1;
    }
}

pub(crate) fn pick_all(lines: &[u8], picked: &mut Vec<usize>) {
    picked.push(0);
    picked.extend(memchr_iter(b'\n', lines).map(|newline| newline + 1));
}

fn line_end(lines: &[u8], at: usize) -> usize {
    memchr(b'\n', &lines[at..]).map_or(lines.len(), |len| at + len)
}

impl Sieve {
    /// `None` if the pattern can't be rewritten, and then every line must be decoded.
    pub fn new(pattern: &Hir) -> Option<Self> {
        Some(Self {
            stored: RegexBuilder::new(&rewrite(pattern)?)
                .dfa_size_limit(AUTOMATON_BYTES)
                .build()
                .ok()?,
            alphabet: alphabet(pattern)?,
            minds_accents: minds_accents(pattern),
            unicode_escape: Finder::new(br"\u"),
            slash_escape: Finder::new(br"\/"),
        })
    }

    /// Picks among whole stored lines, as a [`journal_fs::Sieve`] does.
    pub fn pick(&self, lines: &[u8], picked: &mut Vec<usize>) {
        pick_each(lines, picked, |rest| self.first_match(rest));
        self.pick_doubtful(lines, picked);
    }

    /// Whether it would pick a line with this value in it.
    pub fn picks_any(&self, value: &[u8]) -> bool {
        self.first_match(value).is_some() || {
            let mut picked = Vec::new();
            self.pick_doubtful(value, &mut picked);
            !picked.is_empty()
        }
    }

    /// Picks the lines in which something could hide a match.
    fn pick_doubtful(&self, lines: &[u8], picked: &mut Vec<usize>) {
        pick_each(lines, picked, |rest| self.first_unforeseen_escape(rest));
        pick_each(lines, picked, first_one_character_introducer);
        if self.can_match('/') {
            pick_each(lines, picked, |rest| self.slash_escape.find(rest));
        }
        if self.minds_accents {
            let Ok(text) = utf8(lines) else { return pick_all(lines, picked) };
            pick_each(lines, picked, |rest| first_uncomposed(&text[text.len() - rest.len()..]));
        }
    }

    fn first_match(&self, lines: &[u8]) -> Option<usize> {
        // Not `shortest_match`: where its shortcut by an inner literal gives up, it falls back on a far
        // slower engine than `find` does.
        self.stored.find(lines).map(|found| found.start())
    }

    fn can_match(&self, character: char) -> bool {
        let ranges = self.alphabet.ranges();
        let next = ranges.partition_point(|range| range.end() < character);
        ranges.get(next).is_some_and(|range| range.start() <= character)
    }

    /// The first `\u` escape that could hide a match from the rewritten pattern.
    fn first_unforeseen_escape(&self, lines: &[u8]) -> Option<usize> {
        // Up to here, terminal codes are known to hide nothing.
        let mut cleared = 0;
        self.unicode_escape.find_iter(lines).find(|&at| match escaped_code(&lines[at..]) {
            Some(ESC) if at >= cleared => {
                cleared = line_end(lines, at);
                let start = memrchr(b'\n', &lines[..at]).map_or(0, |newline| newline + 1);
                self.may_match_without_colours(&lines[start..cleared])
            }
            code => code.is_some_and(|code| self.minds_escape_of(code)),
        })
    }

    fn minds_escape_of(&self, code: u32) -> bool {
        match char::from_u32(code) {
            // The rewritten pattern allows for these.
            Some('\0'..' ') => false,
            // These may spell an escape one level further in, a key, or the start of a terminal code.
            Some(
                '\\' | '/' | '$' | '_' | '0'..='9' | 'A'..='Z' | 'a'..='z' | '\u{80}'..='\u{9f}',
            ) => true,
            Some(character) => {
                self.can_match(character) || (self.minds_accents && !character.is_ascii())
            }
            // Half of a pair, or of what is read as U+FFFD. Either is outside ASCII.
            None => self.minds_accents,
        }
    }

    /// Whether a line with terminal codes may match once they are gone. Only the plainest codes, such as
    /// colours, can be taken out of stored text: others may hold escapes, or run past the end of a string.
    fn may_match_without_colours(&self, line: &[u8]) -> bool {
        // A backslash before a code goes with the code's own.
        if self.can_match('\\') {
            return true;
        }
        let (mut plain, mut copied) = (Vec::with_capacity(line.len()), 0);
        for at in self.unicode_escape.find_iter(line) {
            match escaped_code(&line[at..]) {
                Some(ESC) => {}
                Some(SHIFT_IN) => return true,
                _ => continue,
            }
            let code = &line[at + 6..];
            let Some(len) = plain_code_len(code) else { return true };
            let backslashes =
                line[copied..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            plain.extend_from_slice(&line[copied..at - backslashes]);
            copied = at + 6 + len;
        }
        plain.extend_from_slice(&line[copied..]);
        self.first_match(&plain).is_some()
    }
}

/// The number in the `\u` escape that `bytes` start with, if they do.
fn escaped_code(bytes: &[u8]) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(bytes.get(2..6)?).ok()?, 16).ok()
}

/// The length of what follows ESC in a code such as `ESC[1;31m`, if that is what `bytes` start with.
fn plain_code_len(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"[")?;
    let parameters = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
    rest.get(parameters)?.is_ascii_alphabetic().then_some(parameters + 2)
}

fn unicode_class(class: &Class) -> Option<ClassUnicode> {
    match class {
        Class::Unicode(class) => Some(class.clone()),
        Class::Bytes(class) => class.to_unicode_class(),
    }
}

fn alphabet(pattern: &Hir) -> Option<ClassUnicode> {
    match pattern.kind() {
        HirKind::Literal(literal) => {
            let characters = str::from_utf8(&literal.0).ok()?.chars();
            Some(ClassUnicode::new(characters.map(|it| ClassUnicodeRange::new(it, it))))
        }
        HirKind::Class(class) => unicode_class(class),
        other => {
            let mut all = ClassUnicode::empty();
            for part in other.subs() {
                all.union(&alphabet(part)?);
            }
            Some(all)
        }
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
            let mut class = unicode_class(class)?;
            let has_escaped =
                class.iter().any(|range| (range.start()..=range.end().min('\\')).any(is_escaped));
            // A match must not run from one stored line into the next.
            class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')]));
            let raw = Hir::class(Class::Unicode(class));
            if has_escaped { format!("{raw}|{ESCAPE}") } else { raw.to_string() }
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
    use crate::text::composed;
    use journal_core::JsonBuf;

    use proptest::prelude::*;
    use proptest::sample::select;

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

    /// `text` as a JSON string. Each of `choices` in turn decides whether a character is escaped
    /// without need, as some writers do.
    fn spell(text: &str, choices: &[u8]) -> String {
        let mut spelled = String::from('"');
        for (character, choice) in text.chars().zip(choices.iter().cycle()) {
            let units = character.encode_utf16(&mut [0; 2]).to_vec();
            match choice {
                0 => spelled.extend(units.iter().map(|unit| format!(r"\u{unit:04x}"))),
                1 if !character.is_ascii_graphic() => {
                    spelled.extend(units.iter().map(|unit| format!(r"\u{unit:04X}")))
                }
                2 if character == '/' => spelled += r"\/",
                _ => {
                    let usual = JsonBuf::from(character.to_string()).into_text();
                    spelled += &usual[1..usual.len() - 1];
                }
            }
        }
        spelled + "\""
    }

    #[rustfmt::skip]
    const ATOMS: [&str; 22] = [
        "a", "m", "<", "/", "é", "😀", "\"", r"\\", r"\n", r"\[", "(?i:k)", "(?i:s)", ".", r"\s", r"\w+", "[^a]",
        "a*", "^", "$", r"\b", "(a|<){2}", r"\x1b",
    ];
    #[rustfmt::skip]
    const PIECES: [&str; 26] = [
        "a", "a", "m", "<", "/", "é", "e\u{301}", "😀", "\"", "\\", "\n", "\t", "K", "\u{212a}", "ſ", "\x1b[m",
        "\x1b[1;31m", "\x1b[m\x0f", "\x1b(B", "\x1b]0;a\"\x07", "\x1b", "\u{9b}m", r"\u001b[m", r"\\u001b[K", "[", r"\u003c",
    ];

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(600))]

        #[test]
        fn among_many_lines_it_picks_each_whose_decoded_text_matches(
            atoms in prop::collection::vec(select(&ATOMS[..]), 1..4),
            lines in prop::collection::vec(
                (
                    prop::collection::vec(select(&PIECES[..]), 1..6),
                    prop::collection::vec(prop::collection::vec(0_u8..12, 1..9), 1..4),
                ),
                100,
            ),
        ) {
            let matcher = Matcher::new(&atoms.concat()).unwrap();
            let (mut stored, mut wanted) = (String::new(), Vec::new());
            for (pieces, levels) in lines {
                let mut line = pieces.concat();
                let is_match = !matcher.first_of_each_line(&line).is_empty();
                for choices in levels {
                    line = spell(&line, &choices);
                }
                wanted.extend(is_match.then_some(stored.len()..=stored.len() + line.len()));
                stored += &(line + "\n");
            }
            let mut picked = Vec::new();
            matcher.pick(stored.as_bytes(), &mut picked);
            for line in wanted {
                prop_assert!(picked.iter().any(|at| line.contains(at)), "{}", &stored[line]);
            }
        }
    }

    #[test]
    fn colours_and_escapes_that_hide_nothing_are_ruled_out() {
        let matcher = Matcher::builder().ignore_case(true).build("tests pass").unwrap();
        assert!(
            !matcher
                .may_match_stored(r#""\u001b[32mtests\u001b[0m \u003cfail\u003e caf\u00e9 a\/b""#)
        );
        assert!(matcher.may_match_stored(r#""\\u001b[32mtests\\u001b[0m pass""#));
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
