//! What a fork and a salvage both do: start a session that is like its source, and share its blobs.

use journal_core::{Digest, ErrorKind, Json, JsonBuf};
use journal_fs::{BlobError, Chain, Draft, Durability, Meta, Options, Reader, Store};

use crate::Result;

/// The keys of `meta.json` that each session sets for itself.
const NOT_INHERITED: [&str; 6] =
    ["chain", "copy_of", "created_at", "first_created_at", "replaced", "shared"];

/// The source's `meta.json` for a session that is made from it now, with the keys of `origin` set.
pub(super) fn inherited_meta(source: &Reader, origin: &[(&str, JsonBuf)]) -> Result<JsonBuf> {
    let meta = match source.meta() {
        Err(error) if error.kind() == ErrorKind::Corrupt => None,
        meta => Some(meta?),
    };
    let members = meta.iter().map(Meta::json).flat_map(Json::members);
    let is_replaced =
        |key: &str| NOT_INHERITED.contains(&key) || origin.iter().any(|(new, _)| *new == key);
    let kept = members.filter(|(key, _)| !is_replaced(key)).map(|(key, value)| (key, value.into()));
    Ok(JsonBuf::object(
        kept.chain(origin.iter().map(|(key, value)| ((*key).into(), value.clone()))),
    ))
}

/// Starts the session `new`. Nobody depends on it before it is published, so appends don't wait.
pub(super) fn start(
    store: &Store,
    source: &Reader,
    new: &str,
    meta: Json<'_>,
    is_chained: bool,
) -> Result<Draft> {
    let mut options = Options::default().unchecked_rewinds();
    for (key, value) in meta.members() {
        options = options.meta(&key, value);
    }
    let cap = source.segment_cap().ok().flatten().unwrap_or(Options::DEFAULT_SEGMENT_CAP);
    let options =
        options.chain(if is_chained { Chain::Required } else { Chain::Plain }).segment_cap(cap);
    Ok(store.draft(new, options.durability(Durability::Batched).immediate_types::<&str>([]))?)
}

/// Gives `draft` these blobs of `source`, by hard links where that can be done. Returns how many it
/// got, and how many were gone or corrupt.
pub(super) fn share_blobs(
    source: &Reader,
    hashes: impl IntoIterator<Item = Digest>,
    draft: &Draft,
) -> Result<(u64, u64)> {
    let (mut shared, mut missing) = (0, 0);
    for hash in hashes {
        match if_intact(draft.share_blob(source, &hash), source)? {
            Some(()) => shared += 1,
            None => missing += 1,
        }
    }
    Ok((shared, missing))
}

/// The result of a call that read a blob of `source`, or `None` if the blob is gone or corrupt.
pub(super) fn if_intact<T>(result: Result<T, BlobError>, source: &Reader) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(BlobError::Journal(error)) => Err(error.into()),
        Err(BlobError::Input(cause)) => {
            let (action, path) = ("read a blob of", source.dir().to_owned());
            Err(journal_fs::Error::Io { action, path, cause }.into())
        }
        Err(_) => Ok(None),
    }
}
