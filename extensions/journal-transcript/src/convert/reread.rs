//! Reading the stored lines of an older import by today's rules.

use journal_core::{IntoEvent, Json};
use journal_fs::{Result, View};

use super::lines::LineConverter;
use crate::formats::Format;
use crate::stored::{Sources, is_imported_line};

/// Shows `visit` the events that this version reads in a session's stored source lines. If an earlier
/// version imported the session, they may differ from the stored events. They are not records, and the
/// offsets in them mean nothing.
///
/// # Errors
///
/// If the session can't be read.
pub fn reread(view: &View, mut visit: impl FnMut(Json<'_>)) -> Result<()> {
    let mut sources = Sources::default();
    sources.catch_up(view)?;
    let Some(format) = sources.format.as_deref().and_then(Format::from_name) else { return Ok(()) };
    for (number, file) in sources.files.iter().enumerate() {
        let mut converter = LineConverter::new(format);
        for record in sources.conversation(view, number) {
            let record = record?;
            if sources.begins_with_header(record.offset()) {
                converter.next_file();
            }
            if !is_imported_line(&record) {
                continue;
            }
            let events = converter.convert_stored(&record).events;
            // The lines that this file keeps were shown with the file that stored them.
            if record.offset() > file.start {
                let events = events.into_iter().filter_map(|event| event.into_event().ok());
                events.for_each(|event| visit(event.json()));
            }
        }
    }
    Ok(())
}
