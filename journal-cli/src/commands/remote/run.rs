//! Calling `journal-remote`, and printing what it did.

use std::sync::atomic::Ordering;

use journal_checkpoint::audit::Evidence;
use journal_core::SessionId;
use journal_fs::Access;
use journal_remote::{PullOptions, PushOptions, Pushed, Remote};

use super::args::{CredentialArgs, PullArgs, PushArgs};
use super::sink::Terminal;
use super::{all, lines};
use crate::context::Context;
use crate::failure::{Failure, Result};

/// `rm --remote`'s use of a remote.
pub struct Removals(Remote);

impl Removals {
    pub fn connect(url: &str, credentials: &CredentialArgs) -> Result<Self> {
        credentials.connect(url).map(Self)
    }

    pub fn url(&self) -> &str {
        self.0.url()
    }

    pub fn subagents(&self, session: &SessionId) -> Result<Vec<SessionId>> {
        Ok(self.0.subagents(session, &Terminal::new(None))?)
    }

    pub fn copies(&self, session: &SessionId) -> Result<Vec<SessionId>> {
        Ok(self.0.copies(session, &Terminal::new(None))?)
    }

    pub fn remove(&self, session: &SessionId) -> Result<()> {
        Ok(self.0.remove(session, &Terminal::new(Some("deleting")))?)
    }
}

/// What `verify --against` compares the store with.
pub fn evidence(url: &str, credentials: &CredentialArgs) -> Result<Evidence> {
    Ok(credentials.connect(url)?.evidence(&Terminal::new(Some("reading manifests")))?)
}

/// The session and the URL. With `--all` there is no session, so the URL comes first.
fn operands(
    all: bool,
    first: Option<String>,
    second: Option<String>,
) -> Result<(Option<String>, String)> {
    match (all, first, second) {
        (true, Some(url), None) => Ok((None, url)),
        (false, session, Some(url)) => Ok((session, url)),
        _ => Err(Failure::usage("--all takes the remote's URL, and no session")),
    }
}

pub fn push(args: PushArgs, context: &mut Context) -> Result<()> {
    let (session, url) = operands(args.all, args.session, args.url)?;
    let remote = args.credentials.connect(&url)?;
    let options = PushOptions::default().replace(args.replace);
    let Some(session) = session else { return all::push(&remote, options, args.follow, context) };
    let session = context.find(&session)?.id().to_string();
    if args.follow {
        return follow(&remote, &session, options, context);
    }
    let pushed =
        remote.push_with(&context.store, &session, options, &Terminal::new(Some("pushing")))?;
    print_push(&pushed, &session, context)
}

fn follow(
    remote: &Remote,
    session: &str,
    options: PushOptions,
    context: &mut Context,
) -> Result<()> {
    let signalled = crate::signals::ask_to_stop()?;
    let (store, terminal) = (context.store.clone(), Terminal::new(Some("pushing")));
    let mut printed = Ok(());
    let on_push = |pushed| {
        terminal.clear();
        printed = print_push(&pushed, session, context).and_then(|()| context.out.flush());
        terminal.stop.set(printed.is_err());
    };
    let is_done = || signalled.load(Ordering::Relaxed);
    let followed = remote.follow_with(&store, session, options, on_push, is_done, &terminal);
    printed?;
    Ok(followed?)
}

/// Prints a push of `session`, or of one of its subagents.
fn print_push(pushed: &Pushed, session: &str, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(pushed);
    }
    let subagent = match pushed.session.as_str() == session {
        true => String::new(),
        false => format!("subagent {}: ", pushed.session),
    };
    context.out.line(subagent + &lines::pushed(pushed))
}

pub fn pull(args: PullArgs, context: &mut Context) -> Result<()> {
    let (session, url) = operands(args.all, args.session, args.url)?;
    let remote = args.credentials.connect(&url)?;
    let access = match (args.private, args.shared) {
        (true, _) => Access::Private,
        (_, true) => Access::Shared,
        _ => Access::Owner,
    };
    let mut options =
        PullOptions::default().open_with(args.lock.options().access(access)).replace(args.replace);
    if let Some(head) = args.head {
        options = options.head(head);
    }
    let Some(session) = session else { return all::pull(&remote, options, context) };
    let pulled = remote.pull(&context.store, &session, options, &Terminal::new(Some("pulling")))?;
    if context.json {
        return context.out.json(&pulled);
    }
    let whole_id = match pulled.session.as_str() == session {
        true => String::new(),
        false => format!("{}: ", pulled.session),
    };
    context.out.line(whole_id + &lines::pulled(&pulled))
}
