//! Names that have a match, or were made from one.
//!
//! An adapter names a session after the user's id for it, with a hash of that id. If the id has a
//! match, the name gives it away, or lets anyone test guesses at it. So a fork takes such a name out. A session
//! that is redacted in place keeps its names, since it is found by them.

use journal_core::words::Words;
use journal_core::{Json, Line};

use crate::cuts::for_each_text;
use crate::finder::Finder;
use crate::redactor::Redactor;
use crate::vocabulary::Vocabulary;

/// The formats that have named this session after an id with a match.
pub(crate) fn formats_with_matching_id<'w>(
    words: &'w Vocabulary<'_>,
    finder: &Finder<'_>,
) -> Vec<&'w dyn Words> {
    let has_match = |id: &String| !finder.matches(id).is_empty();
    words.formats().filter(|format| format.user_id().iter().any(has_match)).collect()
}

/// Makes a match of the source's name and of each name in its `meta.json`, if it came from such an id.
pub(crate) fn taint_in_meta(
    source: &str,
    meta: Json<'_>,
    words: &Vocabulary<'_>,
    finder: &mut Finder<'_>,
) {
    taint(source, words, finder);
    for_each_text(meta, &mut |text| taint(text, words, finder));
}

/// Does the same for the source that an earlier redaction or salvage names in its report.
pub(crate) fn taint_in_record(
    record: &Line<&str>,
    words: &Vocabulary<'_>,
    finder: &mut Finder<'_>,
) {
    if record.event_type().is_some_and(|name| name == "redacted" || name == "salvaged")
        && let Some(source) = record.payload().and_then(|it| it.get("source")?.as_str())
    {
        taint(&source, words, finder);
    }
}

fn taint(name: &str, words: &Vocabulary<'_>, finder: &mut Finder<'_>) {
    let formats = formats_with_matching_id(words, finder);
    if formats.iter().any(|format| format.may_be_named_after_user_id(name)) {
        finder.tainted.add_name(name);
    }
}

/// Has a redaction in place leave `name` as it is.
pub(crate) fn keep(name: &str, redactor: &mut Redactor<'_>) {
    if let Some(names) = &mut redactor.names_in_place
        && !redactor.finder.matches(name).is_empty()
    {
        names.insert(name.to_owned());
    }
}
