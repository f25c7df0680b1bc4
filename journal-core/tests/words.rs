//! A redaction keeps only the words that a format lists, so the list must keep up with the code.

/// The files that make or read the keys and names in a record.
const SOURCES: [&str; 8] = [
    include_str!("../src/agent.rs"),
    include_str!("../src/body.rs"),
    include_str!("../src/pointer_event.rs"),
    include_str!("../src/rewind.rs"),
    include_str!("../src/tag.rs"),
    include_str!("../src/turns/events.rs"),
    include_str!("../src/usage/report.rs"),
    include_str!("../src/usage/tokens.rs"),
];

#[test]
fn every_word_that_a_record_is_made_or_read_with_is_listed() {
    let lists = journal_core::words::of_records();
    let is_listed = |word: &str| lists.iter().any(|(_, list)| list.split(' ').any(|it| it == word));
    let is_word = |text: &str| text.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_');

    let code = SOURCES.iter().filter_map(|source| source.split("#[cfg(test)]").next());
    let lines = code.flat_map(str::lines).filter(|line| !line.trim_start().starts_with("//"));
    let strings = lines.flat_map(|line| line.split('"').skip(1).step_by(2));
    let unlisted =
        strings.filter(|text| !["", "null"].contains(text) && is_word(text) && !is_listed(text));
    assert_eq!(Vec::from_iter(unlisted), [""; 0], "add these to `src/words/records.rs`");
}
