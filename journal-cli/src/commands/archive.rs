//! `journal archive`: every transcript of the coding agents, kept up to date.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use journal_import::{Archive, Archived, Error, ErrorKind, Progress, Sink, Warning, tool_folders};

use super::creation::SettingArgs;
use super::import::tools;
use super::secrets::MaskArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::progress::Bar;
use crate::{report, signals};

/// A file that is mostly bad lines would bury the other files' messages.
const MAX_LINES_NAMED: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = format!("Transcripts, or folders to look through [default: the folders of {}]", tools("and")))]
    paths: Vec<PathBuf>,
    /// Keep running, and import each change as it happens
    #[arg(long)]
    watch: bool,
    /// Read every stored byte, and mend what the sources still have
    #[arg(long)]
    verify: bool,
    /// Archive this session again, with its subagents, although it was removed with `rm`
    #[arg(long, value_name = "ID")]
    again: Vec<String>,
    /// Leave idle sessions as plain JSONL
    #[arg(long)]
    no_pack: bool,
    #[command(flatten)]
    mask: MaskArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let mut paths = args.paths;
    if paths.is_empty() {
        paths = tool_folders();
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        // One that can't be examined stays, to be reported.
        let is_there = |path: &PathBuf| path.try_exists().unwrap_or(true);
        if !paths.iter().any(is_there) {
            report::warn(&format!("none of the tools' folders is there: {}", names.join(", ")));
        }
        paths.retain(|path| args.watch || is_there(path));
    } else if args.watch {
        for path in paths.iter().filter(|path| !path.exists()) {
            report::warn(&format!("{} is not there yet", path.display()));
        }
    }
    let mut archive = Archive::new(&context.store, args.settings.options())?
        .again(&args.again)?
        .masking(journal_redact::mask_bytes, args.mask.redact_secrets)
        .verifies(args.verify)
        .before_packing(journal_usage::cache)
        .packs(!args.no_pack);
    let stop = if args.watch { signals::ask_to_stop()? } else { Default::default() };
    let bar = Bar::new("archiving");
    let mut sink = Messages::new(&bar, &stop);
    if args.watch {
        let mut printed = Ok(());
        let Err(end) = archive.watch(&paths, &mut sink, |counts| {
            bar.finish();
            printed = print(counts, context).and_then(|()| context.out.flush());
            stop.fetch_or(printed.is_err(), Relaxed);
        });
        return if matches!(end, Error::Stopped) { printed } else { Err(end.into()) };
    }
    let counts = archive.run(&paths, &mut sink);
    bar.finish();
    let counts = counts?;
    for session in &args.again {
        if !context.store.reader(session)?.exists()? {
            report::warn(&format!(
                "found no transcript for {session}; if a remote has it, `journal pull {session} URL` brings it back"
            ));
        }
    }
    print(counts, context)?;
    let mut parts = Vec::new();
    let others = counts.failed - sink.faults;
    if !sink.damaged.is_empty() {
        parts.push(format!("found damage in {}", count(sink.damaged.len() as u64, "session")));
    }
    if others > 0 {
        parts.push(format!("{} could not be archived", count(others, "file")));
    }
    match sink.first_fault.or(sink.first_failure) {
        Some(first) => Err(Failure::new(first.kind, first.code, parts.join(", and "))),
        None => Ok(()),
    }
}

fn print(counts: Archived, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(&counts);
    }
    let mut line = format!("archived {}", count(counts.imported, "transcript"));
    let others = [
        (counts.rewritten, "rewritten at the source"),
        (counts.unchanged, "unchanged"),
        (counts.removed, "left out as removed"),
        (counts.skipped, "skipped"),
        (counts.mended, "mended"),
        (counts.failed, "failed"),
    ];
    for (number, what) in others.into_iter().filter(|(number, _)| *number > 0) {
        line += &format!(", {number} {what}");
    }
    context.out.line(line)
}

/// Moves the bar, and prints warnings and failures. A watch meets them again, and prints each once.
struct Messages<'a> {
    bar: &'a Bar,
    stop: &'a AtomicBool,
    printed: HashSet<String>,
    bad_lines: std::collections::HashMap<PathBuf, usize>,
    first_failure: Option<Failure>,
    /// The failures that tell of damage in the archive: the first, their number, and where they were.
    first_fault: Option<Failure>,
    faults: u64,
    damaged: HashSet<String>,
}

impl<'a> Messages<'a> {
    fn new(bar: &'a Bar, stop: &'a AtomicBool) -> Self {
        Self {
            bar,
            stop,
            printed: HashSet::new(),
            bad_lines: Default::default(),
            first_failure: None,
            first_fault: None,
            faults: 0,
            damaged: HashSet::new(),
        }
    }
}

impl Sink for Messages<'_> {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        if let Some(total) = progress.total {
            self.bar.set(progress.bytes, total);
        }
        if self.stop.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warning(&mut self, warning: Warning) {
        let mut message = warning.to_string();
        if let Warning::EarlierReading { session } = warning.without_file() {
            message +=
                &format!(": `journal rm {session}`, then `journal archive --again {session}`");
        }
        if let Warning::InFile { path, warning } = warning
            && matches!(*warning, Warning::KeptAsText { .. })
        {
            let before = self.bad_lines.entry(path.clone()).or_default();
            *before += 1;
            if *before > MAX_LINES_NAMED {
                message = format!("{}: more lines are kept as text", path.display());
            }
        }
        if self.printed.insert(message.clone()) {
            self.bar.suspend(|| report::warn(&message));
        }
    }

    fn failure(&mut self, path: &Path, error: Error) {
        let (mut failure, path) = (Failure::from(error), path.display().to_string());
        if !failure.message.contains(&path) {
            failure.message = format!("{path}: {}", failure.message);
        }
        if self.printed.insert(failure.message.clone()) {
            self.bar.suspend(|| report::failure(&failure));
        }
        if failure.kind == ErrorKind::Corrupt {
            self.faults += 1;
            self.damaged.insert(path);
            self.first_fault.get_or_insert(failure);
        } else {
            self.first_failure.get_or_insert(failure);
        }
    }
}
