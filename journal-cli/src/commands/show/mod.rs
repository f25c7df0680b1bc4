//! `journal show`.

mod entries;
mod page;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use journal_checkpoint::LivePath;
use journal_core::{MAIN_BRANCH, Offset};

use self::entries::Entries;
use self::page::Page;
use crate::context::Context;
use crate::failure::Result;
use crate::output::count;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, or a unique prefix of it
    session: String,
    /// Only these turns: 7, 3..5 (or 3-5), 10.. or ..4
    #[arg(long, alias = "turn", value_name = "RANGE", value_parser = parse_range)]
    turns: Option<RangeInclusive<u64>>,
    /// Only the last N turns
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "turns")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    last: Option<u64>,
    /// Fold nothing
    #[arg(long)]
    full: bool,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
}

fn parse_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let ends = text.split_once("..").or_else(|| text.split_once(['-', ':']));
    let (first, last) = ends.unwrap_or((text, text));
    let number = |text: &str, absent| if text.is_empty() { Ok(absent) } else { text.parse() };
    match (number(first, 1), number(last, u64::MAX)) {
        // `-3` could as well mean the last three.
        (Ok(first @ 1..), Ok(last)) if first <= last && !text.starts_with('-') => Ok(first..=last),
        _ => Err("give turns that count from 1, such as 7, 3..5, 10.. or ..4; or use --last N"),
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let status = context.reading("checking", || reader.status())?;
    let view = status.view.intact()?;
    let path = (status.rewinds > 0).then(|| LivePath::of(&view, &args.branch)).transpose()?;
    if view.first_offset() > Offset::FIRST {
        report::warn(&format!("the records before offset {} were pruned", view.first_offset()));
    }
    let entries = Entries { view: &view, branch: &args.branch, path: path.as_ref() };
    let wanted = match args.last {
        Some(last) => {
            let turns = context.reading("counting", || entries.visit(|_, _| Ok(Continue(()))))?;
            turns.saturating_sub(last) + 1..=u64::MAX
        }
        None => args.turns.unwrap_or(1..=u64::MAX),
    };

    if context.may_page {
        context.out.page()?;
    }
    let mut page = Page { out: &mut context.out, json: context.json, full: args.full };
    page.heading(reader.id().as_str(), status.meta)?;
    let mut is_empty = true;
    let turns = entries.visit(|number, entry| {
        if number > *wanted.end() {
            return Ok(Break(()));
        }
        if wanted.contains(&number) {
            is_empty = false;
            page.entry(number, entry)?;
        }
        Ok(Continue(()))
    })?;

    context.out.finish()?;
    if is_empty && turns > 0 {
        report::warn(&format!("the conversation has only {}", count(turns, "turn")));
    } else if is_empty && path.is_none() && !view.is_empty() {
        report::no_conversation(&args.branch);
    }
    Ok(())
}
