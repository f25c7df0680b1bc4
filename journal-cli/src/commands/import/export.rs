//! `journal export`.

use journal_core::ErrorKind;
use journal_fs::Depth;

use super::kept::{Provenance, Restored, is_source_line};
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::{Context, report};

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// The session's id
    session: String,
}

pub fn export(args: ExportArgs, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    // Checked first, so that the part before some damage can't pass for the whole transcript.
    let view = context.reading("checking", || reader.survey(Depth::Whole)?.intact())?;
    let mut last_line = 0;
    view.records(..).visit(|record| {
        let line = record.payload().filter(|_| is_source_line(record));
        let Some((line, from)) = line.and_then(Restored::from_payload).zip(Provenance::of(record))
        else {
            return Ok(());
        };
        // A salvaged session has gaps.
        if let lost @ 1.. = from.line.saturating_sub(last_line).saturating_sub(1) {
            let lost = count(lost, "line");
            report::warn(&format!("the session lacks {lost} before line {}", from.line));
        }
        last_line = from.line;
        match line {
            Restored::Json(json) => context.out.json_line(json.text()),
            Restored::Bytes(bytes) => context.out.raw_line(&bytes),
        }
    })?;
    if last_line == 0 {
        let session = &args.session;
        return Err(Failure::new(
            ErrorKind::NotFound,
            "not_imported",
            format!(
                "session {session} holds no imported transcript; `journal read {session}` prints \
                 its records"
            ),
        ));
    }
    Ok(())
}
