//! Setting a conversation for a person to read.

use std::borrow::Cow;
use std::fmt::Display;

use anstyle::Style;
use journal_checkpoint::folds::{Item, ItemType, Outcome, Turn, TurnStatus};
use journal_core::{Json, JsonBuf, Offset, Tokens};
use journal_fs::Meta;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::entries::{Entry, Injected, is_only_compaction};
use crate::failure::Result;
use crate::output::{Output, count, visible};
use crate::text::{self, BAD, BOLD, DIM, GOOD, NOTICE, SESSION, TOOL};

/// How many lines are shown before the rest is folded: of what was said, and of all else.
const PROSE_LINES: usize = 60;
const DETAIL_LINES: usize = 4;

/// What is said of a call that has no result.
pub const UNKNOWN_OUTCOME: &str = "outcome unknown: the tool may have run";
pub const NOT_RUN: &str = "not run";
pub const NO_RESULT_YET: &str = "no result yet";

pub struct Page<'a> {
    pub out: &'a mut Output,
    pub json: bool,
    full: bool,
    /// What goes before each line, inside a subgraph.
    indent: String,
}

/// How a piece of stored text is set.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// What goes before each line, and its style.
    margin: (&'a str, Style),
    style: Style,
    /// Prose is wrapped. Other text is cut at the edge, and folded sooner.
    prose: bool,
}

impl<'a> Block<'a> {
    pub const PROMPT: Self = Self { margin: ("> ", NOTICE), style: BOLD, prose: true };
    pub const MESSAGE: Self = Self { style: Style::new(), prose: true, ..Self::aside("  ") };
    pub const REASONING: Self = Self { style: DIM.italic(), ..Self::aside("  ~ ") };
    pub const QUOTED: Self = Self::aside("    │ ");
    pub const ERROR: Self = Self { margin: ("    ! ", BAD), ..Self::QUOTED };
    pub const REQUEST: Self = Self::aside("  ? approval requested: ");
    pub const DECISION: Self = Self::aside("  ? approval decided: ");

    pub const fn aside(margin: &'a str) -> Self {
        Self { margin: (margin, DIM), style: DIM, prose: false }
    }
}

impl<'a> Page<'a> {
    /// With `full`, nothing is folded.
    pub fn new(out: &'a mut Output, json: bool, full: bool) -> Self {
        Self { out, json, full, indent: String::new() }
    }

    pub fn heading(&mut self, session: &str, meta: Option<Meta>) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let field = |read: fn(&Meta) -> Option<Cow<'_, str>>| {
            Some(visible(&read(meta.as_ref()?)?).into_owned())
        };
        let title = field(Meta::title).map(|title| format!("  {}", self.out.paint(BOLD, title)));
        self.out.line(
            self.out.paint(SESSION, format_args!("session {session}")) + &title.unwrap_or_default(),
        )?;
        let branch =
            field(Meta::git_branch).map(|branch| format!(" ({branch})")).unwrap_or_default();
        field(Meta::cwd).map_or(Ok(()), |cwd| self.out.line(self.out.paint(DIM, cwd + &branch)))
    }

    /// `number` is that of the entry, if it is a live turn.
    pub fn entry(&mut self, number: u64, entry: &Entry) -> Result<()> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            turn: &'a Turn,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            undone: bool,
        }
        match *entry {
            Entry::Rewind { .. } | Entry::Injected(_) if self.json => Ok(()),
            Entry::Injected(ref injected) => self.injected(injected),
            Entry::Rewind { offset, to } => self.rewind(offset, to),
            Entry::Turn { ref turn, is_undone, .. } if self.json => {
                self.out.json(&Shown { turn, undone: is_undone })
            }
            Entry::Turn { ref turn, is_undone, tokens, ref injected } => {
                let name = match !is_undone && is_only_compaction(turn) {
                    true => self.out.paint(NOTICE, "between turns"),
                    false => self.turn_name(number, is_undone),
                };
                self.turn(&name, turn, tokens, injected)
            }
        }
    }

    fn rewind(&mut self, offset: Offset, to: Option<Offset>) -> Result<()> {
        let to = match to {
            Some(Offset::ZERO) => "the start".to_owned(),
            Some(offset) => format!("offset {offset}"),
            None => "before the last turn".to_owned(),
        };
        let mark = self.out.paint(NOTICE, format_args!("↶ rewind to {to}"));
        let place = self.out.paint(DIM, format_args!("  offset {offset}"));
        self.out.line(format_args!("\n{mark}{place}"))
    }

    fn turn(
        &mut self,
        name: &str,
        turn: &Turn,
        tokens: Tokens,
        injected: &[Injected],
    ) -> Result<()> {
        self.turn_heading(name, turn.ts, turn.offset)?;
        self.prompt(&turn.prompt, &turn.extra, turn.offset)?;
        let mut injected = injected.iter().peekable();
        for item in &turn.items {
            while let Some(earlier) = injected.next_if(|it| it.offset < item.offset) {
                self.injected(earlier)?;
            }
            self.item(item)?;
        }
        injected.try_for_each(|later| self.injected(later))?;

        let status = match turn.status {
            TurnStatus::Completed => (GOOD, "completed"),
            TurnStatus::Canceled => (NOTICE, "canceled"),
            TurnStatus::Error => (BAD, "failed"),
            TurnStatus::Open => (NOTICE, "still open"),
            _ => return Ok(()),
        };
        let reason = turn.reason.as_ref().map(|reason| reason.as_json().to_plain_text());
        self.turn_end(status, reason.as_deref(), tokens)
    }

    pub fn turn_name(&self, number: u64, is_undone: bool) -> String {
        match is_undone {
            true => self.out.paint(BAD, "undone"),
            false => self.out.paint(NOTICE, format_args!("turn {number}")),
        }
    }

    pub fn turn_heading(&mut self, name: &str, ts: Option<i64>, offset: Offset) -> Result<()> {
        let time =
            ts.and_then(text::local_time).map(|time| format!("  {time}")).unwrap_or_default();
        let place = self.out.paint(DIM, format_args!("{time}  offset {offset}"));
        self.out.line(format_args!("\n{name}{place}"))
    }

    pub fn turn_end(
        &mut self,
        (style, status): (Style, &str),
        reason: Option<&str>,
        tokens: Tokens,
    ) -> Result<()> {
        let reason = reason.map(|reason| format!(": {}", self.one_line(reason, 16)));
        let tokens = describe(tokens).map(|it| self.out.paint(DIM, format_args!("  tokens: {it}")));
        let status = self.out.paint(style, status);
        self.line(format_args!(
            "  {status}{}{}",
            reason.unwrap_or_default(),
            tokens.unwrap_or_default()
        ))
    }

    /// A prompt. If its `extra` fields have an `origin`, the user did not type it, and it is marked so.
    fn prompt(
        &mut self,
        prompt: &Option<JsonBuf>,
        extra: &Option<JsonBuf>,
        offset: Offset,
    ) -> Result<()> {
        let Some(origin) = extra.as_ref().and_then(|extra| origin(extra.as_json())) else {
            return self.block(prompt.as_ref(), offset, Block::PROMPT);
        };
        self.out.line(self.out.paint(NOTICE, format_args!("» {origin}")))?;
        self.block(
            prompt.as_ref(),
            offset,
            Block { margin: ("» ", NOTICE), style: DIM, prose: true },
        )
    }

    fn injected(&mut self, Injected { offset, payload }: &Injected) -> Result<()> {
        let origin = origin(payload.as_json()).unwrap_or_default();
        self.injected_text(&origin, payload.as_json().get("content"), *offset)
    }

    /// One line for injected text, of which a session may have much; all of it with `--full`.
    pub fn injected_text(
        &mut self,
        origin: &str,
        content: Option<Json<'_>>,
        offset: Offset,
    ) -> Result<()> {
        let mark = format!("  » {origin}:");
        if self.full {
            self.line(self.out.paint(DIM, mark))?;
            return self.block(content.map(JsonBuf::from).as_ref(), offset, Block::QUOTED);
        }
        let start =
            self.one_line(&content.map(Json::to_plain_text).unwrap_or_default(), mark.width() + 1);
        self.line(self.out.paint(DIM, format_args!("{mark} {start}")))
    }

    fn item(&mut self, item: &Item) -> Result<()> {
        let (content, offset) = (item.content.as_ref(), item.offset);
        let field = |name| content?.as_json().get(name).map(JsonBuf::from);
        match item.item_type {
            ItemType::Prompt | ItemType::Injected => {
                self.prompt(&item.content, &item.extra, offset)
            }
            ItemType::Message => self.block(content, offset, Block::MESSAGE),
            ItemType::Reasoning => self.block(content, offset, Block::REASONING),
            ItemType::ToolCall | ItemType::ToolResult => self.call(item),
            ItemType::ApprovalRequested => self.block(content, offset, Block::REQUEST),
            ItemType::ApprovalDecided => {
                self.block(field("decision").as_ref(), offset, Block::DECISION)
            }
            ItemType::Retry => {
                self.block(field("reason").as_ref(), offset, Block::aside("  ↻ retry: "))
            }
            ItemType::Compaction => self.compaction(field("summary").as_ref(), offset),
            _ => self.block(content, offset, Block::aside("  · ")),
        }
    }

    pub fn compaction(&mut self, summary: Option<&JsonBuf>, offset: Offset) -> Result<()> {
        self.line(self.out.paint(NOTICE, "  ≡ compaction"))?;
        self.block(summary, offset, Block::QUOTED)
    }

    fn call(&mut self, call: &Item) -> Result<()> {
        let name = call.name.as_ref().map(|name| name.as_json().to_text());
        let is_only_result = call.item_type == ItemType::ToolResult;
        self.call_heading(name.as_deref(), call.arguments.as_ref(), is_only_result, call.is_error)?;
        self.remark(match call.outcome {
            Some(Outcome::Unknown) => UNKNOWN_OUTCOME,
            Some(Outcome::NotRun) => NOT_RUN,
            Some(Outcome::Pending) => NO_RESULT_YET,
            _ => {
                let offset = call.result_offset.unwrap_or(call.offset);
                return self.result(call.result.as_ref(), offset, call.is_error);
            }
        })
    }

    pub fn call_heading(
        &mut self,
        name: Option<&str>,
        given: Option<&JsonBuf>,
        is_only_result: bool,
        has_failed: bool,
    ) -> Result<()> {
        let name = name.map_or("tool".to_owned(), |name| text::one_line(name, 60));
        let given = match given {
            _ if is_only_result => "(a result with no call)".to_owned(),
            Some(given) => self.one_line(&arguments(given.as_json()), name.width() + 5),
            None => String::new(),
        };
        let name = self.out.paint(if has_failed { BAD } else { TOOL }, format_args!("● {name}"));
        self.line(format!("  {name} {given}").trim_end())
    }

    pub fn result(
        &mut self,
        result: Option<&JsonBuf>,
        offset: Offset,
        is_error: bool,
    ) -> Result<()> {
        self.block(result, offset, if is_error { Block::ERROR } else { Block::QUOTED })
    }

    /// Says why a call has no result.
    pub fn remark(&mut self, remark: &str) -> Result<()> {
        self.line(self.out.paint(NOTICE, format_args!("    {remark}")))
    }

    /// Puts `margin` before each line that `print` prints.
    pub fn indented(
        &mut self,
        margin: &str,
        print: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = self.indent.len();
        self.indent += margin;
        let printed = print(self);
        self.indent.truncate(outer);
        printed
    }

    pub fn line(&mut self, line: impl Display) -> Result<()> {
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

    pub fn block(
        &mut self,
        value: Option<&JsonBuf>,
        offset: Offset,
        block: Block<'_>,
    ) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let whole = value.as_json().to_plain_text();
        let whole = whole.trim_start_matches(['\r', '\n']).trim_end();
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

/// Where injected text came from, such as `injected (teammate reviewer)`.
fn origin(fields: Json<'_>) -> Option<String> {
    let name = |value: Json<'_>| text::one_line(&value.to_text(), 40);
    let [origin, sender] = fields.pick(["origin", "sender"]).map(|value| value.map(name));
    let sender = sender.map(|sender| format!(" {sender}")).unwrap_or_default();
    Some(format!("injected ({}{sender})", origin?))
}

/// The counts that are not zero, such as `12 in, 64 out, 2310 cache read`.
fn describe(tokens: Tokens) -> Option<String> {
    let labelled = tokens.counts().into_iter().zip(["in", "out", "cache read", "cache write"]);
    let parts = labelled.filter(|(count, _)| *count > 0).map(|(count, it)| format!("{count} {it}"));
    parts.reduce(|first, second| format!("{first}, {second}"))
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

/// A call's arguments, the most telling first: a command or a path, then the shortest.
fn arguments(arguments: Json<'_>) -> String {
    const TELLING: [&str; 7] = ["command", "cmd", "pattern", "query", "file_path", "path", "url"];
    let unwrapped = arguments.unwrap_verbatim();
    let arguments = unwrapped.as_ref().map_or(arguments, JsonBuf::as_json);
    if !arguments.is_object() {
        return arguments.to_text().into_owned();
    }
    let mut members: Vec<_> = arguments.members().collect();
    let rank =
        |key: &str| TELLING.iter().position(|telling| *telling == key).unwrap_or(TELLING.len());
    members.sort_by_key(|(key, value)| (rank(key), value.text().len()));
    let shown = members.iter().enumerate().map(|(index, (key, value))| {
        match index == 0 && rank(key) < TELLING.len() {
            true => value.to_text().into_owned(),
            false => format!("{key}={value}"),
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}
