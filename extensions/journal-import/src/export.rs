//! Giving an imported transcript back.

use journal_core::text::is_source_line;
use journal_fs::{Depth, Reader, View};

use crate::error::{Error, Result};
use crate::sink::{Reporter, Sink, Warning};
use crate::source_line::{ExportedLine, Provenance};

/// A session that has been checked, and whose transcript can be read back. It holds no lock.
#[derive(Clone, Debug)]
pub struct Export {
    view: View,
}

impl Export {
    /// Checks every byte of the session, so that the part before some damage can't pass for the
    /// whole transcript. Given an open `Journal`, it stops that writer if it finds damage, as any
    /// check through one does.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the session is absent or damaged.
    pub fn new(session: &Reader) -> Result<Self> {
        Ok(Self { view: session.survey(Depth::Whole)?.intact()? })
    }

    /// Shows `visit` each line of the transcript, in order.
    ///
    /// # Errors
    ///
    /// The first error of `visit`; [`Error::NotImported`] if the session has no such line;
    /// [`Error::Stopped`]; or [`Error::Journal`] if the session can no longer be read.
    pub fn for_each_line<E: From<Error>>(
        &self,
        sink: &mut dyn Sink,
        mut visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut reporter, mut last_line) = (Reporter::new(sink), 0);
        for record in self.view.records(..) {
            let record = record.map_err(Error::from)?;
            reporter.advance(record.line().len())?;
            if is_source_line(&record)
                && let Some(line) = record.payload().and_then(ExportedLine::from_payload)
                && let Some(Provenance { line: number, .. }) = Provenance::of(&record)
            {
                let missing = number.saturating_sub(last_line).saturating_sub(1);
                if missing > 0 {
                    reporter.warn(Warning::LinesMissing { count: missing, before: number });
                }
                last_line = number;
                visit(line)?;
            }
        }
        if last_line == 0 {
            return Err(Error::NotImported(self.view.id().clone()).into());
        }
        Ok(())
    }
}
