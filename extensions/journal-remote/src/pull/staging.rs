//! Where a pull keeps what it has checked, until it has checked everything.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use journal_core::{BlobLedger, SnapshotRef};
use journal_fs::Store;

use super::incoming::Incoming;
use crate::error::{Error, Result};

const BUFFER_BYTES: usize = 256 << 10;

/// The snapshots and then the lines, in a file with no name: nobody else can open it, and it goes
/// with the process, however that ends.
#[derive(Debug)]
pub struct Staged {
    file: File,
    /// Each snapshot, with its start and its length.
    snapshots: Vec<(SnapshotRef, u64, usize)>,
    lines_start: u64,
}

pub fn failed(error: io::Error) -> Error {
    Error::io("keep what was pulled in a temporary file", error)
}

/// It is where the session will be if that is a directory, since the usual temporary one may be in memory.
pub fn staging_dir(store: &Store) -> PathBuf {
    if store.is_directory() { store.base().to_owned() } else { std::env::temp_dir() }
}

pub fn unnamed_file(dir: &Path) -> Result<File> {
    let file = tempfile::tempfile_in(dir).map_err(failed)?;
    file.set_permissions(PermissionsExt::from_mode(0o600)).map_err(failed)?;
    Ok(file)
}

impl Staged {
    /// `ledger` takes in the new records.
    pub fn fetch(incoming: &Incoming<'_>, ledger: &mut BlobLedger, dir: &Path) -> Result<Self> {
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, unnamed_file(dir)?);
        let (mut snapshots, mut end) = (Vec::new(), 0);
        for snapshot in incoming.snapshots() {
            let (name, body) = snapshot?;
            writer.write_all(&body).map_err(failed)?;
            snapshots.push((name, end, body.len()));
            end += body.len() as u64;
        }
        for line in incoming.lines(ledger) {
            writer.write_all(&line?).and_then(|()| writer.write_all(b"\n")).map_err(failed)?;
        }
        let file = writer.into_inner().map_err(|error| failed(error.into_error()))?;
        Ok(Self { file, snapshots, lines_start: end })
    }

    pub fn snapshots(&self) -> impl Iterator<Item = Result<(SnapshotRef, Bytes)>> {
        self.snapshots.iter().map(|&(name, start, len)| {
            let mut body = vec![0; len];
            self.file.read_exact_at(&mut body, start).map_err(failed)?;
            Ok((name, body.into()))
        })
    }

    pub fn lines(&self) -> Result<impl Iterator<Item = Result<Bytes>>> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.file);
        reader.seek(SeekFrom::Start(self.lines_start)).map_err(failed)?;
        Ok(reader.split(b'\n').map(|line| line.map(Bytes::from).map_err(failed)))
    }
}
