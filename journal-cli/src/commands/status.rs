//! `journal status`.

use journal_checkpoint::{Snapshots, check_snapshots};
use journal_core::{Digest, Json, Offset, SnapshotRef};
use journal_fs::{Meta, Reader, State, Status};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output::{Output, visible};
use crate::text::{BAD, DIM, GOOD, NOTICE};

/// How many of the newest checkpoints a person is shown.
const CHECKPOINTS_SHOWN: usize = 8;
const LABEL_COLUMNS: usize = 12;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id
    session: String,
}

#[derive(Serialize)]
struct Report<'a> {
    state: &'static str,
    records: u64,
    last_offset: Offset,
    tip_offset: Option<Offset>,
    chained: bool,
    tip_hash: Option<Digest>,
    checkpoints: &'a [Offset],
    savepoints: &'a [Offset],
    snapshots: u64,
    snapshots_missing: u64,
    snapshots_corrupt: Vec<CorruptReport>,
    meta: Option<journal_core::JsonBuf>,
    damage: Option<DamageReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stray_files: Vec<String>,
}

#[derive(Serialize)]
struct DamageReport {
    offset: Offset,
    file: String,
    reason: String,
}

#[derive(Serialize)]
struct CorruptReport {
    offset: Offset,
    file: SnapshotRef,
    reason: String,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let status = context.reading("checking", || reader.status())?;
    if status.meta.is_none() && status.view.damage().is_none() {
        crate::report::warn(
            "meta.json is missing or is not a JSON object; the records don't depend on it",
        );
    }
    let snapshots = context.reading("checking", || check_snapshots(&reader, &status))?;
    for corrupt in &snapshots.corrupt {
        crate::report::warn(&journal_checkpoint::Error::from(corrupt.clone()).to_string());
    }
    let stray_files = reader.stray_segments()?;
    for file in &stray_files {
        crate::report::warn(&format!(
            "{file} looks like a copy of a segment, such as a sync tool makes in a conflict; it is \
             never read, and may hold records that the journal lacks"
        ));
    }
    let report = Report { stray_files, ..Report::new(&reader, &status, &snapshots) };
    let printed = if context.json {
        context.out.json(&report)
    } else {
        describe(&report, &status, &mut context.out)
    };
    status.view.intact()?;
    printed
}

impl<'a> Report<'a> {
    fn new(reader: &Reader, status: &'a Status, snapshots: &Snapshots) -> Self {
        let Status { view, tip, checkpoints, savepoints, meta, .. } = status;
        let corrupt = snapshots.corrupt.iter().map(|corrupt| CorruptReport {
            offset: corrupt.checkpoint,
            file: corrupt.file,
            reason: corrupt.why.to_string(),
        });
        Self {
            state: view.state().as_str(),
            records: view.len(),
            last_offset: view.last_offset(),
            tip_offset: *tip,
            chained: meta.as_ref().is_some_and(Meta::chained),
            tip_hash: view.head().map(|head| head.hash),
            checkpoints,
            savepoints,
            snapshots: snapshots.intact,
            snapshots_missing: snapshots.missing,
            snapshots_corrupt: corrupt.collect(),
            meta: meta.as_ref().map(|meta| one_line(meta.json())),
            damage: view.damage().map(|damage| DamageReport {
                offset: damage.offset,
                file: damage
                    .file
                    .strip_prefix(reader.dir())
                    .unwrap_or(&damage.file)
                    .display()
                    .to_string(),
                reason: damage.flaw.to_string(),
            }),
            stray_files: Vec::new(),
        }
    }
}

fn one_line(json: Json<'_>) -> journal_core::JsonBuf {
    journal_core::JsonBuf::parse(json.text()).unwrap_or_else(|_| json.into())
}

/// The counts, and a line for each snapshot that is corrupt. `None` if no checkpoint names one.
fn describe_snapshots(report: &Report<'_>, out: &Output) -> Option<String> {
    let Report { snapshots: intact, snapshots_missing: missing, snapshots_corrupt, .. } = report;
    let corrupt = snapshots_corrupt.len() as u64;
    let mut text = format!("{intact} intact, {missing} absent, {corrupt} corrupt");
    for CorruptReport { offset, file, reason } in snapshots_corrupt {
        let line = out.paint(BAD, format_args!("{file}, of checkpoint {offset}, {reason}"));
        text += &format!("\n{:LABEL_COLUMNS$} {line}", "");
    }
    (intact + missing + corrupt > 0).then_some(text)
}

fn describe(report: &Report<'_>, status: &Status, out: &mut Output) -> Result<()> {
    let (color, remark) = match (status.view.state(), &report.damage) {
        (_, Some(damage)) => {
            (BAD, format!(" at offset {} in {}: {}", damage.offset, damage.file, damage.reason))
        }
        (State::Torn, _) => (
            NOTICE,
            ": it ends in an unfinished write, which the next writer sets aside".to_owned(),
        ),
        _ => (GOOD, String::new()),
    };
    let state = out.paint(color.bold(), report.state);
    let from_meta =
        |key| Some(visible(&status.meta.as_ref()?.json().get(key)?.to_text()).into_owned());
    let or_none = |value: Option<String>| value.or(Some("none".to_owned()));
    let rows = [
        ("session", Some(status.view.id().to_string())),
        ("state", Some(state + &remark)),
        ("title", from_meta("title")),
        ("created", from_meta("created_at")),
        ("directory", from_meta("cwd")),
        ("git branch", from_meta("git_branch")),
        ("records", Some(report.records.to_string())),
        ("last offset", Some(report.last_offset.to_string())),
        ("tip", or_none(report.tip_offset.map(|tip| tip.to_string()))),
        ("checkpoints", or_none(newest(report.checkpoints))),
        ("savepoints", newest(report.savepoints)),
        ("snapshots", describe_snapshots(report, out)),
        ("chain head", or_none(status.view.head().map(|head| head.to_string()))),
    ];
    for (label, value) in rows.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        let label = out.paint(DIM, format_args!("{label:<LABEL_COLUMNS$}"));
        out.line(format_args!("{label} {value}"))?;
    }
    Ok(())
}

/// The last few of `offsets`, unless there are none.
fn newest(offsets: &[Offset]) -> Option<String> {
    let hidden = offsets.len().saturating_sub(CHECKPOINTS_SHOWN);
    let earlier = (hidden > 0).then(|| format!("({hidden} earlier)"));
    let shown: Vec<_> =
        earlier.into_iter().chain(offsets[hidden..].iter().map(Offset::to_string)).collect();
    (!shown.is_empty()).then(|| shown.join(" "))
}
