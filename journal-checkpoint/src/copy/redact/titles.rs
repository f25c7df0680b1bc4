//! Redacting the values in `meta.json` that an import cut from a longer text.
//!
//! A title may be the start of the first prompt: its first line or, ending in `…`, its first words.
//! A very long title, directory or branch is cut in the same way. Nothing says which values were
//! cut, so each is looked for at the start of the session's texts.

use std::ops::Range;

use journal_core::text::is_source_line;
use journal_core::{Body, Json, JsonBuf};
use journal_fs::{Reader, View};

use super::cuts::{for_each_text, pieces};
use super::redactor::{MARKS, Redactor};

/// `meta` without the pieces of matches in its cut values. A value that may have been cut from a
/// text that the session no longer has can't be checked, and becomes null.
pub(super) fn without_cut_matches(
    source: &Reader,
    view: &View,
    meta: Json<'_>,
    redactor: &mut Redactor<'_>,
) -> JsonBuf {
    let origins = source
        .meta()
        .ok()
        .map(|it| it.json().pick(["forked_from", "salvaged_from"]).map(|origin| origin.is_some()));
    let [is_fork, is_salvage] = origins.unwrap_or_default();
    JsonBuf::object(meta.members().map(|(key, value)| {
        let text = value.as_str().unwrap_or_default();
        let stem = text.strip_suffix('…').unwrap_or(&text);
        let is_marked_as_cut = stem.len() < text.len();
        let may_be_cut =
            key == "title" || (is_marked_as_cut && matches!(&*key, "cwd" | "git_branch"));
        if !may_be_cut || stem.is_empty() {
            return (key, value.into());
        }
        let trace = Trace::of(stem, view, redactor);
        let lacks_prompt = is_salvage || (is_fork && trace.first_prompt.is_none());
        let is_uncheckable = (!trace.is_found && (is_marked_as_cut || lacks_prompt))
            || (is_fork && trace.outlived_redaction(stem));
        let clean = if is_uncheckable && (trace.is_import || (is_fork && view.is_empty())) {
            JsonBuf::from(None::<&str>)
        } else if trace.pieces.is_empty() {
            value.into()
        } else {
            redactor.text_with_pieces(&text, trace.pieces).into()
        };
        (key, clean)
    }))
}

/// What a session's records say about a value that may have been cut from one of them.
#[derive(Default)]
struct Trace {
    is_import: bool,
    first_prompt: Option<String>,
    /// Whether some text starts with the value.
    is_found: bool,
    /// The parts of the value that belong to a match in such a text.
    pieces: Vec<Range<usize>>,
}

impl Trace {
    /// Reads all of `view`, since the value may come from past the end of the fork.
    fn of(stem: &str, view: &View, redactor: &Redactor<'_>) -> Self {
        let mut trace = Self::default();
        let quoted = JsonBuf::from(stem).into_text();
        let stored = &quoted[1..quoted.len() - 1];
        // A record that can't be read fails the copy itself, unless the fork ends before it.
        for record in view.records(..).map_while(Result::ok) {
            trace.is_import |= is_source_line(&record);
            if trace.first_prompt.is_none()
                && let Body::TurnStarted { prompt: Some(prompt) } = record.body()
            {
                trace.first_prompt = Some(prompt.to_text().into_owned());
            }
            if !record.line().contains(stored) {
                continue;
            }
            for_each_text(record.json(), &mut |text| {
                if text.trim_start().starts_with(stem) {
                    let start = text.len() - text.trim_start().len();
                    trace.is_found = true;
                    trace.pieces.extend(pieces(&redactor.matches(text), start..start + stem.len()));
                }
            });
            journal_core::text::merge(&mut trace.pieces);
        }
        trace
    }

    /// Whether the value runs on where an earlier redaction has put its mark in the first prompt.
    /// The first release left such titles.
    fn outlived_redaction(&self, stem: &str) -> bool {
        let prompt = self.first_prompt.as_deref().unwrap_or_default().trim_start();
        MARKS.into_iter().any(|mark| {
            prompt.match_indices(mark).take_while(|(at, _)| *at < stem.len()).any(|(at, _)| {
                stem.strip_prefix(&prompt[..at]).is_some_and(|rest| !rest.starts_with(mark))
                    && !prompt.starts_with(stem)
                    && (at > 0 || !self.is_found)
            })
        })
    }
}
