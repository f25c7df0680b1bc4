//! How much of a local journal may be pushed: what no crash can take back.

use std::fs::{self, File};
use std::io;

use journal_core::Offset;
use journal_fs::{Depth, Error, Options, Reader, Store, View};

use crate::failure::{Failure, Result};

/// What to do about records that a dead writer left above `HEAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Open and close the journal, which holds its lock for a moment.
    Open,
    /// Only sync them. A writer that restarts at that moment finds the lock free.
    Sync,
}

/// A local journal at one moment.
#[derive(Debug)]
pub struct Local {
    pub view: View,
    head: Offset,
}

impl Local {
    pub fn read(reader: &Reader, depth: Depth) -> Result<Self> {
        let head = reader.durable_offset()?;
        Ok(Self { head, view: reader.survey(depth)?.intact()? })
    }

    /// The last offset to push to a remote that ends at `pushed`.
    pub fn limit(&self, store: &Store, pushed: Offset, recovery: Recovery) -> Result<Offset> {
        let (reader, last) = (store.reader(self.view.id())?, self.view.last_offset());
        if last <= self.head.max(pushed) {
            return Ok(last);
        }
        if recovery == Recovery::Open {
            match store.open(reader.id(), Options::default().create(false)) {
                Ok(journal) => return Ok(journal.close().map(|()| last)?),
                Err(Error::Locked { .. }) => return self.last_whole_batch(pushed),
                // Read-only media, a full disk, or a file system without locks.
                Err(Error::Io { .. } | Error::LockUnavailable { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if reader.writer_pid()?.is_some() {
            return self.last_whole_batch(pushed);
        }
        // Recovery keeps every record of a view, so all that these lack is a sync.
        sync_newest_segment(&reader).map_err(|error| {
            Failure::io(&format!("could not sync {}", reader.dir().display()), &error)
        })?;
        Ok(last)
    }

    /// `HEAD`, or the record before the batch that it lies within: the rest of that batch is here,
    /// and the remote must not end in half of it.
    fn last_whole_batch(&self, pushed: Offset) -> Result<Offset> {
        let (mut whole, mut batch_end) = (pushed, Offset::ZERO);
        self.view.records(pushed.next()..=self.head).visit::<Failure>(|line| {
            let offset = line.offset();
            batch_end = batch_end.max(offset.plus(line.batch_size().unwrap_or(1)).previous());
            if offset >= batch_end {
                whole = offset;
            }
            Ok(())
        })?;
        Ok(whole)
    }
}

/// Each older segment was synced before the next was created.
fn sync_newest_segment(reader: &Reader) -> io::Result<()> {
    let is_segment = |name: &str| {
        name.strip_suffix(".jsonl").is_some_and(|it| it.len() == 6 && it.parse::<u32>().is_ok())
    };
    let mut newest = None;
    for entry in fs::read_dir(reader.dir().join("journal"))? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(is_segment) {
            newest = newest.max(Some(entry.path()));
        }
    }
    use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem};
    match newest.map_or(Ok(()), |path| File::open(path)?.sync_all()) {
        // Media that can't be written have nothing to sync.
        Err(error) if matches!(error.kind(), InvalidInput | ReadOnlyFilesystem) => Ok(()),
        synced => synced,
    }
}
