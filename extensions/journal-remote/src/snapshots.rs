//! Finding the snapshots that one copy lacks, for records that both have.

use std::collections::{BTreeMap, HashMap};

use journal_core::Offset;
use journal_fs::{Reader, SnapshotFile};

use crate::error::{Error, Result};
use crate::history::Copies;
use crate::layout::{Newest, Object, Pointer, Sha};
use crate::sink::Warning;

/// What the local session has under a snapshot's name.
pub enum LocalSnapshot {
    Intact(Object, Vec<u8>),
    Corrupt,
    Missing,
}

impl LocalSnapshot {
    pub fn read(reader: &Reader, file: Sha) -> Result<Self> {
        Ok(match reader.snapshot(&file.snapshot_file())? {
            SnapshotFile::Bytes(body) => match Object::of(&body) {
                object if object.sha256 == file => Self::Intact(object, body),
                _ => Self::Corrupt,
            },
            SnapshotFile::NotRegular | SnapshotFile::TooLarge => Self::Corrupt,
            SnapshotFile::Missing => Self::Missing,
        })
    }
}

fn is_intact(reader: &Reader, pointer: Pointer) -> Result<bool> {
    Ok(matches!(LocalSnapshot::read(reader, pointer.file)?, LocalSnapshot::Intact(..)))
}

/// Fails unless the local record is what the remote's table says that it is.
pub fn confirm(copies: Copies<'_>, pointer: Pointer) -> Result<()> {
    let record = copies.view.get(pointer.offset)?;
    if record.as_ref().and_then(Pointer::of) == Some(pointer) {
        return Ok(());
    }
    Err(copies.transfer.session.unnamed_snapshot())
}

/// Works out the table of the newest snapshots, for a manifest that has none. That takes the whole
/// local journal and the whole index. `None` means that the journal is too damaged to tell.
pub fn rebuild_table(copies: Copies<'_>) -> Result<Option<Newest>> {
    match shared_pointers(copies)? {
        Some(pointers) => table_of(copies, &pointers).map(Some),
        None => Ok(None),
    }
}

/// The pointers in the records that both copies have, oldest first. If those records are damaged
/// here, it warns and returns `None`: newer records can still travel.
fn shared_pointers(copies: Copies<'_>) -> Result<Option<Vec<Pointer>>> {
    let (call, mut pointers) = (&copies.transfer.call, Vec::new());
    let scanned = copies.view.records(copies.shared_offsets()).visit(|line| {
        pointers.extend(Pointer::of_line(line));
        call.report_if_due()
    });
    match scanned {
        Err(Error::Local(error)) if error.damage().is_some() => {
            call.sink.warning(Warning::SnapshotsUnchecked(error));
            Ok(None)
        }
        scanned => scanned.map(|()| Some(pointers)),
    }
}

fn table_of(copies: Copies<'_>, pointers: &[Pointer]) -> Result<Newest> {
    let mut newest = Newest::default();
    let Some(oldest) = pointers.first() else { return Ok(newest) };
    let listed = copies.transfer.objects_after(copies.manifest, oldest.offset.previous())?;
    let stored: HashMap<(Offset, Sha), Object> =
        listed.snapshots.iter().map(|it| ((it.offset, it.object.sha256), it.object)).collect();
    for &pointer in pointers {
        match stored.get(&(pointer.offset, pointer.file)) {
            Some(&object) => newest.note_stored(pointer, object),
            None => newest.note_missing(pointer),
        }
    }
    Ok(newest)
}

/// The snapshots that a pull should bring back: the remote's newest of each fold and branch, unless
/// the local copy has that one or a newer one intact. So what `gc` has removed stays away.
pub fn lacking_locally(copies: Copies<'_>, reader: &Reader) -> Result<Vec<Object>> {
    let newest = match copies.transfer.newest_snapshots(copies.manifest)? {
        Some(newest) => newest,
        None => table_if_any_is_lacking(copies, reader)?,
    };
    let mut lacking = BTreeMap::new();
    for series in newest.series() {
        // The snapshots of later records come with those records.
        let stored = series.stored().filter(|(it, _)| copies.shared_offsets().contains(&it.offset));
        let Some((pointer, object)) = stored else { continue };
        copies.transfer.call.report_if_due()?;
        if !has_any(reader, series.missing().chain([pointer]))? {
            lacking.insert(pointer.series, (pointer, object));
        }
    }
    // A copy that is ahead of the remote may have newer snapshots than the table knows of.
    let unpushed =
        copies.view.last_offset().get().saturating_sub(copies.manifest.head.offset.get());
    let mut unpushed = copies.view.backward().take(unpushed as usize);
    while !lacking.is_empty()
        && let Some(record) = unpushed.next()
    {
        copies.transfer.call.report_if_due()?;
        if let Some(pointer) = Pointer::of(&record?)
            && lacking.contains_key(&pointer.series)
            && is_intact(reader, pointer)?
        {
            lacking.remove(&pointer.series);
        }
    }
    let confirmed = |(pointer, object)| confirm(copies, pointer).map(|()| object);
    lacking.into_values().map(confirmed).collect()
}

/// Like [`rebuild_table`], but it spares the index if the local copy has every newest snapshot.
fn table_if_any_is_lacking(copies: Copies<'_>, reader: &Reader) -> Result<Newest> {
    let pointers = shared_pointers(copies)?.unwrap_or_default();
    let last_of_each: HashMap<_, _> = pointers.iter().map(|it| (it.series, *it)).collect();
    for pointer in last_of_each.into_values() {
        if !is_intact(reader, pointer)? {
            return table_of(copies, &pointers);
        }
    }
    Ok(Newest::default())
}

/// Whether the snapshot of any of `pointers` is intact in the local session.
fn has_any(reader: &Reader, pointers: impl Iterator<Item = Pointer>) -> Result<bool> {
    for pointer in pointers {
        if is_intact(reader, pointer)? {
            return Ok(true);
        }
    }
    Ok(false)
}
