//! Importing lines that come from a running program.

use journal_fs::Journal;
use journal_transcript::{Format, NewLine};
use serde::{Deserialize, Serialize};

use super::writer::{ImportState, Writer};
use crate::error::Result;
use crate::session::notes;

/// Appends a transcript's lines to a session as they come, for a caller who has no file.
///
/// Keep one for each session. Its first call reads the whole session, and later calls only what
/// others have appended since. If the session is removed or replaced, start a new one.
///
/// ```
/// use journal_import::{Feed, Format, Options};
///
/// # let base = tempfile::tempdir()?;
/// let journal = journal_import::store(&base).open("run-42", Options::default())?;
/// let line = r#"{"type":"user","sessionId":"a1","message":{"content":"Fix the test"}}"#;
/// Feed::new(Format::Claude).append(&journal, [line])?;
/// assert_eq!(journal.meta()?.title().as_deref(), Some("Fix the test"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Feed(ImportState);

impl Feed {
    /// A feed for lines in this format.
    pub fn new(format: Format) -> Self {
        Self(ImportState::new(format))
    }

    /// Appends `lines`, which have no newlines, each as one batch with its events. It keeps the
    /// title in `meta.json` up to date. All of it is durable on return.
    ///
    /// A line that no record could hold is stored as a blob, and its events leave out its long strings.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::Error::Conflict) if the session holds something else, and as an append does. The lines
    /// before the one that failed are stored.
    pub fn append(
        &mut self,
        journal: &Journal,
        lines: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let append = || {
            let mut writer = Writer::new(journal, &mut self.0)?;
            let before = writer.state.converter.heading().meta();
            for line in lines {
                writer.append_line(&NewLine::new(line.as_ref()))?;
            }
            journal.sync()?;
            let heading = writer.state.converter.heading();
            if heading.meta() != before {
                notes::update(journal, heading, &before, |_| {})?;
            }
            Ok(())
        };
        // After a failure, the converter may have seen a line that was not stored.
        append().inspect_err(|_| *self = Self::new(self.0.converter.format()))
    }
}
