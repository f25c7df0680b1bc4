//! Redacting the values in `meta.json` that an import cut from a longer text.
//!
//! A title may be the start of the first prompt: its first line or, ending in `…`, its first words.
//! A very long title, directory or branch is cut in the same way. Nothing says which values were
//! cut, so each is looked for at the start of the session's texts.

use std::ops::Range;

use journal_checkpoint::Fork;
use journal_core::words::Role;
use journal_core::{Body, Json, JsonBuf, Offset};
use journal_fs::{Reader, View};
use journal_search::text::merge;

use crate::Result;
use crate::cuts::{for_each_text, pieces};
use crate::marks::MARKS;
use crate::names::formats_with_matching_id;
use crate::redactor::Redactor;

/// `meta` without the pieces of matches in its cut values. A value that may have been cut from a
/// text that the session no longer has can't be checked, and becomes null.
pub(crate) fn without_cut_matches(
    fork: &Fork<'_>,
    meta: Json<'_>,
    redactor: &mut Redactor<'_>,
) -> Result<JsonBuf> {
    let (source, view) = (fork.source(), fork.view());
    let mut members = Vec::new();
    for (key, value) in meta.members() {
        let text = value.as_str().unwrap_or_default();
        let may_be_cut = redactor.words.has(Role::CutMetaKey, &key)
            || (text.ends_with('…') && redactor.words.has(Role::ShortenedMetaKey, &key));
        let clean = match may_be_cut && !stem(&text).is_empty() {
            true => clean_value(&text, source, view, redactor)?.into(),
            false => JsonBuf::from(value),
        };
        members.push((key, clean));
    }
    Ok(JsonBuf::object(members))
}

/// A value without the mark of a cut.
fn stem(value: &str) -> &str {
    value.strip_suffix('…').unwrap_or(value)
}

/// `value` without the pieces of matches in it, or `None` if those can't be found.
fn clean_value(
    value: &str,
    source: &Reader,
    view: &View,
    redactor: &mut Redactor<'_>,
) -> Result<Option<String>> {
    let trace = Trace::of(stem(value), view, redactor)?;
    let origins = ["forked_from", "salvaged_from"];
    let [is_fork, is_salvage] = source.meta()?.json().pick(origins).map(|it| it.is_some());
    let may_lack_origin = value.ends_with('…')
        || is_salvage
        || view.first_offset() > Offset::FIRST
        || ((is_fork || trace.met_damage) && trace.first_prompt.is_none());
    let is_uncheckable =
        (may_lack_origin && !trace.is_found) || (is_fork && trace.outlived_redaction(stem(value)));
    let may_be_import = trace.is_import || (view.is_empty() && (is_fork || trace.met_damage));
    Ok(if is_uncheckable && may_be_import {
        None
    } else if trace.pieces.is_empty() {
        Some(value.to_owned())
    } else {
        let mut matches = [trace.pieces, redactor.finder.matches(value)].concat();
        merge(&mut matches);
        redactor.replaced += matches.len() as u64;
        Some(redactor.finder.replace(value, &matches))
    })
}

/// What a session's records say about a value that may have been cut from one of them.
#[derive(Default)]
struct Trace {
    is_import: bool,
    met_damage: bool,
    first_prompt: Option<String>,
    /// Whether some text starts with the value.
    is_found: bool,
    /// The parts of the value that belong to a match in such a text.
    pieces: Vec<Range<usize>>,
}

impl Trace {
    /// Reads all of `view`, since the value may come from past the end of the fork.
    fn of(stem: &str, view: &View, redactor: &Redactor<'_>) -> Result<Self> {
        let mut trace = Self::default();
        // An adapter's title is the start of the user's id.
        let formats = formats_with_matching_id(&redactor.words, &redactor.finder);
        for id in formats.iter().flat_map(|format| format.user_id()) {
            trace.look_in(&id, stem, redactor);
        }
        for record in view.records(..) {
            // Damage fails the copy itself, unless the fork ends before it.
            if record.as_ref().is_err_and(|error| error.damage().is_some()) {
                trace.met_damage = true;
                break;
            }
            let record = record?;
            trace.is_import |= record.is_source_line();
            if trace.first_prompt.is_none()
                && let Body::TurnStarted { prompt: Some(prompt) } = record.body()
            {
                trace.first_prompt = Some(prompt.to_text().into_owned());
            }
            for_each_text(record.json(), &mut |text| trace.look_in(text, stem, redactor));
        }
        Ok(trace)
    }

    fn look_in(&mut self, text: &str, stem: &str, redactor: &Redactor<'_>) {
        if text.trim_start().starts_with(stem) {
            let start = text.len() - text.trim_start().len();
            self.is_found = true;
            self.pieces.extend(pieces(&redactor.finder.matches(text), start..start + stem.len()));
            merge(&mut self.pieces);
        }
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
