//! `journal ls`.

mod row;
mod table;

use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};

use self::row::Row;
use super::filters::FilterArgs;
use super::remote;
use crate::context::Context;
use crate::failure::Result;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// List this remote instead: s3://bucket/prefix, file:///path or postgresql://…
    #[arg(conflicts_with_all = ["max_count", "since", "until", "cwd"])]
    url: Option<String>,
    /// Only the newest N sessions, with their subagents
    #[arg(short = 'n', long, alias = "limit", value_name = "N")]
    max_count: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    access: remote::AccessArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    if let Some(url) = &args.url {
        return remote::list(url, &args.access, context);
    }
    let (selection, period) = (args.filter.selection(&[]), args.filter.period()?);
    let list = context
        .reading("listing", || context.store.list_tree(&selection, period, args.max_count))?;
    let store = &context.store;
    let tools = map_on_all_cores(&list, SESSIONS_PER_THREAD, |listed| {
        let overview = &listed.overview;
        journal_adapters::tool_of(&store.reader(&overview.id).ok()?, overview.meta.as_ref())
    });
    let rows = Vec::from_iter(list.iter().zip(tools).map(|(listed, tool)| Row::new(listed, tool)));
    if context.json {
        return rows.iter().try_for_each(|row| context.out.json(row));
    }
    if rows.is_empty() {
        let base = context.store.base().display();
        if !args.filter.is_empty() {
            report::warn(&format!("no session in {base} has that date or directory"));
        } else if args.max_count != Some(0) {
            report::warn(&format!(
                "there are no sessions in {base}; `journal archive` or `journal append` makes some"
            ));
        }
        return Ok(());
    }
    // A script may cut the ids out of the table, and a command that writes takes only a whole id.
    let ids = context.out.has_width().then(|| store.sessions()).transpose()?;
    table::print(&rows, ids.as_deref(), &mut context.out)
}
