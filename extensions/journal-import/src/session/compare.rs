//! Finding where a transcript belongs among the files that a session holds.

use journal_core::{Json, JsonBuf, Offset, Record};
use journal_fs::View;
use journal_transcript::{HistoryBase, Protection, Sources, StoredLine, lenient_object};

use crate::error::Result;
use crate::input::Transcript;
use crate::report::Reporter;

/// The first lines of a stored file's conversation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    /// The file's number.
    pub file: usize,
    /// How many lines it is, with those that lie in other files.
    pub lines: u64,
    /// The source line that follows it, unless it is all of the conversation.
    pub next: Option<Offset>,
}

/// Takes from `transcript` the lines that it shares with the first of `files` that starts the
/// transcript does. If no file starts so, the result is the empty start of the first file.
pub(crate) fn shared_lines(
    sources: &Sources,
    files: &[usize],
    view: &View,
    transcript: &mut Transcript<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<Option<Prefix>> {
    let mut first = None;
    for &file in files {
        let before = sources.files[file].lines_before;
        let mut prefix = Prefix { file, lines: before, next: None };
        for record in sources.lines(view, file) {
            let record = record?;
            if transcript.peek(reporter)?.is_none_or(|line| !keeps(&record, &line.bytes)) {
                prefix.next = Some(record.offset());
                break;
            }
            transcript.next(reporter)?;
            prefix.lines += 1;
        }
        if prefix.lines > before {
            return Ok(Some(prefix));
        }
        first.get_or_insert(prefix);
    }
    Ok(first)
}

/// Whether the source line `record` keeps the line with these bytes. If a secret was taken out of the line, only
/// its time is left to compare. That shows it if the lines have moved, and the secret is now in a later one.
fn keeps(record: &Record, bytes: &[u8]) -> bool {
    let Some(stored) = StoredLine::of(record) else { return false };
    let time =
        |line: Option<JsonBuf>| Some(line?.as_json().get("timestamp")?.to_text().into_owned());
    stored.matches(bytes)
        || (Protection::of_record(record).is_any()
            && time(stored.object()).is_none_or(|it| Some(it) == time(lenient_object(bytes))))
}

/// The lines that a Codex rollout with this `base` goes on from, if the session has all of them.
pub(crate) fn base_lines(
    sources: &Sources,
    view: &View,
    base: &HistoryBase,
) -> Result<Option<Prefix>> {
    // A rollout's name ends in its id.
    let ending = format!("{}.jsonl", base.id);
    let is_named = |file: &usize| {
        sources.files[*file].name.as_ref().is_some_and(|name| name.ends_with(&ending))
    };
    let mut files: Vec<_> = sources.current_files().collect();
    files.sort_by_key(|file| !is_named(file));
    for file in files {
        let (mut prefix, mut reached) = (Prefix { file, lines: 0, next: None }, 0);
        for record in sources.conversation_lines(view, file) {
            let record = record?;
            let object = StoredLine::of(&record).and_then(|line| line.object());
            let ordinal = object.and_then(|it| it.as_json().get("ordinal").and_then(Json::as_u64));
            if ordinal.is_some_and(|ordinal| ordinal >= base.end_ordinal) {
                prefix.next = Some(record.offset());
                break;
            }
            reached = ordinal.map_or(reached, |ordinal| ordinal + 1);
            prefix.lines += 1;
        }
        if reached == base.end_ordinal {
            return Ok(Some(prefix));
        }
    }
    Ok(None)
}
