//! Setting a conversation for a terminal.

use std::borrow::Cow;
use std::fmt::Display;

use anstyle::Style;
use journal_core::Offset;
use journal_fs::Meta;
use unicode_width::UnicodeWidthStr;

use super::parts::{Call, End, Item, Kind, Part, Status, Subagent, Turn, TurnName};
use super::source::Session;
use crate::failure::Result;
use crate::output::{Output, count, visible};
use crate::text::{self, BAD, BOLD, DIM, GOOD, NOTICE, SESSION, TOOL};

/// How many lines are shown before the rest is left out: of what was said, and of all else.
const PROSE_LINES: usize = 60;
const DETAIL_LINES: usize = 4;

/// How many items are shown on either side of the record that is in focus.
const NEARBY_ITEMS: usize = 4;

/// What goes before each line of a subagent: under its call, and where it has none.
const UNDER_CALL: &str = "    ┆ ";
const UNDER_TURN: &str = "  ┆ ";

pub struct Page<'a> {
    out: &'a mut Output,
    /// Whether nothing is shortened.
    full: bool,
    /// The record that is marked and shown whole. Of its turn, only the items near it are shown.
    focus: Option<Offset>,
    /// What goes before each line, inside a subagent.
    indent: String,
}

/// How a piece of stored text is set.
#[derive(Clone, Copy)]
struct Block<'a> {
    /// What goes before each line, and its style.
    margin: (&'a str, Style),
    style: Style,
    /// Prose is wrapped. Other text is cut at the edge, and shortened sooner.
    prose: bool,
}

impl<'a> Block<'a> {
    const PROMPT: Self = Self { margin: ("> ", NOTICE), style: BOLD, prose: true };
    const SENT_PROMPT: Self = Self { margin: ("» ", NOTICE), style: DIM, prose: true };
    const MESSAGE: Self = Self { style: Style::new(), prose: true, ..Self::aside("  ") };
    const REASONING: Self = Self { style: DIM.italic(), ..Self::aside("  ~ ") };
    const ARGUMENT: Self = Self { style: Style::new(), ..Self::aside("      ") };
    const QUOTED: Self = Self::aside("    │ ");
    const ERROR: Self = Self { margin: ("    ! ", BAD), ..Self::QUOTED };

    const fn aside(margin: &'a str) -> Self {
        Self { margin: (margin, DIM), style: DIM, prose: false }
    }
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut Output, full: bool, focus: Option<Offset>) -> Self {
        Self { out, full, focus, indent: String::new() }
    }

    pub fn heading(&mut self, session: &Session) -> Result<()> {
        let field = |read: fn(&Meta) -> Option<Cow<'_, str>>| {
            Some(visible(&read(session.meta.as_ref()?)?).into_owned())
        };
        let title = field(Meta::title).map(|title| format!("  {}", self.out.paint(BOLD, title)));
        let name = self.out.paint(SESSION, format_args!("session {}", session.reader.id()));
        self.out.line(name + &title.unwrap_or_default())?;
        if let Some(cwd) = field(Meta::cwd) {
            let branch = field(Meta::git_branch).map(|branch| format!(" ({branch})"));
            self.out.line(self.out.paint(DIM, cwd + &branch.unwrap_or_default()))?;
        }
        session.rewrite_notices().try_for_each(|notice| self.out.line(self.out.paint(BAD, notice)))
    }

    pub fn part(&mut self, part: &Part) -> Result<()> {
        match part {
            Part::Turn(turn) => self.turn(turn),
            Part::Item(item) => self.item(item),
            Part::Rewind { offset, label } => {
                self.section(NOTICE, &format!("↶ {label}"), None, *offset)
            }
        }
    }

    fn section(&mut self, style: Style, name: &str, ts: Option<i64>, offset: Offset) -> Result<()> {
        let time =
            ts.and_then(text::local_time).map(|time| format!("  {time}")).unwrap_or_default();
        let place = self.out.paint(DIM, format_args!("{time}  offset {offset}"));
        self.out.line(format_args!("\n{}{place}", self.out.paint(style, name)))
    }

    fn turn(&mut self, turn: &Turn) -> Result<()> {
        if let Some(label) = turn.name.label() {
            let style = if turn.name == TurnName::Undone { BAD } else { NOTICE };
            self.section(style, &label, turn.ts, turn.offset)?;
        }
        let focus = self.focus.filter(|_| !self.full);
        let focused = focus.and_then(|it| turn.items.iter().position(|item| item.holds(it)));
        let mut left_out = 0;
        for (index, item) in turn.items.iter().enumerate() {
            let is_near = focused.is_none_or(|focused| focused.abs_diff(index) <= NEARBY_ITEMS);
            if is_near || index == 0 || focus.is_some_and(|focus| item.holds(focus)) {
                self.left_out(std::mem::take(&mut left_out), "earlier", turn.name)?;
                self.item(item)?;
            } else {
                left_out += 1;
            }
        }
        self.left_out(left_out, "later", turn.name)?;
        turn.end.as_ref().map_or(Ok(()), |end| self.end(end))
    }

    fn left_out(&mut self, items: u64, side: &str, turn: TurnName) -> Result<()> {
        if items == 0 {
            return Ok(());
        }
        let flag =
            if let TurnName::Live(it) = turn { format!("--turns {it}") } else { "--full".into() };
        let items = count(items, &format!("{side} item"));
        self.line(self.out.paint(DIM, format_args!("  … {items}; {flag} shows the whole turn")))
    }

    fn end(&mut self, end: &End) -> Result<()> {
        let style = match end.status {
            Status::Completed => GOOD,
            Status::Failed => BAD,
            Status::Canceled | Status::Open | Status::Waiting => NOTICE,
        };
        let status = self.out.paint(style, end.status.label());
        let reason = end.reason.as_ref().map(|reason| format!(": {}", self.one_line(reason, 16)));
        let tokens = end.tokens().map(|tokens| self.out.paint(DIM, format_args!("  {tokens}")));
        self.line(format_args!(
            "  {status}{}{}",
            reason.unwrap_or_default(),
            tokens.unwrap_or_default()
        ))
    }

    fn item(&mut self, item: &Item) -> Result<()> {
        let Some(focus) = self.focus.filter(|focus| item.is_at(*focus)) else {
            return self.content(item);
        };
        self.line(self.out.paint(GOOD.bold(), format_args!("▶ offset {focus}")))?;
        let was_full = std::mem::replace(&mut self.full, true);
        let printed = self.content(item);
        self.full = was_full;
        printed
    }

    fn content(&mut self, Item { offset, kind, text, .. }: &Item) -> Result<()> {
        let short = |name: &str| text::one_line(name, 60);
        let (heading, block) = match kind {
            Kind::Prompt => (None, Block::PROMPT),
            Kind::Message => (None, Block::MESSAGE),
            Kind::Reasoning => (None, Block::REASONING),
            Kind::SentPrompt(origin) => {
                (Some((NOTICE, format!("» injected ({})", short(origin)))), Block::SENT_PROMPT)
            }
            // A session may have much injected text, so each gets one line unless it is shown whole.
            Kind::Injected(origin) => {
                let mark = format!("  » injected ({}):", short(origin));
                if !self.full {
                    let start = self.one_line(text, mark.width() + 1);
                    return self.line(self.out.paint(DIM, format_args!("{mark} {start}")));
                }
                (Some((DIM, mark)), Block::QUOTED)
            }
            Kind::Notice(mark, heading) => {
                (Some((NOTICE, format!("  {mark} {}", short(heading)))), Block::QUOTED)
            }
            Kind::Raised(name) => {
                (Some((BAD, format!("  ✗ {} raised", short(name)))), Block::ERROR)
            }
            Kind::Aside(mark, label) => {
                return self.block(text, *offset, Block::aside(&format!("  {mark} {label}")));
            }
            Kind::Call(call) => return self.call(call, text, *offset),
            Kind::Subagent(subagent) => return self.subagent(subagent, UNDER_TURN),
        };
        if let Some((style, heading)) = heading {
            self.line(self.out.paint(style, heading))?;
        }
        self.block(text, *offset, block)
    }

    fn call(&mut self, call: &Call, result: &str, offset: Offset) -> Result<()> {
        let (name, arguments) = (text::one_line(&call.name, 60), call.arguments.as_deref());
        // Shown whole, a script or a file's content keeps its lines.
        let listed =
            arguments.filter(|all| self.full && all.iter().any(|it| it.text.contains('\n')));
        let summary = match listed {
            Some(_) => String::new(),
            None => self.one_line(&call.summary(), name.width() + 5),
        };
        let name =
            self.out.paint(if call.has_failed { BAD } else { TOOL }, format_args!("● {name}"));
        self.line(format!("  {name} {summary}").trim_end())?;
        for argument in listed.unwrap_or_default() {
            if !argument.key.is_empty() {
                self.line(self.out.paint(DIM, format_args!("    {}:", visible(&argument.key))))?;
            }
            self.block(&argument.text, offset, Block::ARGUMENT)?;
        }
        call.subagents.iter().try_for_each(|subagent| self.subagent(subagent, UNDER_CALL))?;
        match call.remark {
            Some(remark) => self.line(self.out.paint(NOTICE, format_args!("    {remark}"))),
            None => {
                let block = if call.has_failed { Block::ERROR } else { Block::QUOTED };
                self.block(result, call.result_offset.unwrap_or(offset), block)
            }
        }
    }

    /// Puts `margin` before each of its lines.
    fn subagent(&mut self, subagent: &Subagent, margin: &str) -> Result<()> {
        let outer = self.indent.len();
        self.indent += margin;
        self.line(self.out.paint(TOOL, text::one_line(&subagent.heading, 70)))?;
        subagent.parts.iter().try_for_each(|part| self.part(part))?;
        self.indent.truncate(outer);
        Ok(())
    }

    fn line(&mut self, line: impl Display) -> Result<()> {
        match self.indent.is_empty() {
            true => self.out.line(line),
            false => {
                self.out.line(format!("{}{line}", self.out.paint(DIM, &self.indent)).trim_end())
            }
        }
    }

    /// How many columns are left of a line after `used`.
    fn columns_after(&self, used: usize) -> usize {
        self.out.columns().saturating_sub(self.indent.width() + used).max(20)
    }

    /// `text` on what is left of a line after `used` columns.
    fn one_line(&self, text: &str, used: usize) -> String {
        if self.full {
            visible(text).into_owned()
        } else {
            text::one_line(text, self.columns_after(used))
        }
    }

    fn block(&mut self, whole: &str, offset: Offset, block: Block<'_>) -> Result<()> {
        let margin = self.out.paint(block.margin.1, block.margin.0);
        let columns = self.columns_after(block.margin.0.width());
        let most = if block.prose { PROSE_LINES } else { DETAIL_LINES };

        let mut lines = whole.lines();
        for line in lines.by_ref().take(if self.full { usize::MAX } else { most }) {
            let width = match (self.full, block.prose) {
                (true, _) => usize::MAX,
                (_, true) => columns * PROSE_LINES,
                _ => columns,
            };
            let line = text::clip(line, width);
            // In a pipe a paragraph stays one line, for `grep`.
            let wraps = block.prose && self.out.is_terminal();
            for row in if wraps { wrap(&line, columns) } else { vec![line.as_str()] } {
                self.line(format!("{margin}{}", self.out.paint(block.style, row)).trim_end())?;
            }
        }
        let (folded, is_cut) =
            (lines.count() as u64, !self.full && whole.len() > 4 * most * columns);
        let what = match (folded, is_cut) {
            (0, false) => return Ok(()),
            (0, true) => text::size(whole.len() as u64),
            _ => format!("{}, {}", count(folded, "more line"), text::size(whole.len() as u64)),
        };
        self.line(
            margin + &self.out.paint(DIM, format_args!("… {what} in all, at offset {offset}")),
        )
    }
}

/// Breaks a line between words, so that each row fits in `columns` if it can.
fn wrap(line: &str, columns: usize) -> Vec<&str> {
    let (mut rows, mut start, mut end, mut used) = (Vec::new(), 0, 0, 0);
    for word in line.split_inclusive(' ') {
        if used > 0 && used + word.trim_end().width() > columns {
            rows.push(&line[start..end]);
            (start, used) = (end, 0);
        }
        (end, used) = (end + word.len(), used + word.width());
    }
    rows.push(&line[start..]);
    rows
}
