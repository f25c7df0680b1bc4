//! `journal rm`.

use std::collections::HashSet;
use std::io::{self, BufRead, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use journal_adapters::{Error as LookupError, Expiry, expire};
use journal_core::{ErrorKind, SessionId};
use journal_fs::{Error, Reader, Removal};
use serde_json::json;

use super::remote::{CredentialArgs, Removals};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{count, visible};
use crate::{dates, report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sessions' whole ids
    #[arg(value_name = "SESSION", required_unless_present = "idle")]
    sessions: Vec<String>,
    /// Don't ask first. Subagents are then kept, unless --subagents is given
    #[arg(short, long)]
    yes: bool,
    /// Delete their subagents too
    #[arg(short = 'r', long, alias = "recursive")]
    subagents: bool,
    /// Keep their subagents
    #[arg(long, conflicts_with = "subagents")]
    keep_subagents: bool,
    /// Delete the sessions that have had no activity for this long, such as 30d, with their subagents
    #[arg(
        long,
        value_name = "DURATION",
        value_parser = dates::duration,
        conflicts_with_all = ["sessions", "keep_subagents"]
    )]
    idle: Option<Duration>,
    /// With --idle: only the sessions whose ids start with this. Imported transcripts go only with a prefix
    #[arg(long, requires = "idle", conflicts_with = "sessions")]
    prefix: Option<String>,
    /// With --idle: list the sessions, and delete nothing
    #[arg(long, requires = "idle", conflicts_with = "sessions")]
    dry_run: bool,
    /// Delete them from this remote, and not from here. `push --all` then leaves them out
    #[arg(long, value_name = "URL", conflicts_with = "idle")]
    remote: Option<String>,
    #[command(flatten)]
    credentials: CredentialArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    match args.idle {
        Some(idle) => {
            let (prefix, dry_run) = (args.prefix.unwrap_or_default(), args.dry_run);
            remove_idle(Expiry { idle, prefix, dry_run, only: None }, args.yes, context)
        }
        None => match &args.remote {
            Some(url) => remove_from(&Removals::connect(url, &args.credentials)?, &args, context),
            None => remove_named(&args, context),
        },
    }
}

fn remove_from(remote: &Removals, args: &Args, context: &mut Context) -> Result<()> {
    let (mut named, mut subagents) = (Vec::new(), Vec::new());
    for id in &args.sessions {
        let id = SessionId::new(id).map_err(Error::from)?;
        named.extend(Some(id).filter(|id| !named.contains(id)));
    }
    for id in named.iter().filter(|_| !args.keep_subagents) {
        let mut found = remote.subagents(id)?;
        found.retain(|id| !named.contains(id) && !subagents.contains(id));
        subagents.extend(found);
    }
    let url = remote.url();
    let question = |subagents: &[SessionId]| {
        Ok(format!("Delete {} from {url}, for good?", describe_both(&named, subagents)))
    };
    let with_subagents = agree(args, &named, &subagents, question, context)?;
    // A parent goes last, so that a second run still finds the subagents that a killed one left.
    let doomed = subagents.iter().rev().filter(|_| with_subagents).chain(&named);
    let mut failures = Vec::new();
    for session in doomed {
        let printed = match (remote.remove(session), context.json) {
            (Err(failure), _) => {
                failures.push(failure);
                Ok(())
            }
            (Ok(()), true) => context.out.json(&json!({ "removed": session, "remote": url })),
            (Ok(()), false) => context.out.line(format_args!(
                "deleted {session} from {url}; `push --all` leaves it out until you push it by its id"
            )),
        };
        unless_unread(printed)?;
    }
    if !with_subagents {
        warn_of_kept(args, &subagents);
    }
    for session in &named {
        for copy in remote.copies(session)? {
            report::warn(&format!(
                "kept {copy}, which is another machine's copy of the transcript {session}"
            ));
        }
    }
    let flushed = context.out.flush();
    report::fail_with_last(failures).and(flushed)
}

/// Unless told not to, asks the `question` about the named sessions and any subagents that it is given. Returns
/// whether the subagents are to go too.
fn agree(
    args: &Args,
    named: &[SessionId],
    subagents: &[SessionId],
    question: impl FnOnce(&[SessionId]) -> Result<String>,
    context: &Context,
) -> Result<bool> {
    if args.yes {
        return Ok(args.subagents);
    }
    require_consent(&question(if args.subagents { subagents } else { &[] })?, named, context)?;
    if args.subagents || subagents.is_empty() {
        return Ok(args.subagents);
    }
    confirm(&format!("Also delete {}?", describe(subagents, "subagent")))
}

fn warn_of_kept(args: &Args, subagents: &[SessionId]) {
    if args.yes && !args.keep_subagents && !subagents.is_empty() {
        let kept = describe(subagents, "subagent");
        report::warn(&format!("kept {kept}; --subagents deletes those with their parent"));
    }
}

fn remove_idle(mut expiry: Expiry, yes: bool, context: &mut Context) -> Result<()> {
    let store = context.store.clone();
    if !yes && !expiry.dry_run {
        let mut idle = Vec::new();
        let failures =
            expire(&store, &Expiry { dry_run: true, ..expiry.clone() }, |session, _| {
                idle.push(session.clone());
                ControlFlow::Continue(())
            })?;
        if idle.is_empty() {
            return finish_idle(0, failures, context);
        }
        let question = format!(
            "Delete {}, with all their records, for good?",
            describe(&idle, "idle session")
        );
        require_consent(&question, &idle, context)?;
        expiry.only = Some(idle.into_iter().collect());
    }
    let (mut removed, mut printed) = (0, Ok(()));
    let failures = expire(&store, &expiry, |session, removal| {
        removed += 1;
        let stays_out = !expiry.prefix.is_empty()
            && !expiry.dry_run
            && store.is_removed(session).unwrap_or(false);
        printed = print(session, removal, stays_out, expiry.dry_run, context);
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    printed.and_then(|()| finish_idle(removed, failures, context))
}

fn finish_idle(removed: usize, failures: Vec<Error>, context: &mut Context) -> Result<()> {
    if removed == 0 && failures.is_empty() && !context.json {
        context.out.line("no session has expired")?;
    }
    let flushed = context.out.flush();
    report::fail_with_last(failures.into_iter().map(Failure::from).collect()).and(flushed)
}

fn remove_named(args: &Args, context: &mut Context) -> Result<()> {
    let readers = existing(&args.sessions, context)?;
    let named: Vec<SessionId> = readers.iter().map(|reader| reader.id().clone()).collect();
    let all_subagents = context.store.subagents()?;
    let subagents = if args.keep_subagents { Vec::new() } else { all_subagents.only_of(&named) };

    let with_subagents = agree(args, &named, &subagents, |it| question(&readers, it), context)?;

    let mut failures = Vec::new();
    let removed = remove_each(&named, &mut failures, context)?;
    // Those of a session that could not be deleted stay with it.
    let mut orphans = all_subagents.only_of(&removed);
    orphans.retain(|orphan| !named.contains(orphan));
    if with_subagents {
        remove_each(&orphans, &mut failures, context)?;
    } else {
        warn_of_kept(args, &orphans);
    }
    let flushed = context.out.flush();
    report::fail_with_last(failures).and(flushed)
}

/// Each named session, once. A mistyped id fails before anything is deleted.
fn existing(ids: &[String], context: &Context) -> Result<Vec<Reader>> {
    let (mut readers, mut seen) = (Vec::new(), HashSet::new());
    for id in ids.iter().filter(|id| seen.insert(*id)) {
        let reader =
            context.store.reader(id).map_err(|error| with_whole_id(error.into(), id, context))?;
        if !reader.is_removable()? {
            // An earlier `rm` may have been killed when it had taken only the name away.
            context.store.sweep_session(id)?;
            let failure = Failure::from(Error::SessionNotFound { path: reader.dir().to_owned() });
            return Err(with_whole_id(failure, id, context));
        }
        readers.push(reader);
    }
    Ok(readers)
}

/// Adds to `failure` the whole id of each session that `name` may be short for.
fn with_whole_id(failure: Failure, name: &str, context: &Context) -> Failure {
    let ids = match journal_adapters::find(&context.store, name) {
        Ok(session) => vec![session.id().clone()],
        Err(
            LookupError::AmbiguousId { candidates, .. }
            | LookupError::Journal(Error::AmbiguousPrefix { candidates, .. }),
        ) => candidates,
        Err(_) => return failure,
    };
    let message = match &ids[..] {
        [id] => {
            format!("`rm` takes whole ids, and {name} is short for {id}; run `journal rm {id}`")
        }
        ids => format!("`rm` takes whole ids, and {name} could be {}", SessionId::list_some(ids)),
    };
    Failure { message, ..failure }
}

fn question(named: &[Reader], subagents: &[SessionId]) -> Result<String> {
    if let ([only], []) = (named, subagents) {
        let session = only.id();
        return Ok(match only.link_target()? {
            Some(target) => {
                format!("Remove the link {session}? The session stays in {}.", shown(&target))
            }
            None => format!("Delete the session {session} and all its records, for good?"),
        });
    }
    let named: Vec<SessionId> = named.iter().map(|reader| reader.id().clone()).collect();
    Ok(format!("Delete {}, with all their records, for good?", describe_both(&named, subagents)))
}

fn describe_both(named: &[SessionId], subagents: &[SessionId]) -> String {
    match subagents {
        [] => describe(named, "session"),
        _ => format!("{} and {}", describe(named, "session"), describe(subagents, "subagent")),
    }
}

/// Asks `question`, and fails unless the answer is yes.
fn require_consent(question: &str, sessions: &[SessionId], context: &Context) -> Result<()> {
    // A program that asks for JSON is not there to answer questions.
    if !context.json && confirm(question)? {
        return Ok(());
    }
    let verb = if sessions.len() == 1 { "was" } else { "were" };
    let sessions = SessionId::list_some(sessions);
    let message = format!("{sessions} {verb} not deleted; answer yes, or pass --yes");
    Err(Failure::new(ErrorKind::Invalid, "not_confirmed", message))
}

/// Such as `2 sessions (a, b)`.
fn describe(ids: &[SessionId], noun: &str) -> String {
    format!("{} ({})", count(ids.len() as u64, noun), SessionId::list_some(ids))
}

/// Removes as many of `sessions` as it can, and returns those.
fn remove_each(
    sessions: &[SessionId],
    failures: &mut Vec<Failure>,
    context: &mut Context,
) -> Result<Vec<SessionId>> {
    let mut removed = Vec::new();
    for session in sessions {
        match journal_import::remove(&context.store, session) {
            Ok((removal, stays_out)) => {
                removed.push(session.clone());
                print(session, removal, stays_out, false, context)?;
            }
            Err(error) => failures.push(error.into()),
        }
    }
    Ok(removed)
}

/// With `stays_out`, the session's name has been noted as removed.
fn print(
    session: &SessionId,
    removal: Removal,
    stays_out: bool,
    dry_run: bool,
    context: &mut Context,
) -> Result<()> {
    let note = match (stays_out, context.store.is_directory()) {
        (false, _) => String::new(),
        (true, true) => format!(
            "; `archive` and `pull --all` leave it out until `journal archive --again {session}`"
        ),
        (true, false) => "; `pull --all` leaves it out until you pull it by its id".to_owned(),
    };
    let out = &mut context.out;
    let (deleted, removed) =
        if dry_run { ("would delete", "would remove") } else { ("deleted", "removed") };
    let printed = match (removal, context.json) {
        (removal, true) => {
            let mut row = json!({ "removed": session });
            if let Removal::Unlinked(target) = removal {
                row["kept"] = target.to_string_lossy().into();
            }
            if stays_out {
                row["stays_out"] = true.into();
            }
            if dry_run {
                row["dry_run"] = true.into();
            }
            out.json(&row)
        }
        (Removal::Deleted, false) => out.line(format_args!("{deleted} {session}{note}")),
        (Removal::Unlinked(target), false) => out.line(format_args!(
            "{removed} the link {session}; its data is still in {}{note}",
            shown(&target)
        )),
    };
    unless_unread(printed)
}

/// That nobody reads the output is no reason to leave the job half done.
fn unless_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|failure| if failure.closed_pipe { Ok(()) } else { Err(failure) })
}

fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy()).into_owned()
}

pub fn confirm(question: &str) -> Result<bool> {
    let mut answer = Vec::new();
    write!(io::stderr(), "{question} [y/N] ")
        .and_then(|()| io::stdin().lock().take(64).read_until(b'\n', &mut answer))
        .map_err(|error| Failure::io("could not ask", &error))?;
    Ok(matches!(&*answer.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
