//! `journal show`.
//!
//! A `source` reads a session. `events` and `thread` make `parts` of its turns, which `page` sets for a terminal
//! and `share` as Markdown or HTML.

mod entries;
mod events;
mod focus;
mod page;
mod parts;
mod pictures;
mod share;
mod source;
mod thread;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use journal_core::{MAIN_BRANCH, Offset};

use self::focus::Focus;
use self::page::Page;
use self::source::{Conversation, Session, Stored};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id
    session: String,
    /// Only these turns: 7, 3..5 (or 3-5), 10.. or ..4
    #[arg(long, alias = "turn", value_name = "RANGE", value_parser = parse_range)]
    turns: Option<RangeInclusive<u64>>,
    /// Only the last N turns
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "turns")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    last: Option<u64>,
    /// Open at this record, and show all of it; `find` and `search` give the offset of each hit
    #[arg(long, value_name = "OFFSET", conflicts_with_all = ["turns", "last", "branch", "format"])]
    at: Option<u64>,
    /// Shorten nothing
    #[arg(long)]
    full: bool,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
    /// Print a copy to hand to someone, with subagents in place and secrets masked
    #[arg(long, value_enum)]
    format: Option<share::Format>,
    /// Leave the secrets in that copy
    #[arg(long, requires = "format")]
    no_mask: bool,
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
    if context.json && args.format.is_some() {
        return Err(Failure::usage("give either --json or --format"));
    }
    let reader = context.find(&args.session)?;
    let session = context.reading("checking", || Session::read(reader))?;
    // A hit in the title has the offset 0.
    let at = args.at.filter(|at| *at > 0).map(Offset::new);
    let record = at.map(|at| focus::record_at(&session, at)).transpose()?;
    let branch = record.as_ref().map_or(args.branch.as_str().into(), |record| record.branch());
    let conversation = context.reading("reading", || session.conversation(&branch))?;
    conversation.gaps.iter().for_each(|gap| report::warn(gap));
    if context.json {
        session.rewrite_notices().for_each(|notice| report::warn(&notice));
    }

    if let Some(record) = &record {
        let focus =
            context.reading("reading", || Focus::find(&conversation, record, &session.reader))?;
        if context.json {
            return print_json_at(&conversation, focus.index, context);
        }
        return start_page(&session, args.full, at, context)?.part(&focus.part);
    }
    let turns = match (args.last, args.at) {
        (Some(last), _) => context.reading("counting", || conversation.last_turns(last))?,
        (_, Some(_)) => 1..=1,
        _ => args.turns.clone().unwrap_or(1..=u64::MAX),
    };
    let (shown, live_turns) = match args.format {
        Some(format) => {
            let settings =
                share::Settings { format, masks_secrets: !args.no_mask, full: args.full };
            share::print(&session, &conversation, &turns, settings, context)?;
            for_each_in(&conversation, &(*turns.start()..=*turns.start()), |_, _| Ok(()))?
        }
        None if context.json => {
            for_each_in(&conversation, &turns, |_, stored| stored.print_json(&mut context.out))?
        }
        None => {
            let mut page = start_page(&session, args.full, None, context)?;
            for_each_in(&conversation, &turns, |number, stored| page.part(&stored.to_part(number)))?
        }
    };
    context.out.finish()?;
    if shown == 0 && live_turns > 0 {
        report::warn(&format!("the conversation has only {}", count(live_turns, "turn")));
    } else if shown == 0 && conversation.lacks_events() {
        report::no_conversation(&branch);
    }
    Ok(())
}

fn start_page<'a>(
    session: &Session,
    full: bool,
    focus: Option<Offset>,
    context: &'a mut Context,
) -> Result<Page<'a>> {
    if context.may_page {
        context.out.page()?;
    }
    let mut page = Page::new(&mut context.out, full, focus);
    page.heading(session)?;
    Ok(page)
}

/// Calls `print` for each part that goes with one of `turns`. Returns how many parts those were, and how many
/// live turns were reached.
fn for_each_in(
    conversation: &Conversation<'_>,
    turns: &RangeInclusive<u64>,
    mut print: impl FnMut(u64, Stored<'_>) -> Result<()>,
) -> Result<(u64, u64)> {
    let mut shown = 0;
    let live_turns = conversation.visit(|number, stored| {
        if turns.contains(&number) {
            shown += 1;
            print(number, stored)?;
        }
        Ok(if number > *turns.end() { Break(()) } else { Continue(()) })
    })?;
    Ok((shown, live_turns))
}

/// Prints the part that so many others come before.
fn print_json_at(
    conversation: &Conversation<'_>,
    index: Option<usize>,
    context: &mut Context,
) -> Result<()> {
    let Some(mut before) = index else {
        report::warn("that record lies in no turn; `journal read` prints it");
        return Ok(());
    };
    let printed = conversation.visit(|_, stored| {
        if before == 0 {
            return stored.print_json(&mut context.out).map(Break);
        }
        before -= 1;
        Ok(Continue(()))
    });
    printed.map(drop)
}
