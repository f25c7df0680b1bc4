//! `journal fork`.

use journal_checkpoint::{ForkOptions, fork};
use journal_core::{ErrorKind, Offset};

use super::search::compile;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::{Context, report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session to copy
    session: String,
    /// The new session's id
    new: String,
    /// Copy the history only up to this offset
    #[arg(long, value_name = "OFFSET")]
    at: Option<Offset>,
    /// Replace every match of this regular expression, and copy no snapshot
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    redact: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args { session, new, at, redact } = &args;
    let pattern = redact.as_deref().map(|pattern| compile(pattern, false)).transpose()?;
    if pattern.as_ref().is_some_and(|pattern| pattern.is_match("")) {
        return Err(Failure::new(
            ErrorKind::Invalid,
            "invalid_pattern",
            "the pattern matches empty text; make it match the secret itself",
        ));
    }
    let find = |text: &str| {
        pattern.iter().flat_map(|it| it.find_iter(text)).map(|found| found.range()).collect()
    };
    let mut options = at.map_or(ForkOptions::default(), |at| ForkOptions::default().at(at));
    if pattern.is_some() {
        options = options.redact(&find);
    }
    let forked = context.reading("copying", || fork(&context.store, session, new, options))?;
    if pattern.is_some() && forked.redacted == 0 {
        report::warn("the pattern matched nothing; `journal search` shows what it finds");
    }
    if context.json {
        let mut object = serde_json::json!(forked);
        object["session"] = new.as_str().into();
        return context.out.json(&object);
    }
    let rest = match (pattern, forked.snapshots_missing) {
        (Some(_), _) => {
            format!("{} replaced; {session} still holds the text", count(forked.redacted, "secret"))
        }
        (None, 0) => count(forked.snapshots, "snapshot"),
        (None, missing) => {
            format!("{} ({missing} gone or corrupt)", count(forked.snapshots, "snapshot"))
        }
    };
    context.out.line(format_args!(
        "forked {session} into {new}: {}, {rest}",
        count(forked.records, "record")
    ))
}
