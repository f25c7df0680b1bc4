//! The table of `ls`. On a narrow screen the other columns give way to the title.

use std::path::Path;

use anstyle::Style;
use journal_core::SessionId;
use unicode_width::UnicodeWidthStr;

use super::row::Row;
use crate::failure::Result;
use crate::output::Output;
use crate::short_ids;
use crate::table::{Align, GAP};
use crate::text::{self, BAD, DIM, GOOD, NOTICE, SESSION};

const DIRECTORY_COLUMNS: usize = 28;
const PROJECT_COLUMNS: usize = 12;
/// How much longer than the usual name a name may be, and still have all its row's cells.
const NAME_SLACK: usize = 8;
/// A title has enough room with so many columns, or with two fifths of the line.
const TITLE_COLUMNS: usize = 48;
const MIN_TITLE_COLUMNS: usize = 12;
/// Subagents further down than this are indented no more.
const MAX_INDENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Id,
    ShortId,
    Time,
    Day,
    Tool,
    Records,
    Size,
    Directory,
    Project,
}

/// The columns before the title, from the widest choice to the narrowest.
const LAYOUTS: [&[Column]; 6] = {
    use Column::{Day, Directory, Id, Project, Records, ShortId, Size, Time, Tool};
    [
        &[Id, Time, Tool, Records, Size, Directory],
        &[ShortId, Time, Tool, Records, Size, Directory],
        &[ShortId, Time, Tool, Directory],
        &[ShortId, Time, Tool, Project],
        &[ShortId, Day, Tool, Project],
        &[ShortId, Day, Tool],
    ]
};

impl Column {
    fn look(self) -> (&'static str, Align, Style) {
        match self {
            Self::Id | Self::ShortId => ("SESSION", Align::Left, SESSION),
            Self::Time => ("LAST ACTIVITY", Align::Left, Style::new()),
            Self::Day => ("DATE", Align::Left, Style::new()),
            Self::Tool => ("TOOL", Align::Left, Style::new()),
            Self::Records => ("RECORDS", Align::Right, Style::new()),
            Self::Size => ("SIZE", Align::Right, Style::new()),
            Self::Directory => ("DIRECTORY", Align::Left, DIM),
            Self::Project => ("PROJECT", Align::Left, DIM),
        }
    }

    fn cell(self, row: &Row<'_>, all_ids: &[SessionId]) -> Option<String> {
        let time = || row.last_activity.and_then(text::local_time);
        Some(match self {
            Self::Id => indented(row.session.as_str(), row.depth),
            Self::ShortId => indented(short_ids::shorten(row.session, all_ids), row.depth),
            Self::Time => time()?,
            Self::Day => time()?.split(' ').next()?.to_owned(),
            Self::Tool => row.tool?.to_owned(),
            Self::Records => row.records?.to_string(),
            Self::Size => text::size(row.bytes?),
            // The end of a path tells more than its start.
            Self::Directory => {
                text::clip_start(&text::directory(row.cwd.as_ref()?), DIRECTORY_COLUMNS)
            }
            Self::Project => {
                let cwd = row.cwd.as_deref()?;
                let name = Path::new(cwd).file_name().and_then(|name| name.to_str());
                text::clip(name.unwrap_or(cwd), PROJECT_COLUMNS)
            }
        })
    }
}

/// A column with its cells. The first cell is its heading.
struct Filled {
    column: Column,
    cells: Vec<String>,
    width: usize,
}

impl Filled {
    fn new(column: Column, rows: &[Row<'_>], all_ids: &[SessionId], screen: usize) -> Self {
        let cells = rows.iter().map(|row| column.cell(row, all_ids).unwrap_or("-".to_owned()));
        let cells = Vec::from_iter([column.look().0.to_owned()].into_iter().chain(cells));
        let mut widths = Vec::from_iter(cells.iter().map(|cell| cell.width()));
        if column == Column::ShortId {
            // A name that is far longer than most doesn't widen the column. It takes the place of its row's other cells.
            widths.sort_unstable();
            let most = (widths[widths.len() / 2] + NAME_SLACK).max(screen * 3 / 10).min(screen / 2);
            widths.retain(|width| *width <= most);
        }
        Self { column, width: widths.into_iter().max().unwrap_or(0), cells }
    }

    fn padded(&self, line: usize) -> String {
        let cell = &self.cells[line];
        match self.column.look().1 {
            Align::Left => text::pad(cell, self.width),
            Align::Right => format!("{cell:>0$}", self.width),
        }
    }
}

/// Prints `rows`. Given `all_ids` of the store, it shortens and leaves out what it must to fit the screen.
pub fn print(rows: &[Row<'_>], all_ids: Option<&[SessionId]>, out: &mut Output) -> Result<()> {
    let (screen, mut columns, mut used) = (out.columns(), Vec::new(), 0);
    for layout in LAYOUTS {
        let fill =
            |column: &Column| Filled::new(*column, rows, all_ids.unwrap_or_default(), screen);
        columns = layout.iter().map(fill).collect();
        used = columns.iter().map(|column| column.width + GAP.len()).sum();
        // The project is the last to go, and only if the title would have less than a third of the line.
        let share = if layout.contains(&Column::Day) { screen / 3 } else { screen * 2 / 5 };
        if all_ids.is_none() || used + TITLE_COLUMNS.min(share) <= screen {
            break;
        }
    }
    // In a pipe, long names take nothing from the titles.
    let screen = if all_ids.is_some() { screen } else { screen.max(used + TITLE_COLUMNS) };

    let headings = columns.iter().map(|column| column.padded(0) + GAP);
    out.line(out.paint(DIM, String::from_iter(headings) + "TITLE"))?;
    for (line, row) in (1..).zip(rows) {
        let name = &columns[0].cells[line];
        let (start, used) = if name.width() > columns[0].width {
            let name = text::pad(&text::clip(name, screen), used - GAP.len());
            (out.paint(SESSION, &name) + GAP, name.width() + GAP.len())
        } else {
            let cell = |it: &Filled| out.paint(it.column.look().2, it.padded(line)) + GAP;
            (columns.iter().map(cell).collect(), used)
        };
        let text = match screen.saturating_sub(used) {
            room @ MIN_TITLE_COLUMNS.. => start + &title(row, room, out),
            _ => format!("{}\n    {}", start.trim_end(), title(row, screen.saturating_sub(4), out)),
        };
        out.line(text.trim_end())?;
    }
    Ok(())
}

/// A session's name, indented if it is a subagent.
fn indented(name: &str, depth: usize) -> String {
    match depth.min(MAX_INDENT) {
        0 => name.to_owned(),
        depth => format!("{}└ {name}", "  ".repeat(depth - 1)),
    }
}

/// The title or first prompt, after a mark for each way in which the session is not simply at rest.
fn title(row: &Row<'_>, mut room: usize, out: &Output) -> String {
    let state = match (row.state, row.writing) {
        ("ok" | "torn", true) => Some((GOOD, "writing")),
        ("ok", false) => None,
        ("torn", false) => Some((NOTICE, "torn")),
        (state, _) => Some((BAD, state)),
    };
    let mut marks = String::new();
    for (style, mark) in state.into_iter().chain(row.rewritten.then_some((BAD, "rewritten"))) {
        marks += &(out.paint(style, format_args!("[{mark}]")) + " ");
        room = room.saturating_sub(mark.len() + 3);
    }
    let title = row.title.as_deref().or(row.first_prompt).filter(|_| room > 0);
    marks + &text::one_line(title.unwrap_or_default(), room)
}
