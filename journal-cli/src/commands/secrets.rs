//! `journal secrets`.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use journal_fs::Selection;
use journal_redact::Secret;

use crate::context::Context;
use crate::failure::Result;
use crate::output::{count, visible};
use crate::report;
use crate::text::SESSION;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sessions, by id, unique prefix or framework's id, with their subagents [default: all]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
}

/// For the commands that store what they are given.
#[derive(Debug, clap::Args)]
pub struct MaskArgs {
    /// Mask API keys and passwords, by the rules of `secrets`, before anything is stored
    #[arg(long)]
    pub redact_secrets: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let named = context.exact_ids(&args.sessions)?;
    let sessions =
        context.store.select(&named.iter().fold(Selection::default(), Selection::session))?;
    let (mut places, mut holders) = (0, BTreeSet::new());
    let (mut printed, mut unreadable) = (Ok(()), Vec::new());
    journal_redact::scan(&sessions, |found| {
        match found {
            Ok(secret) => {
                printed = print(&secret, context);
                places += 1;
                holders.insert(secret.session);
            }
            Err(error) => unreadable.push(error.into()),
        }
        if printed.is_ok() { Continue(()) } else { Break(()) }
    })?;
    printed?;
    context.out.flush()?;
    if !context.json && places > 0 {
        let which = if named.is_empty() { "--all" } else { "SESSION" };
        let (places, holders) = (count(places, "place"), count(holders.len() as u64, "session"));
        report::note(&format!(
            "{places} in {holders}; `journal redact {which} --secrets` takes the secrets out"
        ));
    } else if !context.json && unreadable.is_empty() {
        // Silence would look the same for the wrong store.
        let (sessions, store) = (count(sessions.len() as u64, "session"), context.store.base());
        report::note(&format!("no secrets in {sessions} in {}", store.display()));
    }
    report::fail_with_last(unreadable)
}

fn print(secret: &Secret, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(secret);
    }
    let Secret { session, offset, rule, preview, .. } = secret;
    let session = context.out.paint(SESSION, session);
    context.out.line(format_args!("{session}:{offset}:{rule}: {}", visible(preview)))
}
