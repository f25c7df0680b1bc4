//! Holding a session on the disk against its ledger, while nothing writes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use journal_chain::ChainSeal;
use journal_checkpoint::{Error, fold_all, restore_checkpoint, resume};
use journal_core::{Offset, Record};
use journal_fs::{BlobError, Reader, Store};

use super::contents::{BLOBS, blob_content, blob_hash};
use super::disk::{Machine, SimDisk};
use super::ledger::{BlobChange, Labels, Ledger, Presence, label};
use super::workload::BASE;

/// A process of its own on `disk`.
pub fn process(disk: SimDisk) -> Store {
    Store::on_disk(BASE, Arc::new(disk)).with_seal(ChainSeal)
}

/// What the session has just been through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Since {
    /// Nothing that empties the page cache.
    Running,
    PowerCut,
}

/// Checks the session, and settles the ledger's doubts by what is there. Returns the records, or
/// `None` if the session is absent.
pub fn audit(
    machine: &Arc<Machine>,
    name: &str,
    ledger: &mut Ledger,
    since: Since,
) -> Result<Option<Vec<Record>>> {
    let reader = process(SimDisk::calm(machine.clone())).reader(name)?;
    check(machine, &reader, ledger, since).with_context(|| match since {
        Since::Running => format!("in session {name}"),
        Since::PowerCut => format!("in session {name}, after a power cut"),
    })
}

fn check(
    machine: &Machine,
    reader: &Reader,
    ledger: &mut Ledger,
    since: Since,
) -> Result<Option<Vec<Record>>> {
    if !reader.exists()? {
        ensure!(ledger.presence != Presence::Sure, "the session is gone");
        let is_husk = machine.tree().find(reader.dir()).is_ok() && !ledger.entries.is_empty();
        ensure!(!is_husk, "the session is neither whole nor absent");
        return Ok(None);
    }
    ensure!(ledger.presence != Presence::Removed, "the session is back after it was removed");
    let status = reader.status()?;
    let pointers = status.pointers();
    let records: Vec<_> = status.view.intact()?.records(..).collect::<Result<_, _>>()?;
    ensure!(status.meta.is_some(), "meta.json can't be read");
    settle_version(machine, ledger, &records)?;
    ledger
        .admits(&records, if since == Since::PowerCut { ledger.durable } else { ledger.written })?;
    ledger.entries.truncate(records.len());
    ledger.written = records.len();
    if since == Since::PowerCut {
        ledger.durable = records.len();
        ledger.confirm();
    }
    if !pointers.is_empty() {
        check_restores(reader, ledger, &pointers)?;
    }
    check_blobs(machine, reader, ledger)?;
    let tree = machine.tree();
    let saved = tree.contents(&reader.dir().join("torn"));
    let is_saved = |bytes: &Vec<u8>| saved.contains(&&bytes[..]);
    ensure!(ledger.cut_off.iter().all(is_saved), "bytes that recovery cut are not in torn/");
    Ok(Some(records))
}

/// Goes back to the ledger of the old version if a replacement has not taken place. If it has, checks
/// that the old version is gone.
fn settle_version(machine: &Machine, ledger: &mut Ledger, records: &[Record]) -> Result<()> {
    let Some(old) = &ledger.replaces else { return Ok(()) };
    if records.first().is_none_or(|first| label(first) != ledger.entries[0].label) {
        ensure!(old.may_remain, "the session is back as it was before it was replaced");
        *ledger = old.ledger.clone();
    } else if let Some(dropped) = old.ledger.entries.last().filter(|_| old.is_deleted) {
        let tree = machine.tree();
        let holds_it = |file: &&[u8]| String::from_utf8_lossy(file).contains(&dropped.label);
        let is_there = tree.contents(Path::new(BASE)).iter().any(holds_it);
        ensure!(!is_there, "a record that a replacement dropped is still in a file");
    }
    Ok(())
}

fn check_restores(reader: &Reader, ledger: &Ledger, pointers: &[Offset]) -> Result<()> {
    let whole = fold_all(reader, &Labels)?.state;
    ensure!(resume(reader, &Labels)?.state == whole, "resuming does not give the full fold");
    let entry = |offset: Offset| &ledger.entries[offset.get() as usize - 1];
    for &offset in pointers {
        // A tip-only checkpoint starts from the snapshot of the checkpoint before it.
        let has_snapshot_of_this_kind =
            |it: &Offset| entry(*it).has_snapshot && entry(*it).label == entry(offset).label;
        let newest = pointers.iter().copied().rfind(has_snapshot_of_this_kind);
        let source =
            pointers.iter().copied().filter(|&it| it <= offset).rfind(has_snapshot_of_this_kind);
        let may_be_gone = source != newest && source.is_some_and(|it| entry(it).collectable);
        match restore_checkpoint(reader, &Labels, offset) {
            Err(Error::SnapshotMissing { .. }) if may_be_gone => {}
            restored => ensure!(
                restored?.state == whole,
                "the pointer at {offset} does not restore to the full fold"
            ),
        }
    }
    Ok(())
}

/// A blob whose last record is a put is there, and one whose last record is an erasure is in no
/// file. Only a later call that did not get as far as its own record excuses either.
fn check_blobs(machine: &Machine, reader: &Reader, ledger: &Ledger) -> Result<()> {
    for number in 0..BLOBS {
        let Some(entry) = ledger.last_change(number) else { continue };
        let is_there = match reader.read_blob(&blob_hash(number)) {
            Err(BlobError::Missing { .. }) => false,
            read => read? == blob_content(number),
        };
        if entry.collectable {
            continue;
        }
        if entry.blob == Some(BlobChange::Put(number)) {
            ensure!(is_there, "a blob that a record names is gone");
        } else {
            let tree = machine.tree();
            let files = tree.contents(&reader.dir().join("blobs"));
            ensure!(
                !files.contains(&&blob_content(number)[..]),
                "an erased blob is still in a file"
            );
        }
    }
    Ok(())
}
