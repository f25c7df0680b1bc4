//! `journal redact`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use journal_core::{ErrorKind, SessionId};
use journal_redact::{Cleaned, Cleanup, Error, Report, mask};

use super::rm::confirm;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{count, visible};
use crate::report;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// The sessions' whole ids. Their subagents are redacted too
    #[arg(value_name = "SESSION", required_unless_present = "all")]
    sessions: Vec<String>,
    /// Every session in the store
    #[arg(long, conflicts_with = "sessions")]
    all: bool,
    /// Take out what the built-in rules find, as `secrets` lists it
    #[arg(long, group = "what")]
    secrets: bool,
    /// Take out each match of this regular expression; repeat it for several
    #[arg(
        short = 'e',
        long = "regexp",
        value_name = "PATTERN",
        allow_hyphen_values = true,
        group = "what"
    )]
    patterns: Vec<String>,
    /// Don't ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let (cleanup, store) = (Cleanup::new(args.secrets, &args.patterns)?, &context.store);
    let sessions = match args.all {
        true => store.sessions()?,
        false => args.sessions.iter().map(|name| whole_id(name, context)).collect::<Result<_>>()?,
    };
    let plan = context.reading("counting", || cleanup.plan(store, &sessions))?;
    if !args.yes && plan.matched().next().is_some() {
        require_consent(&plan, context)?;
    }
    let done = context.reading("redacting", || cleanup.run(store, plan))?;

    let printed = print(&done, &args, context).and_then(|()| context.out.flush());
    warn_of_what_is_left(&done);
    let encrypted = done.sessions.iter().filter_map(Cleaned::encryption_error);
    let mut failures = Vec::from_iter(encrypted.map(Failure::from));
    failures
        .extend(done.failures.into_iter().map(|(session, error)| not_redacted(&session, error)));
    report::fail_with_last(failures).and(printed)
}

/// The session with exactly this id. A redaction can't be undone, so a prefix won't do.
fn whole_id(name: &str, context: &Context) -> Result<SessionId> {
    let id = context.find(name)?.id().clone();
    if id.as_str() == name {
        return Ok(id);
    }
    let message = format!("`redact` takes whole ids, and {name} is short for {id}");
    Err(Failure::new(ErrorKind::NotFound, "session_not_found", message))
}

fn matches(number: u64) -> String {
    format!("{number} match{}", if number == 1 { "" } else { "es" })
}

/// Such as `5 matches in 2 sessions`.
fn total(report: &Report) -> String {
    let sessions = count(report.matched().count() as u64, "session");
    format!("{} in {sessions}", matches(report.matched().map(|it| it.redacted).sum()))
}

/// Shows the counts, and fails unless the user agrees.
fn require_consent(plan: &Report, context: &Context) -> Result<()> {
    // A program that asks for JSON is not there to answer questions.
    if !context.json {
        for Cleaned { session, redacted, .. } in plan.matched() {
            writeln!(io::stderr(), "{session}: {}", matches(*redacted))
                .map_err(|error| Failure::io("could not ask", &error))?;
        }
        if confirm(&format!("Redact {}, for good?", total(plan)))? {
            return Ok(());
        }
    }
    let message = format!("found {}, and changed nothing; answer yes, or pass --yes", total(plan));
    Err(Failure::new(ErrorKind::Invalid, "not_confirmed", message))
}

fn not_redacted(session: &SessionId, error: Error) -> Failure {
    let failure = Failure::from(error);
    let failure =
        Failure { message: format!("{session} was not redacted: {}", failure.message), ..failure };
    match failure.kind {
        ErrorKind::Corrupt => {
            failure.advise(format_args!("then redact the copy, and `journal rm {session}`"))
        }
        _ => failure,
    }
}

/// Prints what was redacted, and what the user has yet to do. With `--json`, the latter comes as warnings.
fn print(done: &Report, args: &Args, context: &mut Context) -> Result<()> {
    if context.json {
        done.matched().try_for_each(|cleaned| {
            let names = Vec::from_iter(cleaned.names_kept.iter().map(|name| mask(name).text));
            let mut row = serde_json::json!(cleaned);
            row.get_mut("names_kept").into_iter().for_each(|kept| *kept = serde_json::json!(names));
            context.out.json(&row)
        })?;
        next_steps(done, args, context).iter().for_each(|step| report::warn(step));
        return Ok(());
    }
    for Cleaned { session, redacted, .. } in done.matched() {
        context.out.line(format_args!("redacted {} in {session}", matches(*redacted)))?;
    }
    if done.matched().next().is_none() && done.failures.is_empty() {
        let sessions = count(done.sessions.len() as u64, "session");
        return context.out.line(format_args!("nothing matched in {sessions}"));
    }
    let steps = next_steps(done, args, context);
    steps.iter().try_for_each(|step| context.out.line(format_args!("\n{step}")))
}

/// Where the secret may still be, and what to do about that.
fn next_steps(done: &Report, args: &Args, context: &Context) -> Vec<String> {
    if done.matched().next().is_none() {
        return Vec::new();
    }
    let has_imports = done.matched().any(|cleaned| cleaned.is_import);
    let sources = BTreeSet::from_iter(done.matched().flat_map(|cleaned| &cleaned.sources));
    let mut places =
        Vec::from_iter(sources.iter().map(|path| visible(&path.to_string_lossy()).into_owned()));
    let others = [
        (has_imports, "the tool's own transcripts, with their side files and subagents"),
        (!args.all, "other sessions, such as forks; `journal redact --all` reaches those"),
        (true, "any remote, until `journal push --all --replace URL`"),
        (true, "other machines, until `journal pull --all --replace URL` there"),
        (
            !context.store.is_directory(),
            "the database's log, its replicas, and dead rows until a vacuum",
        ),
        (true, "backups, exports, and whatever the model's provider keeps"),
    ];
    places.extend(others.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| it.to_owned()));
    let (first, between) = if context.json { (" ", "; ") } else { ("\n  ", "\n  ") };
    let mut steps = vec![format!("The secret may still be in:{first}{}", places.join(between))];
    if has_imports && !args.patterns.is_empty() {
        steps.push(
            "The pattern is not stored, so `archive` can't mask it in new lines. If a transcript \
             repeats the secret, redact it again."
                .to_owned(),
        );
    }
    steps.push("Rotate the secret: only that makes those copies harmless.".to_owned());
    steps
}

fn warn_of_what_is_left(done: &Report) {
    for Cleaned { session, names_kept, blobs_unread, .. } in &done.sessions {
        if !names_kept.is_empty() {
            let names = mask(&names_kept.join(", ")).text.into_owned();
            report::warn(&format!("{session} keeps these names, since it needs them: {names}"));
        }
        for hash in blobs_unread {
            report::warn(&format!(
                "the blob {hash} of {session} is not text, and was not searched; \
                 `journal blob erase` deletes it"
            ));
        }
    }
}
