//! `journal import` and `journal export`: other agents' transcripts, in and out.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use journal_import::{
    Error, Export, Format, Importer, Outcome, Progress, Reader, Resume, Sink, Warning,
};

use super::creation::CreationArgs;
use super::secrets::MaskArgs;
use crate::context::Context;
use crate::failure::{Advice, Failure, Result};
use crate::output::{count, visible};
use crate::{input, progress, report};

/// A file that is mostly bad lines would bury the result.
const MAX_LINES_NAMED: u64 = 100;

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// The session's id
    session: String,
    /// The transcript, one JSON object a line [default: standard input]
    file: Option<PathBuf>,
    /// The tool that wrote it [default: recognised from the first lines]
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    #[command(flatten)]
    mask: MaskArgs,
    #[command(flatten)]
    creation: CreationArgs,
}

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// The session's id, or the start of it
    session: String,
    /// Write the transcript and its side files below this folder, such as ~/.claude, under the tool's own names
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Where the project lies on this machine, if it had another path when the session was saved
    #[arg(long, value_name = "PATH", requires = "to")]
    cwd: Option<PathBuf>,
}

/// The tools that can be imported, as a list for a help text, such as `A, B or C`.
pub fn tools(conjunction: &str) -> String {
    let names = Vec::from_iter(Format::ALL.iter().map(|format| format.tool()));
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    let values = Format::ALL.iter().map(|format| {
        let (tool, layout) = (format.tool(), format.layout());
        let help = format!("{tool}, from ~/{}/{}", layout.home, layout.folders[0]);
        PossibleValue::new(format.name()).help(help)
    });
    PossibleValuesParser::new(values)
        .try_map(|name| Format::from_name(&name).ok_or("unknown format"))
}

pub fn import(args: ImportArgs, context: &mut Context) -> Result<()> {
    // A bad id is refused before any input is waited for.
    context.store.session_dir(&args.session)?;
    let input = input::open(args.file.as_deref())?;
    let mut importer = Importer::new()
        .options(args.creation.options(&args.session, &context.store)?)
        .masking(journal_redact::mask_bytes, args.mask.redact_secrets);
    if let Some(format) = args.format {
        importer = importer.format(format);
    }
    if let Some(title) = &args.creation.title {
        importer = importer.title(title);
    }

    let bytes = AtomicU64::new(0);
    let mut sink = Messages { bytes: &bytes, kept_as_text: 0 };
    let work = || importer.import(&context.store, &args.session, input, &mut sink);
    let outcome = progress::during("importing", || bytes.load(Relaxed), work)?;
    if sink.kept_as_text > MAX_LINES_NAMED {
        let more = count(sink.kept_as_text - MAX_LINES_NAMED, "more line");
        report::warn(&format!("{more} kept as text"));
    }
    if let Some(line) = outcome.waiting_line {
        report::warn(&format!("line {line} is half written, and waits for the next import"));
    }
    if context.json {
        return context.out.json(&outcome);
    }
    context.out.line(describe(&outcome, &args.session))
}

pub fn export(args: ExportArgs, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let mut export = context.reading("checking", || Export::new(&reader))?;
    if let Some(cwd) = &args.cwd {
        if !cwd.is_dir() {
            report::warn(&format!("there is no directory {} yet", cwd.display()));
        }
        export = export.cwd(cwd);
    }
    let mut sink = Messages { bytes: &AtomicU64::new(0), kept_as_text: 0 };
    if let Some(dir) = &args.to {
        let written = export.write_to(&context.store, dir, &mut sink);
        if let Ok(files) | Err(Error::PartlyExported { files, .. }) = &written {
            let resume = files.first().map(|transcript| export.resume(transcript)).transpose()?;
            let resume = resume.flatten();
            if resume.is_none() {
                warn_of_unusable_place(&reader);
            }
            print_files(files, resume, context)?;
        }
        return Ok(written.map(drop)?);
    }
    export.for_each_line(&mut sink, |line| context.out.raw_line(line.bytes, line.has_newline))
}

/// Standard output has nothing but the paths, so that a script can read them.
fn print_files(files: &[PathBuf], resume: Option<Resume>, context: &mut Context) -> Result<()> {
    let files: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    if context.json {
        let command = resume.as_ref().map(|resume| &resume.command);
        context.out.json(&serde_json::json!({ "files": files, "resume": command }))?;
    } else {
        files.iter().try_for_each(|path| context.out.line(visible(path)))?;
    }
    context.out.flush()?;
    if let Some(Resume { command, cwd, .. }) = resume.filter(|_| !context.json) {
        if cwd.is_none() {
            report::note("if the project has another path on this machine, give that as --cwd");
        }
        let place = if cwd.is_none() { " in the project" } else { "" };
        report::note(&format!("to go on{place}, run: {command}"));
    }
    Ok(())
}

fn warn_of_unusable_place(session: &Reader) {
    let tool = journal_adapters::tool_of(session, session.meta().ok().as_ref());
    if let Some(format) = tool.and_then(Format::from_name) {
        let (tool, home) = (format.tool(), format.layout().home);
        report::warn(&format!(
            "{tool} won't find the session there; to resume it, give --to ~/{home} and the project's directory as --cwd"
        ));
    }
}

/// Prints warnings, and keeps the count of bytes that a progress bar shows.
struct Messages<'a> {
    bytes: &'a AtomicU64,
    kept_as_text: u64,
}

impl Sink for Messages<'_> {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.bytes.store(progress.bytes, Relaxed);
        ControlFlow::Continue(())
    }

    fn warning(&mut self, warning: Warning) {
        let is_bad_line = matches!(warning.without_file(), Warning::KeptAsText { .. });
        self.kept_as_text += u64::from(is_bad_line);
        if !is_bad_line || self.kept_as_text <= MAX_LINES_NAMED {
            report::warn(&warning.to_string());
        }
    }
}

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        let failure = Failure { line: self.line(), ..failure };
        match self {
            Error::Journal(error) => error.add_advice(failure),
            Error::BlobLost { session, hash, is_redacted: true } => failure.advise(format_args!(
                "the tool's own file may have a secret that was taken out, so don't put that back; `journal blob erase {session} {hash}` gives the blob up"
            )),
            Error::Redacted { .. } => failure.advise(
                "to keep the file, take the secret out of a copy, and `journal import` that under a new name",
            ),
            Error::BlobLost { session, hash, .. } => failure.advise(format_args!(
                "`journal blob put {session} FILE` puts a copy back, and `journal blob erase {session} {hash}` gives it up"
            )),
            Error::Quarantined { renamed, .. } => failure.advise(format_args!(
                "once you need nothing more from the damaged one, `journal rm {renamed}`"
            )),
            Error::InTheWay { .. } => failure.advise("move it away, or give another folder"),
            Error::WrongForm { line, form } => input::wrong_form(form).at_line(line),
            Error::UnknownFormat { .. } => {
                let message =
                    format!("{}. `journal append` stores other JSON lines", failure.message);
                Failure { message, ..failure }
            }
            Error::OtherFormat { .. } => failure.advise("leave out --format"),
            Error::NotImported(session) => {
                failure.advise(format_args!("`journal read {session}` prints its records"))
            }
            Error::Incomplete { source, .. } => {
                // The cause may have advice of its own, which goes right after it.
                let bare = source.to_string();
                let cause = Failure::from(*source);
                let message = failure.message.replacen(&bare, &cause.message, 1);
                Failure { message, line: failure.line, ..cause }
            }
            _ => failure,
        }
    }
}

fn describe(outcome: &Outcome, session: &str) -> String {
    let Some(format) = outcome.format else { return "nothing to import yet".to_owned() };
    let mut beside = String::new();
    for (number, noun) in [(outcome.subagents, "subagent"), (outcome.side_files, "side file")] {
        if number > 0 {
            beside += &format!(", {}", count(number, noun));
        }
    }
    if outcome.appended == 0 && beside.is_empty() {
        return format!("nothing new: {session} has all {}", count(outcome.lines, "line"));
    }
    let noun = if outcome.new_lines < outcome.lines { "new line" } else { "line" };
    format!(
        "imported {} of a {} transcript into {session}: {}, {}{beside}{}",
        count(outcome.new_lines, noun),
        format.tool(),
        count(outcome.turns, "turn"),
        count(outcome.tool_calls, "tool call"),
        if outcome.open_turn { "; the last turn is still open" } else { "" },
    )
}
