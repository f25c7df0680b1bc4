//! `journal show`.

use std::borrow::Cow;

use anstyle::Style;
use journal_checkpoint::LivePath;
use journal_checkpoint::folds::{
    Conversation, Item, ItemType, Outcome, Transcript, Turn, TurnStatus,
};
use journal_core::{Fold, Json, JsonBuf, MAIN_BRANCH, Offset, Record, Target};
use journal_fs::Meta;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::context::Context;
use crate::failure::Result;
use crate::output::{Output, count, visible};
use crate::report;
use crate::text::{self, BAD, BOLD, DIM, GOOD, NOTICE, SESSION, TOOL};

/// How many lines are shown before the rest is folded: of what was said, and of all else.
const PROSE_LINES: usize = 60;
const DETAIL_LINES: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, or a unique prefix of it
    session: String,
    /// Fold nothing
    #[arg(long)]
    full: bool,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let status = context.reading("checking", || reader.status())?;
    let view = status.view.intact()?;
    let path = (status.rewinds > 0).then(|| LivePath::of(&view, &args.branch)).transpose()?;
    if view.first_offset() > Offset::FIRST {
        report::warn(&format!("the records before offset {} were pruned", view.first_offset()));
    }
    let mut page = Page { out: &mut context.out, json: context.json, full: args.full, turns: 0 };
    page.heading(reader.id().as_str(), status.meta)?;

    let (mut live, mut undone) = (Transcript.init(), Transcript.init());
    for record in view.records(..) {
        let record = record?;
        if record.branch() != args.branch {
            continue;
        }
        if let Some(target) = record.rewind() {
            page.rest(std::mem::take(&mut undone), true)?;
            page.rewind(&record, target)?;
        } else if Transcript.accepts(&record) {
            let is_undone = path.as_ref().is_some_and(|path| !path.is_live(&record));
            let conversation = if is_undone { &mut undone } else { &mut live };
            Transcript.apply(conversation, &record);
            conversation.take_settled().iter().try_for_each(|turn| page.turn(turn, is_undone))?;
        }
    }
    page.rest(live, false)?;
    if page.turns == 0 && path.is_none() && !view.is_empty() {
        page.out.flush()?;
        report::no_conversation(&args.branch);
    }
    Ok(())
}

struct Page<'a> {
    out: &'a mut Output,
    json: bool,
    full: bool,
    turns: u64,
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
    fn heading(&mut self, session: &str, meta: Option<Meta>) -> Result<()> {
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

    /// The turns that have not been shown yet.
    fn rest(&mut self, conversation: Conversation, undone: bool) -> Result<()> {
        conversation.turns().iter().try_for_each(|turn| self.turn(turn, undone))
    }

    fn rewind(&mut self, record: &Record, target: Target<'_>) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let to = match target {
            Target::After(Offset::ZERO) => "the start".to_owned(),
            Target::After(offset) => format!("offset {offset}"),
            _ => "before the last turn".to_owned(),
        };
        let mark = self.out.paint(NOTICE, format_args!("↶ rewind to {to}"));
        let place = self.out.paint(DIM, format_args!("  offset {}", record.offset()));
        self.out.line(format_args!("\n{mark}{place}"))
    }

    fn turn(&mut self, turn: &Turn, undone: bool) -> Result<()> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            turn: &'a Turn,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            undone: bool,
        }
        self.turns += u64::from(!undone);
        if self.json {
            return self.out.json(&Shown { turn, undone });
        }
        let time =
            turn.ts.and_then(text::local_time).map(|time| format!("  {time}")).unwrap_or_default();
        let name = match undone {
            true => self.out.paint(BAD, "undone"),
            false => self.out.paint(NOTICE, format_args!("turn {}", self.turns)),
        };
        let place = self.out.paint(DIM, format_args!("{time}  offset {}", turn.offset));
        self.out.line(format_args!("\n{name}{place}"))?;
        self.prompt(&turn.prompt, turn.offset)?;
        turn.items.iter().try_for_each(|item| self.item(item))?;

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
        let tokens = [("input_tokens", "in"), ("output_tokens", "out")].into_iter().filter_map(
            |(key, label)| {
                Some(format!("{} {label}", turn.usage.as_ref()?.as_json().get(key)?.as_f64()?))
            },
        );
        let tokens = tokens.reduce(|first, second| format!("{first}, {second}"));
        let tokens = tokens.map(|tokens| self.out.paint(DIM, format_args!("  tokens: {tokens}")));
        let status = self.out.paint(style, status);
        self.out.line(format_args!(
            "  {status}{}{}",
            reason.unwrap_or_default(),
            tokens.unwrap_or_default()
        ))
    }

    fn prompt(&mut self, prompt: &Option<JsonBuf>, offset: Offset) -> Result<()> {
        self.block(prompt, offset, Block { margin: ("> ", NOTICE), style: BOLD, prose: true })
    }

    fn item(&mut self, item: &Item) -> Result<()> {
        let aside = |margin| Block { margin: (margin, DIM), style: DIM, prose: false };
        let field = |name| item.content.as_ref()?.as_json().get(name).map(JsonBuf::from);
        match item.item_type {
            ItemType::Prompt => self.prompt(&item.content, item.offset),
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
            Some(Outcome::NotRun) => "not run: its approval was not given",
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
