//! Copying the records without a secret.
//!
//! Records are copied byte for byte up to the first that has a match, or that points at a snapshot or
//! a blob with one. Every hash from there on covers the secret, so the rest is stamped anew.

use std::collections::BTreeSet;

use journal_checkpoint::{Fork, Restamper};
use journal_core::words::Role;
use journal_core::{Checkpoint, FoldId, JsonBuf, Offset, Record, SnapshotRef};
use journal_fs::{Draft, Error as JournalError};
use journal_search::text;
use journal_transcript::{Protection, SourceEvent, is_imported_line};

use crate::blobs::Blobs;
use crate::edits::{with, with_sorted_keys};
use crate::place::Place;
use crate::redactor::Redactor;
use crate::saved_states::{self, Pointer};
use crate::{Error, Result};

/// The most runs of changed offsets that the last record lists.
const MAX_LISTED: usize = 1000;

/// What [`copy`] found.
pub(crate) struct Copied {
    pub snapshots: Snapshots,
    pub changed: Changed,
    /// The records that a framework has encrypted.
    pub encrypted: Vec<Offset>,
    /// Whether any record is a line of an imported transcript.
    pub is_import: bool,
}

/// Copies the records of `fork` into `draft`. With no draft, it only has `redactor` count the matches.
pub(crate) fn copy(
    fork: &Fork<'_>,
    draft: Option<&Draft>,
    blobs: &mut Blobs<'_>,
    redactor: &mut Redactor<'_>,
) -> Result<Copied> {
    let (mut encrypted, mut is_import) = (Vec::new(), false);
    let mut records = fork.records().inspect(|record| {
        if let Ok(record) = record {
            encrypted.extend(journal_adapters::is_encrypted(record).then(|| record.offset()));
            is_import = is_import || is_imported_line(record);
        }
    });
    let mut start = CleanStart { fork, snapshots: Snapshots::default() };
    let (mut first_match, replaced_before, followed_before) =
        (None, redactor.replaced, redactor.followed);
    let mut unchanged = std::iter::from_fn(|| {
        let checked = records.next()?.map_err(Error::from).and_then(|record| {
            start.check(&record, redactor)?;
            Ok(record)
        });
        match checked {
            Ok(record)
                if redactor.replaced > replaced_before || redactor.followed > followed_before =>
            {
                first_match = Some(record);
                None
            }
            Ok(record) => {
                blobs.keep_those_of(&record);
                Some(Ok(record.into_line()))
            }
            Err(error) => Some(Err(error)),
        }
    });
    match draft {
        Some(draft) => drop(draft.copy_lines(unchanged)?),
        None => unchanged.try_for_each(|line| line.map(drop))?,
    }

    // The first record with a match is about to be redacted again, and must not count twice.
    let replaced_so_far = std::mem::replace(&mut redactor.replaced, replaced_before);
    // Only a pruned journal starts above 1, and only copied lines can start the copy there.
    let first = fork.view().first_offset();
    let lacks_start =
        first > Offset::FIRST && first_match.as_ref().map(Record::offset) == Some(first);
    let offsets_shift = lacks_start && !redactor.is_in_place();
    let mut restamper = if offsets_shift { Restamper::default() } else { Restamper::in_place() };
    let (mut changed, mut follows_changed_blob) = (Changed::default(), false);
    for record in first_match.into_iter().map(Ok).chain(records) {
        let (record, changes) = (record?, redactor.replaced + redactor.followed);
        blobs.rewrite_those_of(&record, draft, redactor)?;
        redactor.finder.tainted.add_hashes_of(&record);
        let append = |event: JsonBuf| match draft {
            Some(draft) if lacks_start && !offsets_shift && record.offset() == first => {
                let line = with(event.as_json(), [("id", first.into())]).into_text();
                Ok(draft.copy_lines([Ok::<_, Error>(line)])?.last())
            }
            Some(draft) if record.is_pointer() && event.as_json().get("kind").is_some() => {
                Ok(draft
                    .append(Checkpoint::event_from(event.as_json()).map_err(JournalError::from)?)?)
            }
            Some(draft) => Ok::<_, Error>(draft.append(event)?),
            None => Ok(record.offset()),
        };
        let moved = match saved_states::redact(fork, &record, draft, blobs, redactor)? {
            Some(Pointer { event, snapshot }) => match draft.zip(snapshot) {
                Some((draft, (file, text))) => {
                    draft.with_snapshot(&file, text.as_bytes(), || append(event))?
                }
                None => append(event)?,
            },
            None => {
                let event = restamper.event(&record);
                let clean = redactor.record(&record, event.as_json(), false)?;
                let is_marked = redactor.is_in_place()
                    && stands_for_source(&record, clean.is_some(), follows_changed_blob);
                follows_changed_blob = clean.is_some() && record.stored_blob().is_some();
                let event = match clean {
                    Some(clean) => clean,
                    None if fork.is_chained() => event,
                    // Another program may have written a key twice, which an append would refuse.
                    None => with_sorted_keys(event.as_json()),
                };
                append(if is_marked { marked_as_redacted(event) } else { event })?
            }
        };
        restamper.copied(&record, moved);
        let is_changed = redactor.replaced + redactor.followed > changes;
        if changed.records == 0 || is_changed || record.is_pointer() {
            changed.insert(record.offset());
        }
        // Its matches may have been in a snapshot, which is dropped instead.
        redactor.replaced = redactor.replaced.max(replaced_so_far);
    }
    Ok(Copied { snapshots: start.snapshots, changed, encrypted, is_import })
}

/// Whether `record` keeps a line or a side file that no longer equals its source. An import may store an older
/// content of a side file, too, just before the record that names the file.
fn stands_for_source(record: &Record, is_changed: bool, follows_changed_blob: bool) -> bool {
    (is_changed && is_imported_line(record))
        || ((is_changed || follows_changed_blob)
            && matches!(SourceEvent::of(record), Some(SourceEvent::SideFile { .. })))
}

/// `event` with the flag that keeps an import from reading its source again.
fn marked_as_redacted(event: JsonBuf) -> JsonBuf {
    let Some(payload) = event.as_json().get("payload") else { return event };
    with(event.as_json(), [("payload", with(payload, Protection::REDACTED.members()))])
}

/// The snapshots that the unchanged records point at.
#[derive(Default)]
pub(crate) struct Snapshots {
    /// Those that hold no match.
    pub clean: BTreeSet<SnapshotRef>,
    /// Those that are gone or corrupt.
    pub missing: BTreeSet<SnapshotRef>,
}

/// Looks for the first match.
struct CleanStart<'a> {
    fork: &'a Fork<'a>,
    snapshots: Snapshots,
}

impl CleanStart<'_> {
    /// Has `redactor` count the matches in a record as it is stored, and in its snapshot.
    fn check(&mut self, record: &Record, redactor: &mut Redactor<'_>) -> Result<()> {
        let before = redactor.replaced;
        redactor.record(record, record.json(), self.fork.is_chained())?;
        let Some(file) = Checkpoint::file_of(record) else { return Ok(()) };
        if redactor.replaced > before || self.snapshots.clean.contains(&file) {
            return Ok(());
        }
        let Some(bytes) = self.fork.snapshot(&file)? else {
            self.snapshots.missing.insert(file);
            return Ok(());
        };
        let text = String::from_utf8_lossy(&bytes);
        let fold = FoldId::of(record).map(|fold| fold.name).unwrap_or_default();
        match text::parse(&text).filter(|state| state.is_object()) {
            Some(state) if self.fork.view().first_offset() > Offset::FIRST => {
                // In a pruned journal, a snapshot has text that no record has. If that was cut, nothing
                // shows that the cut missed a match.
                redactor.snapshot(state, Place::User);
                let is_cut = redactor.words.formats().any(|it| it.has_cut_text(&fold, state));
                redactor.replaced += u64::from(is_cut);
            }
            Some(state) if redactor.words.has(Role::DerivedFold, &fold) => {
                redactor.snapshot(state, Place::Snapshot);
            }
            Some(state) => redactor.snapshot(state, Place::User),
            None => redactor.snapshot(JsonBuf::from(&*text).as_json(), Place::User),
        }
        if redactor.replaced == before {
            self.snapshots.clean.insert(file);
        }
        Ok(())
    }
}

/// The source's offsets at which the copy says something else.
#[derive(Default)]
pub(crate) struct Changed {
    records: u64,
    /// The first and last offset of each run.
    runs: Vec<(Offset, Offset)>,
    truncated: bool,
}

impl Changed {
    fn insert(&mut self, offset: Offset) {
        self.records += 1;
        if let Some((_, to)) = self.runs.last_mut().filter(|(_, to)| to.next() == offset) {
            *to = offset;
        } else if self.runs.len() < MAX_LISTED {
            self.runs.push((offset, offset));
        } else {
            self.truncated = true;
        }
    }

    /// A fork's last record. It has no `ts`, since it is no activity of the session.
    pub fn into_event(self, source: String, last_offset: Offset) -> serde_json::Value {
        let runs = self.runs.iter().map(|(from, to)| serde_json::json!({ "from": from, "to": to }));
        let payload = serde_json::json!({
            "source": source,
            "last_offset": last_offset,
            "changed": Vec::from_iter(runs),
            "changed_records": self.records,
            "truncated": self.truncated,
        });
        serde_json::json!({ "family": "meta", "type": "redacted", "v": 0, "payload": payload })
    }
}
