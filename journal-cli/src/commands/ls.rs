//! `journal ls`.

use std::borrow::Cow;

use journal_adapters::FrameworkId;
use journal_core::{JsonBuf, SessionId};
use journal_fs::{Listed, Meta, State};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::filters::FilterArgs;
use super::remote;
use crate::context::Context;
use crate::failure::Result;
use crate::output::Output;
use crate::report;
use crate::table::{
    self,
    Align::{Left, Right},
    GAP,
};
use crate::text::{self, BAD, DIM, GOOD, NOTICE, SESSION};

const DIRECTORY_COLUMNS: usize = 28;
const MIN_TITLE_COLUMNS: usize = 24;
/// Subagents further down than this are indented no more.
const MAX_INDENT: usize = 8;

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

#[derive(Serialize)]
struct Row<'a> {
    session: &'a SessionId,
    title: Option<Cow<'a, str>>,
    first_prompt: Option<&'a str>,
    cwd: Option<Cow<'a, str>>,
    git_branch: Option<Cow<'a, str>>,
    records: Option<u64>,
    bytes: Option<u64>,
    last_activity: Option<i64>,
    writing: bool,
    pid: Option<u32>,
    state: &'static str,
    error: Option<&'static str>,
    message: Option<String>,
    parent: Option<&'a SessionId>,
    framework: Option<&'static str>,
    framework_id: Option<JsonBuf>,
    #[serde(skip)]
    depth: usize,
}

impl<'a> From<&'a Listed> for Row<'a> {
    fn from(Listed { overview, parent, depth, .. }: &'a Listed) -> Self {
        let meta = overview.meta.as_ref();
        let known = FrameworkId::of(&overview.id, meta);
        Self {
            session: &overview.id,
            title: meta.and_then(Meta::title),
            first_prompt: overview.first_prompt.as_deref(),
            cwd: meta.and_then(Meta::cwd),
            git_branch: meta.and_then(Meta::git_branch),
            records: overview.records,
            bytes: overview.bytes,
            last_activity: overview.last_activity,
            writing: overview.writer_pid.is_some(),
            pid: overview.writer_pid,
            state: overview.state.map_or("unreadable", State::as_str),
            error: overview.error.as_ref().map(journal_fs::Error::code),
            message: overview.error.as_ref().map(ToString::to_string),
            parent: parent.as_ref(),
            framework: known.as_ref().map(|known| known.framework.name()),
            framework_id: known.map(|known| known.id),
            depth: *depth,
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    if let Some(url) = &args.url {
        return remote::list(url, &args.access, context);
    }
    let (selection, period) = (args.filter.selection(&[]), args.filter.period()?);
    let list = context
        .reading("listing", || context.store.list_tree(&selection, period, args.max_count))?;
    let rows: Vec<Row<'_>> = list.iter().map(Row::from).collect();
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
    print_table(&rows, &mut context.out)
}

fn print_table(rows: &[Row<'_>], out: &mut Output) -> Result<()> {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".to_owned());
    let header = ["SESSION", "LAST ACTIVITY", "RECORDS", "SIZE", "DIRECTORY"].map(str::to_owned);
    let mut cells = vec![header];
    cells.extend(rows.iter().map(|row| {
        [
            name(row),
            or_dash(row.last_activity.and_then(text::local_time)),
            or_dash(row.records.map(|records| records.to_string())),
            or_dash(row.bytes.map(text::size)),
            or_dash(row.cwd.as_deref().map(directory)),
        ]
    }));
    table::align(&mut cells, [Left, Left, Right, Right, Left]);
    let header = cells[0].join(GAP) + GAP;
    let room = out.columns().saturating_sub(header.width()).max(MIN_TITLE_COLUMNS);

    out.line(out.paint(DIM, header + "TITLE"))?;
    for ([session, activity, records, size, directory], row) in cells[1..].iter().zip(rows) {
        let (session, directory) = (out.paint(SESSION, session), out.paint(DIM, directory));
        let line = [&*session, activity, records, size, &directory, &title(row, room, out)];
        out.line(line.join(GAP).trim_end())?;
    }
    Ok(())
}

/// The session's id, indented if it is a subagent. It is never shortened, so that it can be copied.
fn name(row: &Row<'_>) -> String {
    match row.depth.min(MAX_INDENT) {
        0 => row.session.to_string(),
        depth => format!("{}└ {}", "  ".repeat(depth - 1), row.session),
    }
}

/// The title or first prompt, after a mark if the session is not simply at rest.
fn title(row: &Row<'_>, room: usize, out: &Output) -> String {
    let title = row.title.as_deref().or(row.first_prompt).unwrap_or_default();
    let (style, mark) = match (row.state, row.writing) {
        ("ok" | "torn", true) => (GOOD, "writing"),
        ("ok", false) => return text::one_line(title, room),
        ("torn", false) => (NOTICE, "torn"),
        (state, _) => (BAD, state),
    };
    format!(
        "{} {}",
        out.paint(style, format_args!("[{mark}]")),
        text::one_line(title, room - mark.len() - 3)
    )
}

/// A path as short as it can be said, and cut at its start, since its end tells more.
fn directory(path: &str) -> String {
    let reversed: String = text::directory(path).chars().rev().collect();
    text::clip(&reversed, DIRECTORY_COLUMNS).chars().rev().collect()
}
