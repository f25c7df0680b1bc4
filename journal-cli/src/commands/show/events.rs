//! Making printable parts of the turns that agent events give.

use journal_checkpoint::folds::{self, ItemType, Outcome, TurnStatus};
use journal_core::{Json, JsonBuf, Offset};
use journal_import::Rewrite;

use super::entries::{Entry, Injected, is_only_compaction};
use super::parts::{
    Argument, Call, End, Item, Kind, NO_RESULT_YET, NOT_RUN, Part, Status, Turn, TurnName,
    UNKNOWN_OUTCOME, text_of,
};

/// `number` is that of the entry, if it is a live turn. `rewrites` are those of the session's transcript.
pub fn part(number: u64, entry: &Entry, rewrites: &[Rewrite]) -> Part {
    match *entry {
        Entry::Injected(ref text) => Part::Item(injected(text)),
        Entry::Rewind { offset, to } => {
            let rewrite = rewrites.iter().find(|rewrite| rewrite.rewinds.contains(&offset));
            let label = match (rewrite, to) {
                (Some(Rewrite { line, .. }), _) => {
                    format!("no undo: the source was rewritten from line {line}")
                }
                (None, Some(Offset::ZERO)) => "rewind to the start".to_owned(),
                (None, Some(offset)) => format!("rewind to offset {offset}"),
                (None, None) => "rewind to before the last turn".to_owned(),
            };
            Part::Rewind { offset, label }
        }
        Entry::Turn { ref turn, is_undone, tokens, injected: ref texts } => {
            let name = match !is_undone && is_only_compaction(turn) {
                true => TurnName::BetweenTurns,
                false => TurnName::new(number, is_undone),
            };
            let items = [prompt(turn.offset, &turn.prompt, &turn.extra)];
            let items = items.into_iter().chain(turn.items.iter().map(item));
            let mut items = Vec::from_iter(items.chain(texts.iter().map(injected)));
            items.retain(|item| !item.is_blank());
            items.sort_by_key(|item| item.offset);
            let reason = turn.reason.as_ref().map(|reason| text_of(reason.as_json()));
            let end = status(turn.status).map(|status| End { status, reason, tokens });
            Part::Turn(Turn { name, ts: turn.ts, offset: turn.offset, items, end })
        }
    }
}

fn status(status: TurnStatus) -> Option<Status> {
    match status {
        TurnStatus::Completed => Some(Status::Completed),
        TurnStatus::Canceled => Some(Status::Canceled),
        TurnStatus::Error => Some(Status::Failed),
        TurnStatus::Open => Some(Status::Open),
        _ => None,
    }
}

/// A prompt. If its `extra` fields have an `origin`, the user did not type it.
fn prompt(offset: Offset, prompt: &Option<JsonBuf>, extra: &Option<JsonBuf>) -> Item {
    let origin = extra.as_ref().and_then(|extra| origin(extra.as_json()));
    let kind = origin.map_or(Kind::Prompt, Kind::SentPrompt);
    Item::new(offset, kind, prompt.as_ref().map(JsonBuf::as_json)).with_attachments(extra.as_ref())
}

fn injected(Injected { offset, payload }: &Injected) -> Item {
    let kind = Kind::Injected(origin(payload.as_json()).unwrap_or_default());
    Item::new(*offset, kind, payload.as_json().get("content"))
}

/// Where injected text came from, such as `teammate reviewer`.
fn origin(fields: Json<'_>) -> Option<String> {
    let [origin, sender] = fields.pick(["origin", "sender"]).map(|it| it.map(Json::to_text));
    Some(origin?.into_owned() + &sender.map(|sender| format!(" {sender}")).unwrap_or_default())
}

fn item(item: &folds::Item) -> Item {
    let content = item.content.as_ref().map(JsonBuf::as_json);
    let field = |name| content?.get(name);
    let (kind, content) = match item.item_type {
        ItemType::Prompt | ItemType::Injected => {
            return prompt(item.offset, &item.content, &item.extra);
        }
        ItemType::ToolCall | ItemType::ToolResult => return call(item),
        ItemType::Message => (Kind::Message, content),
        ItemType::Reasoning => (Kind::Reasoning, content),
        ItemType::ApprovalRequested => (Kind::REQUEST, content),
        ItemType::ApprovalDecided => (Kind::DECISION, field("decision")),
        ItemType::Retry => (Kind::Aside('↻', "retry: "), field("reason")),
        ItemType::Compaction => (Kind::compaction(), field("summary")),
        _ => (Kind::Aside('·', ""), content),
    };
    Item::new(item.offset, kind, content).with_attachments(item.extra.as_ref())
}

fn call(item: &folds::Item) -> Item {
    let remark = match item.outcome {
        Some(Outcome::Unknown) => Some(UNKNOWN_OUTCOME),
        Some(Outcome::NotRun) => Some(NOT_RUN),
        Some(Outcome::Pending) => Some(NO_RESULT_YET),
        _ => None,
    };
    let has_call = item.item_type == ItemType::ToolCall;
    let call = Call {
        name: item.name.as_ref().map_or("tool".into(), |it| it.as_json().to_text().into_owned()),
        arguments: has_call.then(|| Argument::all_in(item.arguments.as_ref())),
        has_failed: item.is_error,
        remark,
        result_offset: item.result_offset,
        subagents: Vec::new(),
    };
    let result = item.result.as_ref().filter(|_| remark.is_none()).map(JsonBuf::as_json);
    Item::new(item.offset, Kind::Call(call.into()), result)
        .with_attachments(item.result_extra.as_ref())
}
