//! `journal show`.

mod entries;
mod page;
mod thread;

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use journal_adapters::langgraph::timeline::{Timeline, TimelineBuilder};
use journal_checkpoint::LivePath;
use journal_core::{MAIN_BRANCH, Offset};
use journal_fs::{Meta, Reader, View};

use self::entries::Entries;
use self::page::Page;
use crate::context::Context;
use crate::failure::Result;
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
    let (view, meta) = (status.view.intact()?, status.meta);
    if view.first_offset() > Offset::FIRST {
        report::warn(&format!("the records before offset {} were pruned", view.first_offset()));
    }
    if args.branch == MAIN_BRANCH
        && let Some(timeline) =
            context.reading("reading", || timeline(&reader, meta.as_ref(), &view))?
    {
        if timeline.is_encrypted {
            report::warn("this thread has encrypted records, which only its saver can read");
        }
        if timeline.is_incomplete {
            report::warn("this thread lacks some records or values, so messages may be missing");
        }
        if !timeline.turns.is_empty() || timeline.is_encrypted {
            let visit = |visit: Visitor<'_>| visit_thread(&timeline, visit);
            return print(&args, context, &reader, meta, visit).map(drop);
        }
    }

    let path = (status.rewinds > 0).then(|| LivePath::of(&view, &args.branch)).transpose()?;
    let entries = Entries { view: &view, branch: &args.branch, path: path.as_ref() };
    let visit = |visit: Visitor<'_>| {
        entries.visit(|number, entry| visit(number, &|page| page.entry(number, entry)))
    };
    let is_empty = print(&args, context, &reader, meta, visit)?;
    if is_empty && path.is_none() && !view.is_empty() {
        report::no_conversation(&args.branch);
    }
    Ok(())
}

/// What happened in the session, if it is a LangGraph thread.
fn timeline(reader: &Reader, meta: Option<&Meta>, view: &View) -> Result<Option<Timeline>> {
    let Some(mut timeline) = TimelineBuilder::if_thread(reader, meta) else { return Ok(None) };
    for record in view.records(..) {
        timeline.add(&record?);
    }
    Ok(Some(timeline.finish()))
}

/// Is shown each entry's number, as [`Entries::visit`] gives it, and how to print the entry.
type Visitor<'a> =
    &'a mut dyn FnMut(u64, &dyn Fn(&mut Page<'_>) -> Result<()>) -> Result<ControlFlow<()>>;

/// Like [`Entries::visit`], for a thread.
fn visit_thread(timeline: &Timeline, visit: Visitor<'_>) -> Result<u64> {
    let mut turns = 0;
    for turn in &timeline.turns {
        let number = turns + 1;
        turns += u64::from(!turn.undone);
        if visit(number, &|page| page.thread_turn(number, turn))?.is_break() {
            break;
        }
    }
    Ok(turns)
}

/// Prints the wanted ones of the entries that `visit` goes through. Returns whether the conversation is empty.
fn print(
    args: &Args,
    context: &mut Context,
    reader: &Reader,
    meta: Option<Meta>,
    visit: impl Fn(Visitor<'_>) -> Result<u64>,
) -> Result<bool> {
    let wanted = match args.last {
        Some(last) => {
            let turns = context.reading("counting", || visit(&mut |_, _| Ok(Continue(()))))?;
            turns.saturating_sub(last) + 1..=u64::MAX
        }
        None => args.turns.clone().unwrap_or(1..=u64::MAX),
    };

    if context.may_page {
        context.out.page()?;
    }
    let mut page = Page::new(&mut context.out, context.json, args.full);
    page.heading(reader.id().as_str(), meta)?;
    let mut is_empty = true;
    let turns = visit(&mut |number, print_entry| {
        if number > *wanted.end() {
            return Ok(Break(()));
        }
        if wanted.contains(&number) {
            is_empty = false;
            print_entry(&mut page)?;
        }
        Ok(Continue(()))
    })?;

    context.out.finish()?;
    if is_empty && turns > 0 {
        report::warn(&format!("the conversation has only {}", count(turns, "turn")));
    }
    Ok(is_empty && turns == 0)
}
