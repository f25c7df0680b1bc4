//! `journal rm`.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use journal_core::ErrorKind;
use journal_fs::{Error, Removal};
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::visible;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
    session: String,
    /// Don't ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { session, yes }: Args, context: &mut Context) -> Result<()> {
    if !yes {
        let reader = context.store.reader(&session)?;
        if !reader.is_removable()? {
            return Err(Error::SessionNotFound { path: reader.dir().to_owned() }.into());
        }
        let question = match reader.link_target()? {
            Some(target) => {
                format!("Remove the link {session}? The session stays in {}.", shown(&target))
            }
            None => format!("Delete the session {session} and all its records, for good?"),
        };
        // A program that asks for JSON is not there to answer questions.
        if context.json
            || !confirm(&question).map_err(|error| Failure::io("could not ask", &error))?
        {
            let message = format!("{session} was not deleted; answer yes, or pass --yes");
            return Err(Failure::new(ErrorKind::Invalid, "not_confirmed", message));
        }
    }
    let out = &mut context.out;
    match (context.store.remove(&session)?, context.json) {
        (Removal::Deleted, true) => out.json(&json!({ "removed": session })),
        (Removal::Deleted, false) => out.line(format_args!("deleted {session}")),
        (Removal::Unlinked(target), true) => {
            out.json(&json!({ "removed": session, "kept": target.to_string_lossy() }))
        }
        (Removal::Unlinked(target), false) => out.line(format_args!(
            "removed the link {session}; its data is still in {}",
            shown(&target)
        )),
    }
}

fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy()).into_owned()
}

fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = Vec::new();
    io::stdin().lock().take(64).read_until(b'\n', &mut answer)?;
    Ok(matches!(&*answer.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
