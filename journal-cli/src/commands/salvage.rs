//! `journal salvage`.

use journal_checkpoint::{Span, salvage};

use crate::context::Context;
use crate::failure::Result;
use crate::output::{count, visible};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The damaged session, which is not changed: its id, a unique prefix of it, or its framework's id
    session: String,
    /// The new session's id
    new: String,
}

pub fn run(Args { session, new }: Args, context: &mut Context) -> Result<()> {
    let session = context.find(&session)?.id().to_string();
    let report = context.reading("salvaging", || salvage(&context.store, &session, &new))?;
    let out = &mut context.out;
    if context.json {
        let mut object = serde_json::json!(report);
        object["session"] = new.into();
        return out.json(&object);
    }
    out.line(format_args!("salvaged {} of {session} into {new}", count(report.copied, "record")))?;
    let span = |&Span { from, to }: &Span| {
        if from == to { from.to_string() } else { format!("{from}-{to}") }
    };
    for (label, spans) in
        [("lost", &report.gaps), ("unverified", &report.unverified), ("altered", &report.altered)]
    {
        if !spans.is_empty() {
            out.line(format_args!(
                "  {label:<11} offsets {}",
                spans.iter().map(span).collect::<Vec<_>>().join(", ")
            ))?;
        }
    }
    for bytes in &report.unreadable {
        let (len, byte, file) = (count(bytes.len, "byte"), bytes.byte, &bytes.file);
        out.line(format_args!("  unreadable  {len} at byte {byte} of {file}: {}", bytes.reason))?;
    }
    for file in &report.stray_files {
        out.line(format_args!(
            "  not read    {}, which looks like a copy of a segment",
            visible(file)
        ))?;
    }
    if report.blobs + report.blobs_missing > 0 {
        let (carried, missing) = (report.blobs, report.blobs_missing);
        out.line(format_args!("  blobs       {carried} carried, {missing} gone or corrupt"))?;
    }
    if report.truncated {
        out.line("  (each list stops at 1,000 entries)")?;
    }
    if !report.chained {
        out.line(format_args!(
            "  {session} has no hash chain, so no record can be shown to be unchanged"
        ))?;
    }
    out.line(format_args!("the last record of {new} holds this report"))
}
