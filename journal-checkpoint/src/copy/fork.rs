//! A new session with the history of another.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use journal_core::{Checkpoint, Json, JsonBuf, Offset};
use journal_fs::{Chain, Draft, Durability, Meta, Options, Reader, Records, SnapshotFile, Store};

use super::redact::{Find, Redactor};
use super::restamp::Restamper;
use crate::{Error, Result, snapshot};

/// How to [`fork`].
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct ForkOptions<'a> {
    at: Option<Offset>,
    redact: Option<Find<'a>>,
}

impl<'a> ForkOptions<'a> {
    /// Copies the history only up to `offset`.
    pub fn at(self, offset: Offset) -> Self {
        Self { at: Some(offset), ..self }
    }

    /// Replaces whatever `find` finds in a decoded string, key or number, in the records and in
    /// `meta.json`. `find` returns byte ranges. Inside a string, it is also shown the text with
    /// JSON and percent escapes undone, up to three layers deep.
    ///
    /// The chain is sealed anew. No snapshot is copied, since it may hold the secret in any form,
    /// and checkpoints become meta records.
    pub fn redact(self, find: &'a dyn Fn(&str) -> Vec<Range<usize>>) -> Self {
        Self { redact: Some(find), ..self }
    }
}

impl fmt::Debug for ForkOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForkOptions")
            .field("at", &self.at)
            .field("redact", &self.redact.is_some())
            .finish()
    }
}

/// What a [`fork`] made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Forked {
    /// The records in the new session.
    pub records: u64,
    /// Its last offset.
    pub last_offset: Offset,
    /// The snapshots that were copied.
    pub snapshots: u64,
    /// The snapshots that records point at, but which were gone or did not match their hash.
    pub snapshots_missing: u64,
    /// The matches that were replaced.
    pub redacted: u64,
}

/// Makes `new` an independent session with the history of `source`. Unless it is redacted, the
/// lines are identical, and the snapshots that they point at come along.
///
/// The new session appears whole or not at all, and never over an existing one. The source is only
/// read, so it may be open for writing.
pub fn fork(store: &Store, source: &str, new: &str, options: ForkOptions<'_>) -> Result<Forked> {
    store.session_dir(new)?;
    let reader = store.reader(source)?;
    let view = reader.survey(journal_fs::Depth::Tail)?;
    let last = view.last_offset();
    let at = options.at.unwrap_or(last);
    if options.at.is_none() || at > last {
        view.clone().intact()?;
    }
    if at > last {
        return Err(Error::NoSuchOffset { wanted: at, last });
    }
    let mut origin = vec![("session", JsonBuf::from(source)), ("offset", at.into())];
    match options.redact {
        Some(_) => origin.push(("redacted", true.into())),
        None => origin.extend(
            view.get(at)?
                .and_then(|it| view.head().and(it.hash()))
                .map(|it| ("hash", it.as_str().into())),
        ),
    }
    let mut meta = inherit(&reader, "forked_from", JsonBuf::object(origin))?;
    let mut redactor = options.redact.map(Redactor::new);
    if let Some(redactor) = &mut redactor {
        meta = redactor.object(meta.as_json()).ok_or(Error::Unredactable { offset: None })?;
    }
    let draft = draft(store, &reader, new, meta.as_json(), view.head().is_some())?;
    let mut forked = match &mut redactor {
        Some(redactor) => copy_redacted(view.records(..=at), &draft, redactor)?,
        None => copy(&reader, view.records(..=at), &draft)?,
    };
    let made = draft.latest()?;
    (forked.records, forked.last_offset) = (made.len(), made.last_offset());
    draft.publish()?;
    Ok(forked)
}

fn copy(source: &Reader, records: Records, draft: &Draft) -> Result<Forked> {
    let mut files = BTreeSet::new();
    draft.copy_lines(records.map(|record| {
        let record = record?;
        files.extend(Checkpoint::file_of(&record));
        Ok::<_, Error>(record.into_line())
    }))?;
    let mut forked = Forked::default();
    for file in files {
        match source.snapshot(&file)? {
            SnapshotFile::Bytes(bytes) if snapshot::hash(&bytes) == file.hash() => {
                draft.with_snapshot(&file, &bytes, || Ok::<_, Error>(()))?;
                forked.snapshots += 1;
            }
            _ => forked.snapshots_missing += 1,
        }
    }
    Ok(forked)
}

fn copy_redacted(records: Records, draft: &Draft, redactor: &mut Redactor<'_>) -> Result<Forked> {
    let mut restamper = Restamper::default();
    for record in records {
        let record = record?;
        let clean = redactor.object(restamper.event(&record).as_json());
        let clean = clean.ok_or(Error::Unredactable { offset: Some(record.offset()) })?;
        restamper.copied(record.offset(), draft.append(clean)?);
    }
    Ok(Forked { redacted: redactor.count, ..Forked::default() })
}

/// The source's `meta.json` for a session that is made from it now, with `origin` under `key`.
pub(crate) fn inherit(source: &Reader, key: &str, origin: JsonBuf) -> Result<JsonBuf> {
    let meta = match source.meta() {
        Err(error) if error.code() == "damaged" => None,
        meta => Some(meta?),
    };
    let members = meta.iter().map(Meta::json).flat_map(Json::members);
    let members =
        members.filter(|(old, _)| !["created_at", "chain", "shared", key].contains(&&**old));
    Ok(JsonBuf::object(
        members.map(|(key, value)| (key, value.into())).chain([(key.into(), origin)]),
    ))
}

/// Starts the session `new`. Nobody depends on it before it is published, so appends don't wait.
pub(crate) fn draft(
    store: &Store,
    source: &Reader,
    new: &str,
    meta: Json<'_>,
    chained: bool,
) -> Result<Draft> {
    let options =
        meta.members().fold(Options::default(), |options, (key, value)| options.meta(&key, value));
    let cap = source.segment_cap().ok().flatten().unwrap_or(Options::DEFAULT_SEGMENT_CAP);
    let options =
        options.chain(if chained { Chain::Required } else { Chain::Plain }).segment_cap(cap);
    Ok(store.draft(new, options.durability(Durability::Batched).immediate_types::<&str>([]))?)
}
