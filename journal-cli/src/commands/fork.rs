//! `journal fork`.

use journal_checkpoint::{ForkOptions, fork};
use journal_core::Offset;
use journal_redact::{Error, Redaction};

use crate::context::Context;
use crate::failure::{Advice, Failure, Result};
use crate::output::count;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session to copy: its id, a unique prefix of it, or its framework's id
    session: String,
    /// The new session's id
    new: String,
    /// Copy the history only up to this offset
    #[arg(long, value_name = "OFFSET")]
    at: Option<Offset>,
    /// Replace every match of this regular expression in the copy (`redact` changes the session itself)
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    redact: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args { session, new, at, redact } = &args;
    let options = at.map_or_else(ForkOptions::default, |at| ForkOptions::default().at(at));
    let redaction = redact.as_deref().map(Redaction::of_pattern).transpose()?;
    let session = &context.find(session)?.id().to_string();
    let copy = context.reading("copying", || match redaction {
        Some(redaction) => journal_redact::fork(&context.store, session, new, options, redaction),
        None => Ok(fork(&context.store, session, new, options)?.into()),
    })?;
    let forked = &copy.forked;
    if redact.is_some() && copy.redacted == 0 && copy.names_kept.is_empty() {
        report::warn("the pattern matched nothing; `journal search` shows what it finds");
    }
    if !copy.names_kept.is_empty() {
        let names = copy.names_kept.join(", ");
        report::warn(&format!("kept these names, since the graph's code needs them: {names}"));
    }
    if forked.blobs_missing > 0 {
        report::warn(&format!("blobs that were gone or corrupt: {}", forked.blobs_missing));
    }
    if context.json {
        let mut object = serde_json::json!(copy);
        object["session"] = new.as_str().into();
        return context.out.json(&object);
    }
    let rest = match (redact, forked.snapshots_missing) {
        (Some(_), _) if copy.redacted == 0 => "nothing matched".to_owned(),
        (Some(_), _) => {
            format!("{} replaced; {session} still holds the text", count(copy.redacted, "secret"))
        }
        (None, 0) => count(forked.snapshots, "snapshot"),
        (None, missing) => {
            format!("{} ({missing} gone or corrupt)", count(forked.snapshots, "snapshot"))
        }
    };
    let mut copied = count(forked.records, "record");
    if forked.blobs > 0 {
        copied = format!("{copied}, {}", count(forked.blobs, "blob"));
    }
    context.out.line(format_args!("forked {session} into {new}: {copied}, {rest}"))?;
    for hash in &copy.blobs_unread {
        context.out.line(format_args!("  not searched: blobs/{hash} could not be read as text"))?;
    }
    Ok(())
}

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            Self::Fork(error) => error.into(),
            Self::Search(error) => error.into(),
            _ => failure,
        }
    }
}
