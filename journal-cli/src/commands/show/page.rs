//! Setting a conversation for a person to read.

use std::borrow::Cow;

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

pub struct Page<'a> {
    pub out: &'a mut Output,
    pub json: bool,
    pub full: bool,
}

/// How a piece of stored text is set.
#[derive(Clone, Copy)]
struct Block<'a> {
    /// What goes before each line, and its style.
    margin: (&'a str, Style),
    style: Style,
    /// Prose is wrapped. Other text is cut at the edge, and folded sooner.
    prose: bool,
}

impl Page<'_> {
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
                let name = if is_undone {
                    self.out.paint(BAD, "undone")
                } else if is_only_compaction(turn) {
                    self.out.paint(NOTICE, "between turns")
                } else {
                    self.out.paint(NOTICE, format_args!("turn {number}"))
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
        let time =
            turn.ts.and_then(text::local_time).map(|time| format!("  {time}")).unwrap_or_default();
        let place = self.out.paint(DIM, format_args!("{time}  offset {}", turn.offset));
        self.out.line(format_args!("\n{name}{place}"))?;
        self.prompt(&turn.prompt, &turn.extra, turn.offset)?;
        let mut injected = injected.iter().peekable();
        for item in &turn.items {
            while let Some(earlier) = injected.next_if(|it| it.offset < item.offset) {
                self.injected(earlier)?;
            }
            self.item(item)?;
        }
        injected.try_for_each(|later| self.injected(later))?;

        let (style, status) = match turn.status {
            TurnStatus::Completed => (GOOD, "completed"),
            TurnStatus::Canceled => (NOTICE, "canceled"),
            TurnStatus::Error => (BAD, "failed"),
            TurnStatus::Open => (NOTICE, "still open"),
            _ => return Ok(()),
        };
        let reason = turn
            .reason
            .as_ref()
            .map(|reason| format!(": {}", self.one_line(&reason.as_json().to_plain_text(), 16)));
        let tokens = describe(tokens).map(|it| self.out.paint(DIM, format_args!("  tokens: {it}")));
        let status = self.out.paint(style, status);
        self.out.line(format_args!(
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
            let typed = Block { margin: ("> ", NOTICE), style: BOLD, prose: true };
            return self.block(prompt, offset, typed);
        };
        self.out.line(self.out.paint(NOTICE, format_args!("» {origin}")))?;
        self.block(prompt, offset, Block { margin: ("» ", NOTICE), style: DIM, prose: true })
    }

    /// One line for injected text, of which a session may have much; all of it with `--full`.
    fn injected(&mut self, Injected { offset, payload }: &Injected) -> Result<()> {
        let mark = format!("  » {}:", origin(payload.as_json()).unwrap_or_default());
        let content = payload.as_json().get("content");
        if self.full {
            self.out.line(self.out.paint(DIM, mark))?;
            let aside = Block { margin: ("    │ ", DIM), style: DIM, prose: false };
            return self.block(&content.map(JsonBuf::from), *offset, aside);
        }
        let start =
            self.one_line(&content.map(Json::to_plain_text).unwrap_or_default(), mark.width() + 1);
        self.out.line(self.out.paint(DIM, format_args!("{mark} {start}")))
    }

    fn item(&mut self, item: &Item) -> Result<()> {
        let aside = |margin| Block { margin: (margin, DIM), style: DIM, prose: false };
        let field = |name| item.content.as_ref()?.as_json().get(name).map(JsonBuf::from);
        match item.item_type {
            ItemType::Prompt | ItemType::Injected => {
                self.prompt(&item.content, &item.extra, item.offset)
            }
            ItemType::Message => self.block(
                &item.content,
                item.offset,
                Block { style: Style::new(), prose: true, ..aside("  ") },
            ),
            ItemType::Reasoning => self.block(
                &item.content,
                item.offset,
                Block { style: DIM.italic(), ..aside("  ~ ") },
            ),
            ItemType::ToolCall | ItemType::ToolResult => self.call(item),
            ItemType::ApprovalRequested => {
                self.block(&item.content, item.offset, aside("  ? approval requested: "))
            }
            ItemType::ApprovalDecided => {
                self.block(&field("decision"), item.offset, aside("  ? approval decided: "))
            }
            ItemType::Retry => self.block(&field("reason"), item.offset, aside("  ↻ retry: ")),
            ItemType::Compaction => {
                self.out.line(self.out.paint(NOTICE, "  ≡ compaction"))?;
                self.block(&field("summary"), item.offset, aside("    │ "))
            }
            _ => self.block(&item.content, item.offset, aside("  · ")),
        }
    }

    fn call(&mut self, call: &Item) -> Result<()> {
        let name = call
            .name
            .as_ref()
            .map_or("tool".to_owned(), |name| text::one_line(&name.as_json().to_text(), 60));
        let given = match (&call.arguments, call.item_type) {
            (_, ItemType::ToolResult) => "(a result with no call)".to_owned(),
            (given, _) => given
                .as_ref()
                .map(|it| self.one_line(&arguments(it.as_json()), name.width() + 5))
                .unwrap_or_default(),
        };
        let name = self.out.paint(if call.is_error { BAD } else { TOOL }, format_args!("● {name}"));
        self.out.line(format!("  {name} {given}").trim_end())?;
        let remark = match call.outcome {
            Some(Outcome::Unknown) => "outcome unknown: the tool may have run",
            Some(Outcome::NotRun) => "not run",
            Some(Outcome::Pending) => "no result yet",
            _ => {
                let margin = if call.is_error { ("    ! ", BAD) } else { ("    │ ", DIM) };
                let offset = call.result_offset.unwrap_or(call.offset);
                return self.block(
                    &call.result,
                    offset,
                    Block { margin, style: DIM, prose: false },
                );
            }
        };
        self.out.line(self.out.paint(NOTICE, format_args!("    {remark}")))
    }

    /// `text` on what is left of a line after `used` columns.
    fn one_line(&self, text: &str, used: usize) -> String {
        if self.full {
            visible(text).into_owned()
        } else {
            text::one_line(text, self.out.columns().saturating_sub(used).max(20))
        }
    }

    fn block(&mut self, value: &Option<JsonBuf>, offset: Offset, block: Block<'_>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let whole = value.as_json().to_plain_text();
        let whole = whole.trim_start_matches(['\r', '\n']).trim_end();
        let margin = self.out.paint(block.margin.1, block.margin.0);
        let columns = self.out.columns().saturating_sub(block.margin.0.width()).max(20);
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
                self.out
                    .line(format!("{margin}{}", self.out.paint(block.style, row)).trim_end())?;
            }
        }
        let (folded, is_cut) =
            (lines.count() as u64, !self.full && whole.len() > 4 * most * columns);
        let what = match (folded, is_cut) {
            (0, false) => return Ok(()),
            (0, true) => text::size(whole.len() as u64),
            _ => format!("{}, {}", count(folded, "more line"), text::size(whole.len() as u64)),
        };
        self.out.line(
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
