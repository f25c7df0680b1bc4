//! Where progress, warnings and failures go.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use journal_core::Progress;

use super::warning::Warning;
use crate::error::{Error, Result};

/// How many bytes are read between two reports of progress.
const PROGRESS_BYTES: u64 = 256 << 10;

/// Hears how an import, an archive or an export is going, on the thread that called it.
pub trait Sink {
    /// Is called about every 256 KiB. An import counts the bytes of its input, and an export those of
    /// the records. Return [`ControlFlow::Break`] to end the call with [`Error::Stopped`].
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Takes a warning. There may be one for every line.
    fn warning(&mut self, _warning: Warning) {}

    /// Takes a file that an archive could not store, or a session that it found damaged. The
    /// archive goes on with the others.
    fn failure(&mut self, _path: &Path, _error: Error) {}
}

/// Ignores progress and warnings.
impl Sink for () {}

/// Counts the bytes of one call, and tells its sink. The default reporter tells nobody.
#[derive(Default)]
pub(crate) struct Reporter<'a> {
    sink: Option<&'a mut dyn Sink>,
    bytes: u64,
    reported: u64,
    /// The file that warnings are about, if the caller can't know.
    file: Option<PathBuf>,
    /// Why the first thing was [left out](Self::leave_out).
    pub first_loss: Option<Error>,
}

impl<'a> Reporter<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink: Some(sink), ..Self::default() }
    }

    /// Notes that more bytes were read. It fails if the sink asks to stop.
    pub fn advance(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes as u64;
        if self.bytes - self.reported < PROGRESS_BYTES {
            return Ok(());
        }
        self.reported = self.bytes;
        match self.sink.as_mut().map(|sink| sink.progress(Progress::new(self.bytes, None))) {
            Some(ControlFlow::Break(())) => Err(Error::Stopped),
            _ => Ok(()),
        }
    }

    pub fn warn(&mut self, warning: Warning) {
        let Some(sink) = &mut self.sink else { return };
        sink.warning(match self.file.clone() {
            Some(path) => Warning::InFile { path, warning: Box::new(warning) },
            None => warning,
        });
    }

    /// Warns that the call goes on without something that is damaged.
    pub fn leave_out(&mut self, cause: Error) {
        self.warn(Warning::LeftOut { cause: cause.to_string() });
        self.first_loss.get_or_insert(cause);
    }

    /// Runs `work`, whose warnings are about the file at `path`.
    pub fn in_file<T>(&mut self, path: &Path, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.file.replace(path.to_owned());
        let result = work(self);
        self.file = outer;
        result
    }

    pub fn fail(&mut self, path: &Path, error: Error) {
        if let Some(sink) = &mut self.sink {
            sink.failure(path, error);
        }
    }
}
