//! Reading blobs. Nothing is handed out before the whole file has been checked against its hash.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use journal_core::{BlobLedger, BlobRef, Digest, Offset};
use sha2::{Digest as _, Sha256};

use super::error::{BlobError, BlobFault};
use crate::disk::{DiskFile, Kind, Open, Stat, if_present, is_not_regular};
use crate::error::{Error, IoContext, Result, io_error, unless_damaged};
use crate::read::{Parts, Reader, View};
use crate::session_dir::{BLOBS, SessionDir};

/// How much of a blob is in memory at a time.
pub(super) const CHUNK_BYTES: usize = 128 << 10;

/// A blob's content, as a stream. It matched its hash when it was opened. In a directory, erasing it
/// meanwhile does not cut the stream short. On a backend, reading on is then an error.
#[derive(Debug)]
pub struct Blob {
    session: Arc<SessionDir>,
    content: Content,
    pub(super) path: PathBuf,
    position: u64,
}

#[derive(Debug)]
enum Content {
    File(Box<dyn DiskFile>, Stat),
    Backend(Parts),
}

impl Blob {
    /// Opens the blob, unless it is past the size limit.
    fn open_unchecked(reader: &Reader, hash: &Digest) -> Result<Self, BlobError> {
        let (session, name) = (reader.session.clone(), BlobRef::path_of(hash));
        let path = session.join(&name);
        let content = match &session.backend {
            Some(backend) => Content::Backend(
                reader
                    .parts(backend, &name)?
                    .ok_or_else(|| BlobError::Missing { path: path.clone() })?,
            ),
            None => Self::open_file(&session, hash)?,
        };
        match (Self { session, content, path, position: 0 }) {
            blob if blob.size() <= BlobRef::MAX_BYTES => Ok(blob),
            blob => Err(BlobError::Corrupt { path: blob.path, why: BlobFault::TooLarge }),
        }
    }

    /// Opens the file, if it is a regular file of the session.
    fn open_file(session: &SessionDir, hash: &Digest) -> Result<Content, BlobError> {
        let path = session.join(&BlobRef::path_of(hash));
        let corrupt = |why| BlobError::Corrupt { path: path.clone(), why };
        if session.stat(&session.join(BLOBS))?.is_some_and(|stat| stat.kind != Kind::Dir) {
            return Err(corrupt(BlobFault::NotRegular));
        }
        let file = match if_present(session.disk.open(&path, Open::Read)) {
            Ok(Some(file)) => file,
            Ok(None) => {
                session.require()?;
                return Err(BlobError::Missing { path });
            }
            Err(error) if is_not_regular(&error) => return Err(corrupt(BlobFault::NotRegular)),
            Err(error) => return Err(io_error("open", &path, error).into()),
        };
        let stat = file.stat().context("examine", &path)?;
        Ok(Content::File(file, stat))
    }

    pub(super) fn file_stat(&self) -> Option<Stat> {
        if let Content::File(_, stat) = self.content { Some(stat) } else { None }
    }

    /// Fills `buffer` up to the blob's size, unless its content ends early. Also returns whether it did.
    fn fill(&mut self, buffer: &mut [u8]) -> Result<(usize, bool)> {
        let wanted = (self.size() - self.position).min(buffer.len() as u64) as usize;
        let count = match &mut self.content {
            Content::File(file, _) => self
                .session
                .fill(&**file, &mut buffer[..wanted], self.position)
                .context("read", &self.path)?,
            Content::Backend(parts) => {
                self.session.bytes_read.fetch_add(wanted as u64, Ordering::Relaxed);
                parts.fill(&mut buffer[..wanted])?
            }
        };
        self.position += count as u64;
        Ok((count, count < wanted))
    }

    /// Shows `take` the whole content, piece by piece, and then checks it against `hash`. If `take`
    /// returns false, this stops there, checks nothing and returns false too.
    fn check(
        &mut self,
        hash: &Digest,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, BlobError> {
        let mut chunk = vec![0; CHUNK_BYTES.min(self.size() as usize)];
        let mut hasher = Sha256::new();
        loop {
            let (count, is_short) = self.fill(&mut chunk)?;
            if is_short && matches!(&self.content, Content::Backend(parts) if parts.is_gone()?) {
                return Err(BlobError::Missing { path: self.path.clone() });
            }
            if count == 0 {
                break;
            }
            if !take(&chunk[..count]) {
                return Ok(false);
            }
            hasher.update(&chunk[..count]);
        }
        self.position = 0;
        if let Content::Backend(parts) = &mut self.content {
            parts.rewind();
        }
        if Digest::from_bytes(hasher.finalize().into()) != *hash {
            return Err(BlobError::Corrupt { path: self.path.clone(), why: BlobFault::WrongHash });
        }
        Ok(true)
    }

    /// The content's length in bytes.
    pub fn size(&self) -> u64 {
        match &self.content {
            Content::File(_, stat) => stat.len,
            Content::Backend(parts) => parts.object.bytes,
        }
    }
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.fill(buffer).map_err(io::Error::other)? {
            (_, true) => Err(io::ErrorKind::UnexpectedEof.into()),
            (count, false) => Ok(count),
        }
    }
}

impl Reader {
    /// Opens a blob as a stream, having read it once to check its hash. That takes constant memory.
    ///
    /// # Errors
    ///
    /// `blob_missing` if the session has no such file, and `blob_corrupt` if it is not a regular
    /// file or does not match its hash.
    pub fn open_blob(&self, hash: &Digest) -> Result<Blob, BlobError> {
        let mut blob = Blob::open_unchecked(self, hash)?;
        blob.check(hash, |_| true)?;
        Ok(blob)
    }

    /// A blob's whole content. It fails as [`open_blob`](Self::open_blob) does.
    pub fn read_blob(&self, hash: &Digest) -> Result<Vec<u8>, BlobError> {
        let mut blob = Blob::open_unchecked(self, hash)?;
        let mut content = Vec::with_capacity(blob.size() as usize);
        blob.check(hash, |chunk| {
            content.extend_from_slice(chunk);
            true
        })?;
        Ok(content)
    }

    /// A blob's whole content, if it is text: valid UTF-8. Anything else is `None`, and is read
    /// only as far as it takes to tell. It fails as [`open_blob`](Self::open_blob) does.
    pub fn read_blob_text(&self, hash: &Digest) -> Result<Option<String>, BlobError> {
        let (mut content, mut valid) = (Vec::new(), 0);
        let is_text = Blob::open_unchecked(self, hash)?.check(hash, |chunk| {
            content.extend_from_slice(chunk);
            match str::from_utf8(&content[valid..]) {
                Ok(text) => valid += text.len(),
                // The chunk ends in the middle of a character.
                Err(error) if error.error_len().is_none() => valid += error.valid_up_to(),
                Err(_) => return false,
            }
            true
        })?;
        Ok(String::from_utf8(content).ok().filter(|_| is_text))
    }

    /// The hashes of the blobs that are stored, in order, whether or not a record names them. Their
    /// content is not checked.
    pub fn blob_files(&self) -> Result<Vec<Digest>> {
        let names = unless_damaged(self.session.list(BLOBS))?;
        let mut hashes: Vec<_> = names.iter().filter_map(|name| Digest::from_hex(name)).collect();
        hashes.sort_unstable();
        Ok(hashes)
    }

    /// The blobs that the session should have, and that a copy of it should take along: those that its
    /// records name and have not erased. `ledger` must hold the records of `view`, as
    /// [`View::blobs`] gives it.
    pub fn wanted_blobs(&self, view: &View, ledger: &BlobLedger) -> Result<BTreeSet<Digest>> {
        let mut wanted: BTreeSet<_> = ledger.wanted().collect();
        // The records that named a blob may have been pruned, while a snapshot still does.
        if view.first_offset() > Offset::FIRST {
            let files = self.blob_files()?.into_iter();
            wanted.extend(files.filter(|hash| ledger.erased_at(hash).is_none()));
        }
        Ok(wanted)
    }

    /// The size of a blob, if the session has it. This neither reads nor checks its content.
    pub fn blob_len(&self, hash: &Digest) -> Result<Option<u64>> {
        match Blob::open_unchecked(self, hash) {
            Ok(blob) => Ok(Some(blob.size())),
            Err(BlobError::Journal(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }
}

impl View {
    /// Which blobs the records name and erase. It reads them all, and fails at damage.
    pub fn blobs(&self) -> Result<BlobLedger> {
        let mut ledger = BlobLedger::default();
        self.records(..).visit::<Error>(|record| {
            ledger.note(record);
            Ok(())
        })?;
        Ok(ledger)
    }
}
