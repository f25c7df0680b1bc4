//! `journal gc`.

use std::num::NonZero;

use journal_checkpoint::{gc, gc_dry_run};
use journal_core::ErrorKind;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Error, Reader, Removed, Store};
use serde::Serialize;

use super::sessions::LockArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{count, visible};
use crate::{report, text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sessions [default: all]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Also remove all but the newest N checkpoints' and N savepoints' snapshots of each fold and
    /// branch, and those that a resume needs
    #[arg(long, value_name = "N")]
    keep: Option<NonZero<usize>>,
    /// Say what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    lock: LockArgs,
}

#[derive(Default, Serialize)]
struct Report {
    /// Paths within the base directory.
    removed: Vec<String>,
    bytes: u64,
    skipped: Vec<Skipped>,
    dry_run: bool,
}

#[derive(Serialize)]
struct Skipped {
    session: String,
    #[serde(flatten)]
    why: Failure,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let store = &context.store;
    let (mut removed, mut report) =
        (Vec::new(), Report { dry_run: args.dry_run, ..Report::default() });
    let readers = super::sessions::readers(&args.sessions, store)?;
    let collected = context.reading("checking", || {
        map_on_all_cores(&readers, 1, |reader| collect(reader, &args, store))
    });
    for (reader, collected) in readers.iter().zip(collected) {
        match collected {
            Ok(files) => removed.extend(files),
            // It was removed meanwhile, and nobody asked for it by name.
            Err(why) if why.kind == ErrorKind::NotFound && args.sessions.is_empty() => {}
            Err(why) => report.skipped.push(Skipped { session: reader.id().to_string(), why }),
        }
    }
    if args.sessions.is_empty() {
        removed.extend(store.sweep(args.dry_run)?);
    }
    for Removed { path, bytes, .. } in removed {
        report.removed.push(path.strip_prefix(store.base()).unwrap_or(&path).display().to_string());
        report.bytes = report.bytes.saturating_add(bytes);
    }
    let failed = report.skipped.iter().find(|skipped| skipped.why.kind == ErrorKind::System);
    let failed = failed.map(|it| {
        Failure::new(ErrorKind::System, "io", format!("session {}: {}", it.session, it.why.message))
    });
    if context.json {
        context.out.json(&report)?;
    } else {
        for Skipped { session, why } in &report.skipped {
            report::warn(&format!("skipped {session}: {}", why.message));
        }
        let verb = if args.dry_run { "would remove" } else { "removed" };
        report
            .removed
            .iter()
            .try_for_each(|path| context.out.line(format_args!("{verb} {}", visible(path))))?;
        let files = count(report.removed.len() as u64, "file");
        context.out.line(format_args!("{verb} {files}, {}", text::size(report.bytes)))?;
    }
    failed.map_or(Ok(()), Err)
}

fn collect(reader: &Reader, args: &Args, store: &Store) -> Result<Vec<Removed>> {
    // Opening mends a torn tail, so a session is opened only if it is sound and has work to do.
    let is_worth_reading =
        !args.sessions.is_empty() || !reader.unneeded_files(|_| false, |_| false)?.is_empty();
    let planned = if is_worth_reading { gc_dry_run(reader, args.keep)? } else { Vec::new() };
    match reader.writer_pid()? {
        None if args.dry_run || planned.is_empty() => return Ok(planned),
        pid if args.dry_run => {
            return Err(Error::Locked { session: reader.id().clone(), pid }.into());
        }
        // Beside a writer, opening waits for it if that was asked for, and is refused if not.
        _ => {}
    }
    let journal = store.open(reader.id(), args.lock.options().create(false))?;
    let removed = gc(&journal, args.keep)?;
    journal.close()?;
    Ok(removed)
}
