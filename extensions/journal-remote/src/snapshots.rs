//! Finding the snapshots that one copy lacks, for records that both have.

use std::collections::{BTreeMap, HashMap, HashSet};

use journal_checkpoint::history::live_pointers;
use journal_core::{BlobLedger, Offset, Record};
use journal_fs::{Reader, SnapshotFile, View};

use crate::agreement::Copies;
use crate::error::{Error, Result};
use crate::layout::{Holds, Newest, Object, Pointer, Series, Sha};
use crate::sink::Warning;
use crate::transport::Call;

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

/// Returns the local record of `pointer`. Fails unless it is what the remote's table says that it is.
pub fn confirm(copies: Copies<'_>, pointer: Pointer) -> Result<Record> {
    let record = copies.view.get(pointer.offset)?;
    let record = record.filter(|record| Pointer::of(record) == Some(pointer));
    record.ok_or_else(|| copies.transfer.session.unnamed_snapshot())
}

/// Works out the table of the newest snapshots, for a manifest that has none, and what its records
/// hold. That takes the whole local journal and the whole index. Every blob counts as missing until
/// the push has looked for it. `None` means that the journal is too damaged to tell.
pub fn rebuild_table(copies: Copies<'_>) -> Result<Option<(Newest, Holds)>> {
    let Some(shared) = scan_shared(copies)? else { return Ok(None) };
    let mut newest = table_of(copies, &shared.pointers)?;
    for pointer in wanted_blobs(&shared.blobs) {
        newest.note_missing(pointer);
    }
    Ok(Some((newest, Holds { blobs: names_blobs(&shared.blobs), rewinds: shared.has_rewinds })))
}

/// The blobs whose files a session should have, each with the first record that names it.
pub fn wanted_blobs(ledger: &BlobLedger) -> impl Iterator<Item = Pointer> {
    ledger.wanted().filter_map(|hash| Some(Pointer::to_blob(ledger.named_at(&hash)?, hash)))
}

/// Whether the records named or erased any blob.
pub fn names_blobs(ledger: &BlobLedger) -> bool {
    ledger.wanted().chain(ledger.erased()).next().is_some()
}

/// What is in the records that both copies have.
#[derive(Default)]
struct Shared {
    /// Oldest first.
    pointers: Vec<Pointer>,
    blobs: BlobLedger,
    has_rewinds: bool,
}

/// If the shared records are damaged here, it warns and returns `None`: newer ones can still travel.
fn scan_shared(copies: Copies<'_>) -> Result<Option<Shared>> {
    let (call, mut shared) = (&copies.transfer.call, Shared::default());
    let scanned = copies.view.records(copies.shared_offsets()).visit(|line| {
        shared.pointers.extend(Pointer::of_line(line));
        shared.blobs.note(line);
        shared.has_rewinds |= line.rewind().is_some();
        call.report_if_due()
    });
    match scanned {
        Err(Error::Local(error)) if error.damage().is_some() => {
            call.sink.warning(Warning::SnapshotsUnchecked(error));
            Ok(None)
        }
        scanned => scanned.map(|()| Some(shared)),
    }
}

fn table_of(copies: Copies<'_>, pointers: &[Pointer]) -> Result<Newest> {
    let mut newest = Newest::default();
    let Some(oldest) = pointers.first() else { return Ok(newest) };
    let stored = copies.transfer.snapshots_after(copies.manifest, oldest.offset.previous())?;
    for &pointer in pointers {
        match stored.get(&(pointer.offset, pointer.file)) {
            Some(&object) => newest.note_stored(pointer, object),
            None => newest.note_missing(pointer),
        }
    }
    Ok(newest)
}

/// Shows `visit` the pointers of each of `series` that no rewind has undone, newest first, until it
/// returns true for one of that series. The journal is read backward only as far as that takes.
pub fn visit_live_pointers(
    call: &Call<'_>,
    view: &View,
    mut series: HashSet<Sha>,
    mut visit: impl FnMut(Pointer) -> Result<bool>,
) -> Result<()> {
    let mut records = live_pointers(view);
    while !series.is_empty()
        && let Some(record) = records.next()
    {
        call.report_if_due()?;
        if let Some(pointer) = Pointer::of(&record?)
            && series.contains(&pointer.series)
            && visit(pointer)?
        {
            series.remove(&pointer.series);
        }
    }
    Ok(())
}

/// The snapshots that a resume needs because rewinds have undone newer ones: for each series, the
/// newest that is still live and that either copy has, if it is the remote that has it.
pub fn lacking_after_rewinds(
    copies: Copies<'_>,
    reader: &Reader,
    newest: &Newest,
) -> Result<Vec<Object>> {
    let Copies { transfer, manifest, view } = copies;
    let series = newest.series().filter(|series| series.stored().is_some()).map(Series::name);
    let (mut lacking, mut stored) = (Vec::new(), None);
    visit_live_pointers(&transfer.call, view, series.collect(), |pointer| {
        if is_intact(reader, pointer)? {
            return Ok(true);
        }
        let stored = match &stored {
            Some(stored) => stored,
            None => &*stored.insert(transfer.snapshots_after(manifest, Offset::ZERO)?),
        };
        let object = stored.get(&(pointer.offset, pointer.file));
        lacking.extend(object);
        Ok(object.is_some())
    })?;
    Ok(lacking)
}

/// The snapshots that a pull should bring back: the remote's newest of each fold and branch, unless
/// the local copy has that one or a newer one intact. So what `gc` has removed stays away.
pub fn lacking_locally(
    copies: Copies<'_>,
    reader: &Reader,
    newest: Option<&Newest>,
) -> Result<Vec<Object>> {
    let newest = match newest {
        Some(newest) => newest,
        None => &table_if_any_is_lacking(copies, reader)?,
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
    let confirmed = |(pointer, object)| confirm(copies, pointer).map(|_| object);
    lacking.into_values().map(confirmed).collect()
}

/// Like [`rebuild_table`], but it spares the index if the local copy has every newest snapshot.
fn table_if_any_is_lacking(copies: Copies<'_>, reader: &Reader) -> Result<Newest> {
    let pointers = scan_shared(copies)?.unwrap_or_default().pointers;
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
