//! Ruling out a stored line without decoding it, which is most of the work of a search.

use memchr::memmem::Finder;
use regex::bytes::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

/// How a character that JSON must escape is stored: after more backslashes if it is in JSON that a
/// string holds.
const ESCAPE: &str = r#"(?:\\+(?:["bfnrt]|u00[01][[:xdigit:]])?)"#;

/// Passes every line in whose decoded text a pattern could match, and few others.
#[derive(Clone, Debug)]
pub struct Sieve {
    /// The pattern, rewritten for stored text.
    stored: Regex,
    unicode_escape: Finder<'static>,
    slash_escape: Finder<'static>,
}

impl Sieve {
    pub fn new(pattern: &str, ignore_case: bool) -> Option<Self> {
        let pattern =
            ParserBuilder::new().case_insensitive(ignore_case).build().parse(pattern).ok()?;
        let stored = Regex::new(&rewrite(&pattern)?).ok()?;
        Some(Self {
            stored,
            unicode_escape: Finder::new(br"\u"),
            slash_escape: Finder::new(br"\/"),
        })
    }

    pub fn passes(&self, line: &str) -> bool {
        // Where its shortcut by an inner literal gives up, `is_match` falls back on a far slower
        // engine than `find` does.
        self.stored.find(line.as_bytes()).is_some() || self.has_optional_escape(line.as_bytes())
    }

    /// `stored` allows only for the escapes that JSON requires.
    fn has_optional_escape(&self, line: &[u8]) -> bool {
        let is_control = |at: usize| matches!(line[at + 2..], [b'0', b'0', b'0' | b'1', ..]);
        self.slash_escape.find(line).is_some()
            || !self.unicode_escape.find_iter(line).all(is_control)
    }
}

fn is_escaped(character: char) -> bool {
    character < ' ' || character == '"' || character == '\\'
}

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

    use super::Sieve;
    use crate::commands::search::compile;

    #[test]
    fn it_passes_whatever_matches_once_decoded() {
        let atoms = [
            "a", "\"", r"\\", r"\n", ".", r"\s", r"\W", "[^a]", "^", "$", r"\b", "n+", "(a|\t)*",
            "(?i:É)", "/", r"\S{2}",
        ];
        let letters = ['a', 'n', '"', '\\', '\n', '\t', '\u{1}', 'é', '/'];
        let texts: Vec<String> = (0..letters.len().pow(3))
            .map(|at| [1, 9, 81].map(|it| letters[at / it % 9]).iter().collect())
            .collect();
        let (mut matched, mut ruled_out) = (0, 0);
        for pattern in atoms.iter().flat_map(|first| atoms.map(|second| format!("{first}{second}")))
        {
            let (regex, sieve) =
                (compile(&pattern, false).unwrap(), Sieve::new(&pattern, false).unwrap());
            for text in &texts {
                let once = JsonBuf::from(text.as_str());
                let passes = [once.text(), JsonBuf::from(once.text()).text()]
                    .map(|stored| sieve.passes(stored));
                assert!(passes == [true; 2] || !regex.is_match(text), "{pattern} in {once}");
                matched += u32::from(regex.is_match(text));
                ruled_out += u32::from(!passes[0]);
            }
        }
        assert!(matched > 10_000 && ruled_out > 10_000);
    }
}
