//! `journal pack` and `journal unpack`.

use std::time::Duration;

use journal_core::{ErrorKind, now_micros};
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Error, Packing, Reader};
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::{report, text};

#[derive(Debug, clap::Args)]
pub struct PackArgs {
    /// The sessions [default: all that are chained, and are not being written]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Only those whose last event is at least this old, such as 12h or 7d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub struct UnpackArgs {
    /// The sessions
    #[arg(value_name = "SESSION", required = true)]
    sessions: Vec<String>,
}

pub fn pack(args: PackArgs, context: &mut Context) -> Result<()> {
    let (store, are_named) = (context.store.clone(), !args.sessions.is_empty());
    let idle = args.idle.map(|idle| i64::try_from(idle.as_micros()).unwrap_or(i64::MAX));
    let is_idle = |reader: &Reader| {
        idle.is_none_or(|idle| {
            reader.last_activity().is_some_and(|last| now_micros().saturating_sub(last) >= idle)
        })
    };
    change(("packing", "packed"), &args.sessions, context, |reader| {
        if !reader.has_plain_records()? || !is_idle(reader) {
            return Ok(None);
        }
        match store.pack(reader.id()) {
            Err(why @ (Error::Unchained(_) | Error::Locked { .. })) if !are_named => {
                report::warn(&format!("not packed: {why}"));
                Ok(None)
            }
            Err(Error::SessionNotFound { .. }) if !are_named => Ok(None),
            packing => packing.map(Some),
        }
    })
}

pub fn unpack(args: UnpackArgs, context: &mut Context) -> Result<()> {
    let store = context.store.clone();
    change(("unpacking", "unpacked"), &args.sessions, context, |reader| {
        store.unpack(reader.id()).map(Some)
    })
}

/// Runs `work` on each session, and prints the totals. One that fails stops no other.
fn change(
    (doing, done): (&str, &str),
    sessions: &[String],
    context: &mut Context,
    work: impl Fn(&Reader) -> journal_fs::Result<Option<Packing>> + Sync,
) -> Result<()> {
    let mut readers = super::sessions::readers(sessions, &context.store)?;
    readers.sort_by(|one, other| one.id().cmp(other.id()));
    readers.dedup_by(|one, other| one.id() == other.id());
    let results = context.reading(doing, || map_on_all_cores(&readers, 1, &work));
    let (mut changed, mut before, mut after, mut failures) = (0, 0, 0, Vec::new());
    for (reader, result) in readers.iter().zip(results) {
        match result {
            Ok(Some(packing)) => {
                changed += u64::from(packing.segments > 0);
                (before, after) = (before + packing.bytes_before, after + packing.bytes_after);
            }
            Ok(None) => {
                let bytes = reader.size().unwrap_or(0);
                (before, after) = (before + bytes, after + bytes);
            }
            Err(error) => failures.push(Failure::from(error)),
        }
    }
    if failures.len() < readers.len() || readers.is_empty() {
        if context.json {
            context.out.json(
                &json!({"sessions": changed, "bytes_before": before, "bytes_after": after}),
            )?;
        } else {
            let (sessions, before, after) =
                (count(changed, "session"), text::size(before), text::size(after));
            context.out.line(format_args!("{done} {sessions}: {before} before, {after} now"))?;
        }
    }
    // Damage matters most, so it comes last and gives the exit code.
    failures.sort_by_key(|failure| failure.kind == ErrorKind::Corrupt);
    let last = failures.pop();
    for failure in &failures {
        report::failure(failure);
    }
    last.map_or(Ok(()), Err)
}
