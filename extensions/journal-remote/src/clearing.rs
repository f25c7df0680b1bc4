//! Deleting from a bucket or a folder: older versions of a session, erased blobs, and whole sessions.
//!
//! Nothing is deleted until a commit has made it unreachable. So a kill at any point leaves the old version or the
//! new one, and the next run finds what is left by listing the session's keys.

use journal_core::BlobLedger;

use crate::error::{Error, Result};
use crate::layout::{Commit, Key, Prefix};
use crate::transfer::Transfer;
use crate::transport::{File, Window};

/// How often a removal starts over because a push committed first.
const MAX_ROUNDS: u32 = 32;

/// Empties the manifests of the versions before `latest`, and deletes their objects. It also deletes the blobs that
/// `ledger` has erased, and returns how many of those it found.
pub fn clear(transfer: &Transfer<'_>, latest: &Commit, ledger: &BlobLedger) -> Result<u64> {
    let clear = || {
        let (mut manifests, mut lists, mut objects) = (Vec::new(), Vec::new(), Vec::new());
        for File { name, bytes } in transfer.call.run(transfer.session.clone().keys())? {
            match Key::parse(&name) {
                Key::Manifest(number) if number < latest.first_of_version() && bytes > 0 => {
                    manifests.push(name);
                }
                Key::UnfinishedManifest => objects.push(name),
                Key::Object { prefix, .. } if latest.has_superseded(prefix) => objects.push(name),
                Key::Object { blob: Some(blob), .. }
                    if ledger.erased_at(&blob.0).is_some() && !ledger.is_wanted(&blob.0) =>
                {
                    if name.ends_with(".json") { &mut lists } else { &mut objects }.push(name);
                }
                _ => {}
            }
        }
        let erased = lists.len() as u64;
        for_each(transfer, manifests, |name| transfer.session.clone().blank(name))?;
        // A list says that its blob is stored, so it goes before the pieces do.
        delete(transfer, lists)?;
        delete(transfer, objects).map(|()| erased)
    };
    clear().map_err(|error| not_cleared(transfer, error))
}

/// Deletes what is under `prefix`, where a push has uploaded in vain.
pub fn delete_prefix(transfer: &Transfer<'_>, prefix: Option<Prefix>) -> Result<()> {
    let is_under =
        |name: &String| matches!(Key::parse(name), Key::Object { prefix: it, .. } if it == prefix);
    let deleted = transfer.call.run(transfer.session.clone().keys()).and_then(|keys| {
        delete(transfer, keys.into_iter().map(|file| file.name).filter(is_under).collect())
    });
    deleted.map_err(|error| not_cleared(transfer, error))
}

/// Commits a tombstone, unless the newest commit is one, and then deletes all that the session had. It also removes
/// a session that is damaged, and what a killed first push has left.
pub fn remove(transfer: &Transfer<'_>) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        let number = match transfer.latest(None) {
            Ok(Some(tombstone @ Commit::Tombstone { .. })) => {
                return clear(transfer, &tombstone, &BlobLedger::default()).map(drop);
            }
            Ok(Some(commit)) => commit.number(),
            Ok(None) if has_uploads(transfer)? => 0,
            Ok(None) => {
                let (session, url) = (transfer.session.id.clone(), transfer.session.url());
                return Err(Error::SessionNotFound { session, url });
            }
            Err(Error::Damaged { .. }) => {
                transfer.call.run(transfer.session.clone().newest_number())?.unwrap_or_default()
            }
            Err(error) => return Err(error),
        };
        let tombstone = Commit::Tombstone { number: number + 1 };
        if transfer.commit(&tombstone)? {
            return clear(transfer, &tombstone, &BlobLedger::default()).map(drop);
        }
    }
    Err(Error::Contended)
}

/// Whether a push has begun here. The directory of a session in a store has `snapshots` too, so those don't count.
fn has_uploads(transfer: &Transfer<'_>) -> Result<bool> {
    let keys = transfer.call.run(transfer.session.clone().keys())?;
    let is_upload = |name: &str| {
        matches!(Key::parse(name), Key::Object { .. }) && !name.starts_with("snapshots/")
    };
    Ok(keys.iter().any(|file| is_upload(&file.name)))
}

fn delete(transfer: &Transfer<'_>, names: Vec<String>) -> Result<()> {
    for_each(transfer, names, |name| transfer.session.clone().delete(name))
}

fn for_each<F: Future<Output = Result<()>> + Send + 'static>(
    transfer: &Transfer<'_>,
    names: Vec<String>,
    request: impl Fn(String) -> F,
) -> Result<()> {
    Window::new(&transfer.call).results(names.into_iter().map(|name| (0, request(name)))).collect()
}

fn not_cleared(transfer: &Transfer<'_>, error: Error) -> Error {
    match error {
        Error::Stopped => error,
        error => {
            let (session, url) = (transfer.session.id.clone(), transfer.session.url());
            Error::NotCleared { session, url, source: error.into() }
        }
    }
}
