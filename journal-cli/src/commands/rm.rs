//! `journal rm`.

use std::io::{self, BufRead, Read, Write};

use journal_core::ErrorKind;
use journal_fs::Error;

use crate::Context;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
    session: String,
    /// Don't ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { session, yes }: Args, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&session)?;
    if matches!(reader.dir().try_exists(), Ok(false)) {
        return Err(Error::SessionNotFound { path: reader.dir().to_owned() }.into());
    }
    // A program that asks for JSON is not there to answer questions.
    if !yes
        && (context.json
            || !confirm(&session).map_err(|error| Failure::io("could not ask", &error))?)
    {
        return Err(Failure::new(
            ErrorKind::Invalid,
            "not_confirmed",
            format!("{session} was not deleted; answer yes, or pass --yes"),
        ));
    }
    context.store.remove(&session)?;
    match context.json {
        true => context.out.json(&serde_json::json!({ "removed": session })),
        false => context.out.line(format_args!("deleted {session}")),
    }
}

fn confirm(session: &str) -> io::Result<bool> {
    write!(io::stderr(), "Delete the session {session} and all its records, for good? [y/N] ")?;
    let mut answer = Vec::new();
    io::stdin().lock().take(64).read_until(b'\n', &mut answer)?;
    Ok(matches!(&*answer.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
