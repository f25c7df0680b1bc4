//! `journal ls`.

use std::borrow::Cow;

use anstyle::Style;
use journal_core::SessionId;
use journal_fs::{Meta, Overview, State};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::remote;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{Output, visible};
use crate::report;
use crate::text::{self, BAD, DIM, GOOD, NOTICE, SESSION};

const DIRECTORY_COLUMNS: usize = 28;
const MIN_TITLE_COLUMNS: usize = 24;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// List this remote instead: s3://bucket/prefix or file:///path
    url: Option<String>,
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
}

impl<'a> From<&'a Overview> for Row<'a> {
    fn from(overview: &'a Overview) -> Self {
        let meta = overview.meta.as_ref();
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
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    if let Some(url) = &args.url {
        return remote::list(url, &args.access, context);
    }
    let list = context.reading("listing", || context.store.list())?;
    let rows: Vec<Row<'_>> = list.iter().map(Row::from).collect();
    if context.json {
        return rows.iter().try_for_each(|row| context.out.json(row));
    }
    if rows.is_empty() {
        let base = context.store.base().display();
        report::warn(&format!(
            "there are no sessions in {base}; `journal import` or `journal append` makes one"
        ));
        return Ok(());
    }
    table(&rows, &mut context.out)
}

fn table(rows: &[Row<'_>], out: &mut Output) -> Result<()> {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".to_owned());
    let cells = rows.iter().map(|row| {
        [
            row.session.to_string(),
            or_dash(row.last_activity.and_then(text::local_time)),
            or_dash(row.records.map(|records| records.to_string())),
            or_dash(row.bytes.map(text::size)),
            or_dash(row.cwd.as_deref().map(directory)),
        ]
    });
    let header = ["SESSION", "LAST ACTIVITY", "RECORDS", "SIZE", "DIRECTORY"].map(str::to_owned);
    let cells: Vec<[String; 5]> = [header].into_iter().chain(cells).collect();
    let widths: [usize; 5] = std::array::from_fn(|column| {
        cells.iter().map(|row| row[column].width()).max().unwrap_or(0)
    });
    let room = out
        .columns()
        .saturating_sub(widths.iter().map(|width| width + 2).sum())
        .max(MIN_TITLE_COLUMNS);

    let rows = [None].into_iter().chain(rows.iter().map(Some));
    for ([session, activity, records, size, directory], row) in cells.iter().zip(rows) {
        let style = |style: Style| if row.is_some() { style } else { DIM };
        let line = [
            out.paint(style(SESSION), text::pad(session, widths[0])),
            out.paint(style(Style::new()), text::pad(activity, widths[1])),
            out.paint(
                style(Style::new()),
                format_args!("{records:>0$}  {size:>1$}", widths[2], widths[3]),
            ),
            out.paint(DIM, text::pad(directory, widths[4])),
            row.map_or_else(|| out.paint(DIM, "TITLE"), |row| title(row, room, out)),
        ];
        out.line(line.join("  ").trim_end())?;
    }
    Ok(())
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
    let in_home =
        std::env::home_dir().and_then(|home| std::path::Path::new(path).strip_prefix(home).ok());
    let path = in_home.map_or(path.to_owned(), |rest| format!("~/{}", rest.display()));
    let reversed: String = visible(&path).chars().rev().collect();
    text::clip(&reversed, DIRECTORY_COLUMNS).chars().rev().collect()
}
