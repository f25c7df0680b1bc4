//! `journal fork`.

use journal_checkpoint::{ForkOptions, fork};
use journal_core::{ErrorKind, Offset};
use journal_search::Matcher;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session to copy: its id, or a unique prefix of it
    session: String,
    /// The new session's id
    new: String,
    /// Copy the history only up to this offset
    #[arg(long, value_name = "OFFSET")]
    at: Option<Offset>,
    /// Replace every match of this regular expression
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    redact: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args { session, new, at, redact } = &args;
    let matcher = redact.as_deref().map(Matcher::new).transpose()?;
    let find = |text: &str| matcher.as_ref().map(|it| it.find_all(text)).unwrap_or_default();
    if !find("").is_empty() {
        return Err(Failure::new(
            ErrorKind::Invalid,
            "invalid_pattern",
            "the pattern matches empty text; make it match the secret itself",
        ));
    }
    let mut options = ForkOptions::default();
    if let Some(at) = at {
        options = options.at(*at);
    }
    if redact.is_some() {
        options = options.redact(&find);
    }
    let session = &context.find(session)?.id().to_string();
    let forked = context.reading("copying", || fork(&context.store, session, new, options))?;
    if redact.is_some() && forked.redacted == 0 && forked.names_kept.is_empty() {
        report::warn("the pattern matched nothing; `journal search` shows what it finds");
    }
    if !forked.names_kept.is_empty() {
        let names = forked.names_kept.join(", ");
        report::warn(&format!("kept these names, since the graph's code needs them: {names}"));
    }
    if forked.blobs_missing > 0 {
        report::warn(&format!("blobs that were gone or corrupt: {}", forked.blobs_missing));
    }
    if context.json {
        let mut object = serde_json::json!(forked);
        object["session"] = new.as_str().into();
        return context.out.json(&object);
    }
    let rest = match (redact, forked.snapshots_missing) {
        (Some(_), _) if forked.redacted == 0 => "nothing matched".to_owned(),
        (Some(_), _) => {
            format!("{} replaced; {session} still holds the text", count(forked.redacted, "secret"))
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
    for hash in &forked.blobs_unread {
        context.out.line(format_args!("  not searched: blobs/{hash} could not be read as text"))?;
    }
    Ok(())
}
