//! Finding where a transcript's file was rewritten after it had been imported.

use journal_core::Offset;
use journal_fs::{Result, View};

use super::sources::Sources;

/// A place where a file no longer had lines that were stored, and had others instead. Something has edited the
/// file. The tools themselves only append, even when a user undoes a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewrite {
    /// The first line that differs. Blank lines don't count.
    pub line: u64,
    /// The record that starts the new version. The earlier version lies before it.
    pub offset: Offset,
    /// The rewinds that took the earlier version's turns out of the conversation.
    pub rewinds: Vec<Offset>,
}

/// The rewrites among the records of `view`, oldest first. It reads them all.
///
/// # Errors
///
/// If the records can't be read.
pub fn rewrites(view: &View) -> Result<Vec<Rewrite>> {
    let (mut sources, mut found) = (Sources::default(), Vec::<Rewrite>::new());
    view.records(..).visit::<journal_fs::Error>(|record| {
        sources.observe(record);
        let newest = sources.newest_file();
        let (file, offset) = (&sources.files[newest], record.offset());
        if let Some(line) = sources.rewritten_from(newest) {
            if file.start == offset {
                found.push(Rewrite { line, offset, rewinds: Vec::new() });
            } else if file.stored_lines == 0
                && record.rewind().is_some()
                && let Some(rewrite) = found.last_mut()
            {
                rewrite.rewinds.push(offset);
            }
        }
        Ok(())
    })?;
    Ok(found)
}
