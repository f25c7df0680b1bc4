//! Putting and erasing blobs.
//!
//! The file changes first, durably, and then the record says so. So no crash makes a record untrue:
//!
//! | A crash before the record of | Leaves | Which is mended by |
//! |---|---|---|
//! | A put | A file that nothing names, or that is still erased | A sweep, or the put again |
//! | An erasure | A blob that is missing | The erasure again |

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use journal_core::{AgentEvent, BlobRef, Digest, Offset, now_micros};
use sha2::{Digest as _, Sha256};

use super::error::{BlobError, BlobFault};
use super::read::{Blob, CHUNK_BYTES};
use crate::disk::{Stat, if_present};
use crate::error::{IoContext, Result, io_error};
use crate::read::Reader;
use crate::session_dir::{BLOBS, Permissions};
use crate::write::Journal;

/// What [`Journal::erase_blob`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// The record of the erasure. If the blob was erased already, it is the earlier one.
    pub offset: Offset,
    /// Whether there was a file to delete.
    pub deleted: bool,
}

impl Journal {
    /// Stores `content` as a blob, and returns the value that stands for it in an event. It streams,
    /// in constant memory, and the same content is kept once.
    ///
    /// When the file is durable, this **appends a meta record** of type `blob_stored` that names it.
    /// That keeps `gc` away from it, and ends an earlier erasure of the same content.
    ///
    /// ```
    /// # use journal_fs::{AgentEvent, Options, Store};
    /// # let base = tempfile::tempdir()?;
    /// # let journal = Store::new(&base).open("s", Options::default())?;
    /// let log = journal.put_blob("a long log".as_bytes(), Some("text/plain"))?;
    /// journal.append(AgentEvent::tool_result("t1", "c1", "build", &log))?;
    /// assert_eq!(journal.read_blob(&log.hash)?, b"a long log");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `too_large` past [`BlobRef::MAX_BYTES`], if `content` can't be read, and as an append does.
    pub fn put_blob(&self, content: impl Read, media: Option<&str>) -> Result<BlobRef, BlobError> {
        self.while_storing(|permissions| {
            let (hash, bytes) = self.store_blob(content, None, permissions)?;
            let blob = BlobRef::new(hash, bytes, media);
            self.append(AgentEvent::blob_stored(&blob))?;
            Ok(blob)
        })
    }

    /// Like [`put_blob`](Self::put_blob), for a file. One past the limit is refused unread.
    pub fn put_blob_file(
        &self,
        path: impl AsRef<Path>,
        media: Option<&str>,
    ) -> Result<BlobRef, BlobError> {
        let path = path.as_ref();
        let file = File::open(path).context("open", path)?;
        if file.metadata().context("examine", path)?.len() > BlobRef::MAX_BYTES {
            return Err(BlobError::TooLarge);
        }
        self.put_blob(file, media)
    }

    /// Deletes a blob's file for good, and **appends a meta record** of type `blob_erased`. Both are
    /// durable on return. No record changes, so every head that was kept still verifies.
    ///
    /// It does not reach forks, backups or a remote, and the records keep the hash. It waits for the
    /// puts and checkpoints that are under way. After a crash or an error, call it again: it reads
    /// the whole journal if the file is gone, and records the erasure unless that has been done.
    ///
    /// # Errors
    ///
    /// `blob_missing` if there is no file and no record names one, and as an append does.
    pub fn erase_blob(&self, hash: &Digest) -> Result<Erased, BlobError> {
        self.sweep(|sweeper| {
            let deleted = sweeper.delete_blobs(&[*hash])? > 0;
            if !deleted {
                let ledger = self.latest()?.blobs()?;
                if let Some(offset) = ledger.erased_at(hash) {
                    return Ok(Erased { offset, deleted });
                }
                if ledger.named_at(hash).is_none() {
                    return Err(BlobError::Missing {
                        path: self.dir().join(BlobRef::path_of(hash)),
                    });
                }
            }
            let offset = self.append(AgentEvent::blob_erased(hash))?;
            self.sync()?;
            Ok(Erased { offset, deleted })
        })
    }

    /// Stores a blob durably and appends nothing, for a copy whose records name it. It is
    /// `blob_corrupt`, and stores nothing, if `content` does not have this hash. Until a record names
    /// the file a sweep deletes it, so see [`without_sweeps`](Self::without_sweeps).
    pub fn stage_blob(&self, hash: &Digest, content: impl Read) -> Result<(), BlobError> {
        self.while_storing(|permissions| self.store_blob(content, Some(hash), permissions))?;
        Ok(())
    }

    /// Like [`stage_blob`](Self::stage_blob), for a blob of another session. They share the file by
    /// a hard link where that can be done. It also fails as [`Reader::open_blob`] does.
    pub fn share_blob(&self, source: &Reader, hash: &Digest) -> Result<(), BlobError> {
        let blob = source.open_blob(hash)?;
        self.while_storing(|permissions| {
            // The source may be a draft, whose file must be durable before this session relies on it.
            let is_durable = source.session.disk.settle_files().is_ok();
            if !(is_durable && self.link_blob(&blob, hash, permissions)?) {
                self.store_blob(blob, Some(hash), permissions)?;
            }
            Ok(())
        })
    }

    /// The folder of the blobs, created if need be.
    fn blobs_dir(&self, permissions: Permissions) -> Result<PathBuf> {
        self.session.ensure_subdir(BLOBS, permissions)
    }

    /// Returns whether the link was made.
    fn link_blob(
        &self,
        blob: &Blob,
        hash: &Digest,
        permissions: Permissions,
    ) -> Result<bool, BlobError> {
        // A link has the file's owner and mode, which must not let in more people than a copy would.
        let (session, is_private) =
            (&self.session, |it: &Stat| it.ours && it.mode & !permissions.file == 0);
        let Some(stat) = blob.file_stat().filter(is_private).filter(|_| session.backend.is_none())
        else {
            return Ok(false);
        };
        let dir = self.blobs_dir(permissions)?;
        let path = dir.join(hash.as_str());
        match if_present(session.disk.link(&blob.path, &path)) {
            Ok(Some(())) => {}
            // It has just been erased, or its draft has been published.
            Ok(None) => return Err(BlobError::Missing { path: blob.path.clone() }),
            Err(_) => return Ok(false),
        }
        // The name may have come to mean another file since it was checked.
        if session.stat(&path)?.is_none_or(|linked| linked.identity != stat.identity) {
            return Ok(false);
        }
        session.disk.sync_dir(&dir).context("sync", &dir)?;
        Ok(true)
    }

    /// Makes `content` durable under its hash, and returns that and its length.
    fn store_blob(
        &self,
        content: impl Read,
        expected: Option<&Digest>,
        permissions: Permissions,
    ) -> Result<(Digest, u64), BlobError> {
        let session = &self.session;
        let require_expected = |hash| match expected.filter(|expected| **expected != hash) {
            Some(expected) => Err(BlobError::Corrupt {
                path: session.join(&BlobRef::path_of(expected)),
                why: BlobFault::WrongHash,
            }),
            None => Ok(()),
        };
        if let Some(outbox) = self.outbox() {
            let mut upload = outbox.upload()?;
            let (hash, bytes) = copy_and_hash(content, |chunk, _| upload.write(chunk))?;
            require_expected(hash)?;
            upload.finish(BlobRef::path_of(&hash))?;
            return Ok((hash, bytes));
        }
        let dir = self.blobs_dir(permissions)?;
        // The name follows the clock. If this writer stops and a sweep takes the file, the rename below
        // must not find another put's file in its place.
        let temporary = session.temporary(&dir.join(now_micros().to_string()), permissions)?;
        let (hash, bytes) = copy_and_hash(content, |chunk, at| {
            temporary
                .file
                .put(chunk, at)
                .map_err(|(error, _)| io_error("write a blob in", &dir, error))
        })?;
        require_expected(hash)?;
        match self.open_blob(&hash) {
            Ok(_) => {
                // The file stays, since a fork may share it. Whoever named it may have died before
                // the name was durable.
                drop(temporary);
                session.disk.sync_dir(&dir).context("sync", &dir)?;
            }
            Err(error @ BlobError::Journal(_)) => return Err(error),
            Err(_) => temporary.replace_durably(&dir.join(hash.as_str()))?,
        }
        Ok((hash, bytes))
    }
}

/// Gives `write` each piece of `content`, with its position. Returns the content's hash and length.
fn copy_and_hash(
    mut content: impl Read,
    mut write: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<(Digest, u64), BlobError> {
    let (mut chunk, mut hasher, mut written) = (vec![0; CHUNK_BYTES], Sha256::new(), 0);
    loop {
        let count = match content.read(&mut chunk) {
            Ok(0) => return Ok((Digest::from_bytes(hasher.finalize().into()), written)),
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(BlobError::Input(error.into())),
        };
        if written + count as u64 > BlobRef::MAX_BYTES {
            return Err(BlobError::TooLarge);
        }
        hasher.update(&chunk[..count]);
        write(&chunk[..count], written)?;
        written += count as u64;
    }
}
