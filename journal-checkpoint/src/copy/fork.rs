//! A new session with the history of another.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use journal_core::text::Find;
use journal_core::{BlobLedger, Checkpoint, Digest, ErrorKind, Json, JsonBuf, Offset, SnapshotRef};
use journal_fs::{
    Chain, Draft, Durability, Meta, Options, Parent, Reader, Records, Relation, Store,
};

use super::blobs;
use super::redact::{self, Blobs, Redactor};
use super::snapshots::read_intact;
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
    /// `meta.json`. `find` returns byte ranges. It is also shown each text with its terminal codes
    /// and its JSON, percent and form encoding undone, up to five layers deep, and with its accents
    /// composed and decomposed. The format's own words and the data of pictures are left alone.
    /// Ids that differed still do, and one that is in several places is the same in all of them.
    ///
    /// A verbatim value stays JSON text, and changes only where it matched. A blob that is text and
    /// has a match is stored anew: its references follow, and its old hash is taken out everywhere.
    /// [`Forked::blobs_unread`] lists the blobs that could not be read as text.
    ///
    /// The records before the first match are copied byte for byte, with their snapshots; a
    /// checkpoint whose snapshot has a match counts as one. From there on the chain is sealed anew,
    /// and checkpoints and savepoints become meta records. A last record, of type `redacted`, lists
    /// what changed.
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
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Forked {
    /// The records in the new session, with the one that a redaction adds.
    pub records: u64,
    /// Its last offset.
    pub last_offset: Offset,
    /// The snapshots that were copied.
    pub snapshots: u64,
    /// The snapshots that records point at, but which were gone or did not match their hash.
    pub snapshots_missing: u64,
    /// The blobs that were shared or copied.
    pub blobs: u64,
    /// The blobs that records name and have not erased, but which were gone or corrupt.
    pub blobs_missing: u64,
    /// The matches that were replaced.
    pub redacted: u64,
    /// The blobs that had a match, and were stored anew.
    pub blobs_redacted: u64,
    /// The blobs that a redaction could not read as text: binary, erased, gone or corrupt. They may
    /// hold the secret. The copy keeps their hashes, and the binary ones' files.
    pub blobs_unread: Vec<Digest>,
    /// The names of a LangGraph thread's nodes, channels and classes that have a match. The copy keeps
    /// them, because the graph's code finds its state by them.
    pub names_kept: Vec<String>,
}

/// Makes `new` an independent session with the history of `source`. Unless it is redacted, the
/// lines are identical, and the snapshots and blobs that they name come along. A blob is shared by a
/// hard link where that can be done; erasing it in one session leaves it in the other.
///
/// Its `meta.json` names the source in `forked_from`, and as its only parent.
///
/// The new session appears whole or not at all, and never over an existing one. The source is only
/// read, so it may be open for writing.
///
/// # Errors
///
/// `session_not_found`, `session_exists`, `invalid_offset` if the source ends before
/// [`at`](ForkOptions::at), `damaged` if a record to be copied is, and `unredactable` if a match
/// runs across the JSON between values.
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
    let is_chained = view.head().is_some();
    let mut origin = vec![("session", JsonBuf::from(source)), ("offset", at.into())];
    if options.redact.is_some() {
        // The source's hash is left out, since it covers the secret.
        origin.push(("redacted", true.into()));
    } else if let Some(hash) = view.get(at)?.and_then(|it| it.hash()).filter(|_| is_chained) {
        origin.push(("hash", hash.as_str().into()));
    }
    let parents = [&Parent::new(reader.id(), at, Relation::Fork)].into_iter().collect();
    let mut meta =
        inherit(&reader, &[("forked_from", JsonBuf::object(origin)), ("parents", parents)])?;
    let mut redaction = None;
    if let Some(find) = options.redact {
        let salt = snapshot::hash(format!("{new} {at}").as_bytes()).as_str()[..4].to_owned();
        let mut redactor = Redactor::new(find, source, meta.as_json(), salt);
        let blobs = Blobs::survey(&reader, &view, at, &mut redactor)?;
        meta = redact::meta(&reader, &view, meta.as_json(), &mut redactor)?;
        redaction = Some((redactor, blobs));
    }

    let draft = draft(store, &reader, new, meta.as_json(), is_chained)?;
    let mut forked = Forked::default();
    let (snapshots, carried) = match redaction {
        Some((mut redactor, mut blobs)) => {
            let snapshots = redact::records(&reader, &view, at, &draft, &mut blobs, &mut redactor)?;
            let carried = blobs.finish(&draft, &mut redactor)?;
            (forked.redacted, forked.names_kept) = (redactor.replaced, redactor.names_kept());
            (forked.blobs_redacted, forked.blobs_unread) = (blobs.rewritten, blobs.unread);
            forked.snapshots_missing = snapshots.missing.len() as u64;
            (snapshots.clean, carried)
        }
        None => {
            let (snapshots, ledger) = copy_lines(view.records(..=at), &draft)?;
            (snapshots, blobs::share_all(&reader, &view, &ledger, &draft)?)
        }
    };
    (forked.blobs, forked.blobs_missing) = (carried.blobs, carried.missing);
    for file in snapshots {
        if let Some(bytes) = read_intact(&reader, &file)? {
            draft.with_snapshot(&file, &bytes, || Ok::<_, Error>(()))?;
            forked.snapshots += 1;
        } else {
            forked.snapshots_missing += 1;
        }
    }
    let made = draft.latest()?;
    (forked.records, forked.last_offset) = (made.len(), made.last_offset());
    draft.publish()?;
    Ok(forked)
}

/// Copies `records` byte for byte, and returns the snapshots and blobs that they name.
fn copy_lines(records: Records, draft: &Draft) -> Result<(BTreeSet<SnapshotRef>, BlobLedger)> {
    let (mut snapshots, mut ledger) = (BTreeSet::new(), BlobLedger::default());
    draft.copy_lines(records.map(|record| {
        let record = record?;
        snapshots.extend(Checkpoint::file_of(&record));
        ledger.take_in(&record);
        Ok::<_, Error>(record.into_line())
    }))?;
    Ok((snapshots, ledger))
}

/// The source's `meta.json` for a session that is made from it now, with the keys of `origin` set.
pub(crate) fn inherit(source: &Reader, origin: &[(&str, JsonBuf)]) -> Result<JsonBuf> {
    let meta = match source.meta() {
        Err(error) if error.kind() == ErrorKind::Corrupt => None,
        meta => Some(meta?),
    };
    let members = meta.iter().map(Meta::json).flat_map(Json::members);
    let is_replaced = |key: &str| {
        ["created_at", "chain", "shared"].contains(&key)
            || origin.iter().any(|(new, _)| *new == key)
    };
    let kept = members.filter(|(key, _)| !is_replaced(key)).map(|(key, value)| (key, value.into()));
    Ok(JsonBuf::object(
        kept.chain(origin.iter().map(|(key, value)| ((*key).into(), value.clone()))),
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
    let mut options = Options::default().unchecked_rewinds();
    for (key, value) in meta.members() {
        options = options.meta(&key, value);
    }
    let cap = source.segment_cap().ok().flatten().unwrap_or(Options::DEFAULT_SEGMENT_CAP);
    let options =
        options.chain(if chained { Chain::Required } else { Chain::Plain }).segment_cap(cap);
    Ok(store.draft(new, options.durability(Durability::Batched).immediate_types::<&str>([]))?)
}
