//! Making printable parts of the turns of a LangGraph thread.

use journal_adapters::langgraph::timeline::{self, ItemKind, Outcome, Run, Subgraph};
use journal_core::{JsonBuf, Offset, Tokens};

use super::parts::{
    Argument, Call, End, Item, Kind, NO_RESULT_YET, NOT_RUN, Part, Status, Subagent, Turn,
    TurnName, UNKNOWN_OUTCOME,
};

/// `number` is that of the turn, if it is live.
pub fn part(number: u64, turn: &timeline::Turn) -> Part {
    run(TurnName::new(number, turn.undone), &turn.run, turn.usage)
}

fn run(name: TurnName, run: &Run, tokens: Tokens) -> Part {
    let prompt = Item::new(run.offset, Kind::Prompt, run.prompt.as_ref().map(JsonBuf::as_json));
    let mut items = Vec::from_iter([prompt].into_iter().chain(run.items.iter().flat_map(items)));
    items.retain(|item| !item.is_blank());
    let status = match run.status {
        timeline::Status::Completed => Status::Completed,
        timeline::Status::Canceled => Status::Canceled,
        timeline::Status::Error => Status::Failed,
        timeline::Status::Open => Status::Open,
        timeline::Status::Waiting => Status::Waiting,
    };
    let end = Some(End { status, reason: run.reason.clone(), tokens });
    Part::Turn(Turn { name, ts: run.ts, offset: run.offset, items, end })
}

fn items(&timeline::Item { offset, ref kind, .. }: &timeline::Item) -> Vec<Item> {
    let one = |kind, content: &JsonBuf| vec![Item::new(offset, kind, Some(content.as_json()))];
    let each = |kind: fn() -> Kind, texts: &[String]| {
        texts.iter().flat_map(|text| one(kind(), &text.as_str().into())).collect()
    };
    match kind {
        ItemKind::Message { content } => one(Kind::Message, content),
        ItemKind::Reasoning { content } => one(Kind::Reasoning, content),
        ItemKind::Prompt { content } => one(Kind::Prompt, content),
        ItemKind::Injected { origin, content } => one(Kind::Injected(origin.clone()), content),
        ItemKind::Rewritten { content } => {
            one(Kind::Notice('✎', "an earlier message was rewritten".to_owned()), content)
        }
        ItemKind::Compaction { summary } => one(Kind::compaction(), summary),
        ItemKind::ToolCall(it) => vec![call(offset, it, true)],
        ItemKind::ToolResult(it) => vec![call(offset, it, false)],
        ItemKind::ApprovalRequested { summary, .. } => each(|| Kind::REQUEST, summary),
        ItemKind::ApprovalDecided { summary, .. } => each(|| Kind::DECISION, summary),
        ItemKind::Interrupt { content } => one(Kind::Aside('?', "interrupt: "), content),
        ItemKind::Resume { content } => one(Kind::Aside('?', "resumed with: "), content),
        ItemKind::Error { name, content } => one(Kind::Raised(name.clone()), content),
        ItemKind::Subgraph(it) => vec![Item::new(offset, Kind::Subagent(subgraph(it)), None)],
    }
}

fn call(offset: Offset, call: &timeline::Call, has_call: bool) -> Item {
    let remark = match call.outcome {
        Outcome::Pending => Some(NO_RESULT_YET),
        Outcome::Waiting => Some("held up by an interrupt"),
        Outcome::Raised => Some("no result: the tool raised an exception"),
        Outcome::Unknown => Some(UNKNOWN_OUTCOME),
        Outcome::NotRun => Some(NOT_RUN),
        Outcome::Answered => None,
    };
    let result = call.result.as_ref().filter(|_| remark.is_none()).map(JsonBuf::as_json);
    let call = Call {
        name: call.name.clone().unwrap_or_else(|| "tool".to_owned()),
        arguments: has_call.then(|| Argument::all_in(call.arguments.as_ref())),
        has_failed: call.is_error || call.outcome == Outcome::Raised,
        remark,
        result_offset: call.result_offset,
        subagents: call.subgraphs.iter().map(subgraph).collect(),
    };
    Item::new(offset, Kind::Call(call.into()), result)
}

fn subgraph(subgraph: &Subgraph) -> Subagent {
    let parts = vec![run(TurnName::None, &subgraph.run, Tokens::default())];
    Subagent { heading: format!("subgraph {}", subgraph.name), parts }
}
