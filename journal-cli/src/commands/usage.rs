//! `journal usage`.

use journal_usage::{Counter, Error, GroupBy, SessionId, Tokens, Totals};

use super::filters::FilterArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{Output, count, visible};
use crate::report;
use crate::table::Align::{Left, Right};
use crate::table::{self, GAP};
use crate::text::{self, BOLD, DIM};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sessions, by id, unique prefix or framework's id, with their subagents [default: all]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// What each row stands for; days and months are in the local time zone
    #[arg(long, value_enum, default_value_t = By::Day)]
    by: By,
    #[command(flatten)]
    filter: FilterArgs,
    /// Check every byte for damage, and not only the records that count
    #[arg(long)]
    verify: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum By {
    Day,
    Month,
    Model,
    Session,
    #[value(alias = "project")]
    Directory,
    Tool,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let (group_by, heading) = match args.by {
        By::Day => (GroupBy::Day, "DAY"),
        By::Month => (GroupBy::Month, "MONTH"),
        By::Tool => (GroupBy::Tool, "TOOL"),
        By::Model => (GroupBy::Model, "MODEL"),
        By::Session => (GroupBy::Session, "SESSION"),
        By::Directory => (GroupBy::Directory, "DIRECTORY"),
    };
    let counter = Counter::new(group_by).period(args.filter.period()?).check_all(args.verify);
    let sessions =
        context.store.select(&args.filter.selection(&context.exact_ids(&args.sessions)?))?;
    let totals = context.reading("counting", || counter.count(&sessions));
    if context.json {
        totals.rows.iter().try_for_each(|row| context.out.json(row))?;
    } else if totals.rows.is_empty() {
        let filtered = if args.filter.is_empty() { "" } else { " for that date or directory" };
        report::warn(&format!("no tokens are recorded{filtered}"));
    } else {
        print_table(&totals, heading, args.by, &mut context.out)?;
    }
    context.out.flush()?;
    if !totals.encrypted.is_empty() {
        let threads = count(totals.encrypted.len() as u64, "encrypted thread");
        let names = SessionId::list_some(&totals.encrypted);
        report::warn(&format!("the tokens of {threads} can't be counted: {names}"));
    }

    // Nobody misses a session that was removed meanwhile, unless they named it.
    let is_missed = |error: &Error| {
        !args.sessions.is_empty() || !matches!(error, Error::SessionNotFound { .. })
    };
    let errors = totals.unreadable.into_iter().map(|(_, error)| error);
    report::fail_with_last(errors.filter(is_missed).map(Failure::from).collect())
}

fn print_table(totals: &Totals, heading: &str, by: By, out: &mut Output) -> Result<()> {
    let cells = |key: String, tokens: Tokens| {
        let [input, output, read, write] = tokens.counts().map(text::thousands);
        [key, input, output, read, write, text::thousands(tokens.total())]
    };
    let header = [heading, "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOTAL"];
    let mut rows = vec![header.map(str::to_owned)];
    for row in &totals.rows {
        let key = match &row.key {
            Some(path) if by == By::Directory => text::directory(path),
            Some(key) => visible(key).into_owned(),
            None => "(unknown)".to_owned(),
        };
        rows.push(cells(key, row.tokens));
    }
    rows.push(cells("total".to_owned(), totals.sum()));
    table::align(&mut rows, [Left, Right, Right, Right, Right, Right]);

    for (index, row) in rows.iter().enumerate() {
        let line = row.join(GAP);
        match index {
            0 => out.line(out.paint(DIM, line))?,
            last if last == rows.len() - 1 => out.line(out.paint(BOLD, line))?,
            _ => out.line(line)?,
        }
    }
    Ok(())
}
