//! What an import keeps in `meta.json`: all that may change while the records stay the same.

use std::collections::BTreeSet;

use journal_core::JsonBuf;
use journal_fs::{Depth, Journal, Meta, Reader};
use journal_transcript::Heading;
use serde::{Deserialize, Serialize};

use crate::error::Result;

pub(crate) const KEY: &str = "transcript";

/// The title, directory and branch that a [`Heading`] gives, under their keys in `meta.json`.
pub(crate) type MetaValues = [(&'static str, Option<String>); 3];

/// The value under [`KEY`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// The tool's id of the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The path that the first file had in the tool's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Whether the session's title is the transcript's, and so follows it.
    pub titled: bool,
    /// Whether that title came from a file beside the transcript.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    /// Whether a file was rewritten after it had been imported. The records say so too, and where.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
    /// The numbers of the lines that end a file and have no newline.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unterminated: BTreeSet<u64>,
}

impl Notes {
    /// A session's notes, which are empty if it has none that can be read.
    pub fn of(session: &Reader) -> Self {
        let notes = |meta: Meta| meta.json().get(KEY)?.parse().ok();
        session.meta().ok().and_then(notes).unwrap_or_default()
    }

    pub fn to_json(&self) -> JsonBuf {
        serde_json::to_value(self).unwrap_or_default().into()
    }
}

/// Whether the session with this `meta.json` holds an imported transcript.
///
/// # Errors
///
/// If its first record is needed and can't be read. A damaged session counts by `meta.json` alone.
pub fn is_transcript(session: &Reader, meta: &Meta) -> journal_fs::Result<bool> {
    if meta.json().get(KEY).is_some() {
        return Ok(true);
    }
    // The first version kept no notes.
    match session.survey(Depth::Glance)?.records(..).next().transpose() {
        Err(journal_fs::Error::Damaged(_)) => Ok(false),
        first => Ok(first?.is_some_and(|record| record.is_source_line() || record.is_imported())),
    }
}

/// Whether the session with this `meta.json` holds a transcript whose file was [rewritten](crate::Rewrite).
/// It is for listings. [`rewrites`](crate::rewrites) reads the records, which the chain vouches for.
pub fn was_rewritten(meta: &Meta) -> bool {
    meta.json().get(KEY).and_then(|it| it.parse().ok()).is_some_and(|notes: Notes| notes.rewritten)
}

/// The title in a session's `meta.json`.
pub(crate) fn title(session: &Reader) -> Option<String> {
    Some(session.meta().ok()?.title()?.into_owned())
}

/// Brings `meta.json` up to date with `heading`, which had the values `before` when the lines of
/// this import began, and lets `edit` change the notes. A title that a person gave stays.
pub(crate) fn update(
    journal: &Journal,
    heading: &Heading,
    before: &MetaValues,
    edit: impl FnOnce(&mut Notes),
) -> Result<()> {
    let meta = journal.meta()?;
    let (old_notes, mut changes) = (Notes::of(journal), Vec::new());
    let mut notes = old_notes.clone();
    for ((key, value), (_, before)) in heading.meta().into_iter().zip(before) {
        let stored = meta.json().get(key).and_then(|value| value.as_str());
        let follows = key == "title" && (notes.titled || stored.as_deref() == before.as_deref());
        if value.is_some() && value.as_deref() != stored.as_deref() && (follows || stored.is_none())
        {
            notes.titled |= key == "title";
            changes.push((key, JsonBuf::from(value)));
        }
    }
    edit(&mut notes);
    if notes != old_notes {
        changes.push((KEY, notes.to_json()));
    }
    if !changes.is_empty() {
        journal.update_meta(changes)?;
    }
    Ok(())
}
