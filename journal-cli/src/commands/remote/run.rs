//! Calling `journal-remote`, and printing what it did.

use std::sync::atomic::Ordering;

use journal_core::{Digest, Offset};
use journal_fs::Access;
use journal_remote::{PullOptions, Pulled, Pushed, Remote, SessionInfo, Settings};

use super::args::{AccessArgs, CredentialArgs, PullArgs, PushArgs};
use super::sink::Terminal;
use crate::context::Context;
use crate::failure::Result;
use crate::output::count;
use crate::report;
use crate::text::{self, DIM, SESSION};

impl CredentialArgs {
    fn settings(&self) -> Settings {
        Settings::from_env().instance_credentials(self.instance_credentials)
    }
}

pub fn push(args: PushArgs, context: &mut Context) -> Result<()> {
    let remote = Remote::connect(&args.url, &args.credentials.settings())?;
    let session = context.find(&args.session)?.id().to_string();
    if args.follow {
        return follow(&remote, &session, context);
    }
    let pushed = remote.push(&context.store, &session, &Terminal::new(Some("pushing")))?;
    print_push(&pushed, &session, context)
}

fn follow(remote: &Remote, session: &str, context: &mut Context) -> Result<()> {
    let signalled = crate::signals::ask_to_stop()?;
    let (store, terminal) = (context.store.clone(), Terminal::new(Some("pushing")));
    let mut printed = Ok(());
    let on_push = |pushed| {
        terminal.clear();
        printed = print_push(&pushed, session, context).and_then(|()| context.out.flush());
        terminal.stop.set(printed.is_err());
    };
    let is_done = || signalled.load(Ordering::Relaxed);
    let followed = remote.follow(&store, session, on_push, is_done, &terminal);
    printed?;
    Ok(followed?)
}

/// Prints a push of `session`, or of one of its subagents.
fn print_push(pushed: &Pushed, session: &str, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(pushed);
    }
    let Pushed { pushed: records, snapshots, blobs, last_offset, hash, pending, .. } = *pushed;
    let mut line = summary("pushed", [records, snapshots, blobs], last_offset, hash);
    if pushed.session.as_str() != session {
        line = format!("subagent {}: {line}", pushed.session);
    }
    line += &subagents("pushed", pushed.subagents.len(), pushed.subagent_records);
    if pending > 0 {
        line += &format!("; {} not yet durable", count(pending, "record"));
    }
    context.out.line(line)
}

pub fn pull(args: PullArgs, context: &mut Context) -> Result<()> {
    let remote = Remote::connect(&args.url, &args.credentials.settings())?;
    let access = match (args.private, args.shared) {
        (true, _) => Access::Private,
        (_, true) => Access::Shared,
        _ => Access::Owner,
    };
    let mut options = PullOptions::default().open_with(args.lock.options().access(access));
    if let Some(head) = args.head {
        options = options.head(head);
    }
    let outcome =
        remote.pull(&context.store, &args.session, options, &Terminal::new(Some("pulling")))?;
    if context.json {
        return context.out.json(&outcome);
    }
    let Pulled { pulled, snapshots, blobs, last_offset, hash, remote_offset, .. } = outcome;
    let mut line = summary("pulled", [pulled, snapshots, blobs], last_offset, hash);
    line += &subagents("pulled", outcome.subagents.len(), outcome.subagent_records);
    if remote_offset < last_offset {
        line += &format!("; the remote is behind, at offset {remote_offset}");
    }
    context.out.line(line)
}

/// A transfer's outcome for a person, with the head as `journal verify --head` takes it. `counts`
/// are those of the records, the snapshots and the blobs.
fn summary(verb: &str, counts: [u64; 3], at: Offset, hash: Option<Digest>) -> String {
    let head = hash.map_or(format!("offset {at}"), |hash| format!("{at}:{hash}"));
    let counts = counts.into_iter().zip(["record", "snapshot", "blob"]);
    let things: Vec<_> = counts.filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let moved = match &things[..] {
        [] => "up to date".to_owned(),
        [only] => format!("{verb} {only}"),
        [others @ .., last] => format!("{verb} {} and {last}", others.join(", ")),
    };
    format!("{moved}, at {head}")
}

fn subagents(verb: &str, subagents: usize, records: u64) -> String {
    let named = count(subagents as u64, "subagent");
    match (subagents, records) {
        (0, _) => String::new(),
        (_, 0) => format!("; {named} up to date"),
        _ => format!("; {verb} {} of {named}", count(records, "record")),
    }
}

/// Prints the listing a page at a time, so that memory does not grow with the remote.
pub fn list(url: &str, args: &AccessArgs, context: &mut Context) -> Result<()> {
    let page_size = args.page_size.into();
    let remote = Remote::connect(url, &args.credentials.settings().page_size(page_size))?;
    let terminal = Terminal::new(None);
    let mut sessions = remote.list(&terminal).peekable();
    if sessions.peek().is_none() && !context.json {
        report::warn(&format!("there are no sessions in {}", remote.url()));
    }
    let mut needs_header = !context.json;
    while sessions.peek().is_some() {
        let page: Vec<_> = sessions.by_ref().take(page_size).collect();
        let names = page.iter().flatten().map(|info| info.session.as_str().len());
        let width = names.max().unwrap_or(0).clamp(7, 40);
        for session in page {
            let session = session?;
            if std::mem::take(&mut needs_header) {
                let header = columns(["LAST PUSH", "SIZE", "HEAD"]);
                let header = format!("{}  {header}", text::pad("SESSION", width));
                context.out.line(context.out.paint(DIM, header))?;
            }
            print_session(&session, width, context)?;
        }
        context.out.flush()?;
    }
    Ok(())
}

fn print_session(info: &SessionInfo, width: usize, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(info);
    }
    let (time, offset) = (text::local_time(info.pushed_at).unwrap_or_default(), info.last_offset);
    let head = info.hash.map_or(format!("{offset} (plain)"), |hash| format!("{offset}:{hash}"));
    let session = context.out.paint(SESSION, text::pad(info.session.as_str(), width));
    context.out.line(format!("{session}  {}", columns([&time, &text::size(info.bytes), &head])))
}

fn columns([time, size, head]: [&str; 3]) -> String {
    format!("{time:16}  {size:>10}  {head}")
}
