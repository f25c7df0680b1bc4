//! Giving an imported transcript back as lines.

use std::path::{Path, PathBuf};

use journal_core::{Digest, Record};
use journal_fs::{BlobError, Reader};
use journal_transcript::{StoredLine, is_imported_line};

use super::place::resolved;
use crate::error::{Error, Result};
use crate::report::{Reporter, Sink, Warning};
use crate::session::{ExportedLine, StoredSession};

/// A session that has been checked, and whose transcript can be read back. It holds no lock.
#[derive(Clone, Debug)]
pub struct Export {
    pub(super) session: StoredSession,
    pub(super) cwd: Option<PathBuf>,
}

impl Export {
    /// Checks every byte of the session. If it is damaged, the other calls give the lines that are
    /// intact and then fail, so that those can't pass for the whole transcript. Given an open
    /// `Journal`, it stops that writer if it finds damage, as any check through one does.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the session is absent, or so damaged that no line is left.
    pub fn new(session: &Reader) -> Result<Self> {
        Ok(Self { session: StoredSession::read(session)?, cwd: None })
    }

    /// Says that the project now lies in the directory `cwd`, so that [`write_to`](Self::write_to) puts the files
    /// where the tool looks for that project's sessions. No byte of them changes.
    #[must_use]
    pub fn cwd(self, cwd: impl AsRef<Path>) -> Self {
        Self { cwd: Some(resolved(cwd.as_ref())), ..self }
    }

    /// Shows `visit` each whole line of the transcript, in order, as the tool wrote it. If the file
    /// was rewritten, or the conversation went on in another, that is the newest one. The sink is
    /// warned of each line and picture that is left out.
    ///
    /// # Errors
    ///
    /// The first error of `visit`; [`Error::NotImported`] if the session has no such line;
    /// [`Error::Stopped`]; or another if the session can no longer be read. If records are damaged
    /// or a picture is corrupt, the error comes after all that is intact has been shown.
    pub fn for_each_line<E: From<Error>>(
        &self,
        sink: &mut dyn Sink,
        visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (reporter, file) = (&mut Reporter::new(sink), self.session.newest_file()?);
        self.session.for_each_line(file, reporter, visit)?;
        if self.session.sources.files[file].half_line.is_some() {
            reporter.warn(Warning::HalfLineLeftOut);
        }
        reporter.first_loss.take().map_or(Ok(()), |error| Err(error.into()))
    }
}

/// The line that `record` keeps, as its tool wrote it, or `None` if it is no source line. It is for
/// a caller who follows a session, where an [`Export`] would read all of it again.
///
/// # Errors
///
/// If a blob of the line is lost, corrupt or can't be read. One that was erased is empty, and the
/// sink is warned of it.
pub fn stored_line(
    session: &Reader,
    record: &Record,
    sink: &mut dyn Sink,
) -> Result<Option<Vec<u8>>> {
    let line = is_imported_line(record).then(|| StoredLine::of(record)).flatten();
    let Some(line) = line else { return Ok(None) };
    let read = |hash: &Digest| match session.read_blob(hash) {
        Err(BlobError::Missing { .. }) if session.view()?.blobs()?.erased_at(hash).is_some() => {
            sink.warning(Warning::BlobMissing { hash: *hash });
            Ok(Vec::new())
        }
        content => content,
    };
    Ok(Some(line.bytes(read)?.into_owned()))
}
