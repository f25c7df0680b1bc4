//! Setting the turns of a LangGraph thread for a person to read.

use journal_adapters::langgraph::timeline::{
    Call, Item, ItemKind, Outcome, Run, Status, Subgraph, Turn,
};
use journal_core::{JsonBuf, Offset, Tokens};

use super::page::{Block, NO_RESULT_YET, NOT_RUN, Page, UNKNOWN_OUTCOME};
use crate::failure::Result;
use crate::text::{self, BAD, GOOD, NOTICE, TOOL};

/// What goes before each line of a subgraph: under its call, and where it has none.
const UNDER_CALL: &str = "    ┆ ";
const UNDER_TURN: &str = "  ┆ ";

impl Page<'_> {
    /// `number` is that of the turn, if it is live.
    pub fn thread_turn(&mut self, number: u64, turn: &Turn) -> Result<()> {
        if self.json {
            return self.out.json(turn);
        }
        self.turn_heading(&self.turn_name(number, turn.undone), turn.run.ts, turn.run.offset)?;
        self.run(&turn.run, turn.usage)
    }

    fn run(&mut self, run: &Run, tokens: Tokens) -> Result<()> {
        self.block(run.prompt.as_ref(), run.offset, Block::PROMPT)?;
        run.items.iter().try_for_each(|item| self.thread_item(item))?;
        let status = match run.status {
            Status::Completed => (GOOD, "completed"),
            Status::Canceled => (NOTICE, "canceled"),
            Status::Error => (BAD, "failed"),
            Status::Open => (NOTICE, "still open"),
            Status::Waiting => (NOTICE, "waiting for an answer"),
        };
        self.turn_end(status, run.reason.as_deref(), tokens)
    }

    fn thread_item(&mut self, &Item { offset, ref kind, .. }: &Item) -> Result<()> {
        match kind {
            ItemKind::Message { content } => self.block(Some(content), offset, Block::MESSAGE),
            ItemKind::Reasoning { content } => self.block(Some(content), offset, Block::REASONING),
            ItemKind::Prompt { content } => self.block(Some(content), offset, Block::PROMPT),
            ItemKind::Injected { origin, content } => {
                let origin = format!("injected ({})", text::one_line(origin, 40));
                self.injected_text(&origin, Some(content.as_json()), offset)
            }
            ItemKind::Rewritten { content } => {
                self.line(self.out.paint(NOTICE, "  ✎ an earlier message was rewritten"))?;
                self.block(Some(content), offset, Block::QUOTED)
            }
            ItemKind::Compaction { summary } => self.compaction(Some(summary), offset),
            ItemKind::ToolCall(call) => self.thread_call(call, false, offset),
            ItemKind::ToolResult(call) => self.thread_call(call, true, offset),
            ItemKind::ApprovalRequested { summary, .. } => {
                self.each(summary, offset, Block::REQUEST)
            }
            ItemKind::ApprovalDecided { summary, .. } => {
                self.each(summary, offset, Block::DECISION)
            }
            ItemKind::Interrupt { content } => {
                self.block(Some(content), offset, Block::aside("  ? interrupt: "))
            }
            ItemKind::Resume { content } => {
                self.block(Some(content), offset, Block::aside("  ? resumed with: "))
            }
            ItemKind::Error { name, content } => {
                self.line(
                    self.out.paint(BAD, format_args!("  ✗ {} raised", text::one_line(name, 60))),
                )?;
                self.block(Some(content), offset, Block::ERROR)
            }
            ItemKind::Subgraph(subgraph) => self.subgraph(subgraph, UNDER_TURN),
        }
    }

    fn each(&mut self, texts: &[String], offset: Offset, block: Block<'_>) -> Result<()> {
        texts.iter().try_for_each(|it| self.block(Some(&JsonBuf::from(it.as_str())), offset, block))
    }

    fn thread_call(&mut self, call: &Call, is_only_result: bool, offset: Offset) -> Result<()> {
        let has_failed = call.is_error || call.outcome == Outcome::Raised;
        self.call_heading(
            call.name.as_deref(),
            call.arguments.as_ref(),
            is_only_result,
            has_failed,
        )?;
        call.subgraphs.iter().try_for_each(|subgraph| self.subgraph(subgraph, UNDER_CALL))?;
        self.remark(match call.outcome {
            Outcome::Pending => NO_RESULT_YET,
            Outcome::Waiting => "held up by an interrupt",
            Outcome::Raised => "no result: the tool raised an exception",
            Outcome::Unknown => UNKNOWN_OUTCOME,
            Outcome::NotRun => NOT_RUN,
            Outcome::Answered => {
                let offset = call.result_offset.unwrap_or(offset);
                return self.result(call.result.as_ref(), offset, call.is_error);
            }
        })
    }

    fn subgraph(&mut self, subgraph: &Subgraph, margin: &str) -> Result<()> {
        self.indented(margin, |page| {
            let name = text::one_line(&subgraph.name, 60);
            page.line(page.out.paint(TOOL, format_args!("subgraph {name}")))?;
            page.run(&subgraph.run, Tokens::default())
        })
    }
}
