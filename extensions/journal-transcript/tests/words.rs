//! A redaction keeps only the words that a format lists, so the lists must keep up with the parsers.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;

use journal_core::words;
use journal_transcript::Format;
use regex::Regex;

/// The words in the parsers that no line needs to keep.
const NOT_STRUCTURE: [&str; 4] = [
    // Folders and variables.
    "archived_sessions projects sessions subagents CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR",
    // The names of tools and parts of ids, which a pattern may match like any other.
    "aside_question exec functions image_generation local_shell tool_search unnamed wait web_search",
    // Signs that some other tool wrote a line.
    "function_call session_start tool-call",
    "null",
];

#[test]
fn every_word_that_a_parser_names_is_in_its_formats_lists() {
    let literal = Regex::new(r#""([A-Za-z][\w-]*[A-Za-z])""#).unwrap();
    let mut unlisted = BTreeSet::new();
    for format in Format::ALL {
        let lists = [format.words(), words::of_records()].concat();
        let lists = lists.iter().map(|(_, list)| *list).chain(NOT_STRUCTURE);
        let listed = BTreeSet::from_iter(lists.flat_map(str::split_whitespace));

        let formats = concat!(env!("CARGO_MANIFEST_DIR"), "/src/formats");
        let own = fs::read_dir(format!("{formats}/{}", format.name())).unwrap();
        for path in
            own.map(|file| file.unwrap().path()).chain([format!("{formats}/content.rs").into()])
        {
            let source = fs::read_to_string(path).unwrap();
            let code = source.split("#[cfg(test)]").next().unwrap().lines();
            let code = code.filter(|line| !line.trim_start().starts_with("//"));
            let named =
                code.flat_map(|line| literal.captures_iter(line).map(|it| it[1].to_owned()));
            unlisted.extend(
                named.filter(|word| !listed.contains(&**word)).map(|word| (format.name(), word)),
            );
        }
    }
    assert_eq!(unlisted, BTreeSet::new(), "add these to the format's `words.rs`");
}
