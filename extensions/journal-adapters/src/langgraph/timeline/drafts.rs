//! A turn while it is being put together. A call's result may still come in a later turn, or in a subgraph.

use std::collections::HashMap;

use journal_core::{JsonBuf, Offset, Tokens};

use super::messages::{RequestedCall, StoredMessage};
use super::steps::{Place, Step, Steps};
use super::tasks::next_nodes;
use super::turns::{Call, Item, ItemKind, Outcome, Run, Status, Subgraph};
use crate::langgraph::entries::NodeId;
use crate::langgraph::values::{Detail, plain_json};

/// The index of a call in [`Calls`].
pub type CallIndex = usize;

/// How a run stands after a step. Of what its tasks say, the one that is listed last here decides.
#[derive(Clone)]
pub enum Standing<'a> {
    Completed,
    /// The nodes of this step are still to run.
    Open(&'a Step),
    Canceled,
    /// The calls that are held up, and whether they are known not to have started.
    Waiting {
        calls: Vec<CallIndex>,
        is_before_start: bool,
    },
    Failed(String),
}

impl Standing<'_> {
    fn rank(&self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Open(_) => 1,
            Self::Canceled => 2,
            Self::Waiting { .. } => 3,
            Self::Failed(_) => 4,
        }
    }

    /// Takes in what one more task of the same step says.
    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Waiting { calls, .. }, Self::Waiting { calls: more, .. }) => calls.extend(more),
            (this, other) if other.rank() > this.rank() => *this = other,
            _ => {}
        }
    }
}

pub enum Part<'a> {
    Item(Item),
    Call(CallIndex),
    Subgraph(SubgraphDraft<'a>),
}

/// A turn, or one run of a subgraph.
pub struct Draft<'a> {
    /// The id of the checkpoint at which it begins.
    pub began: &'a str,
    pub place: Place,
    /// The graph's input, which stands in for a prompt.
    pub input: Option<NodeId>,
    pub prompt: Option<JsonBuf>,
    /// Whether the model or a tool has said something, after which a human message is no longer its prompt.
    pub has_reply: bool,
    pub parts: Vec<Part<'a>>,
    pub standing: Standing<'a>,
    /// What its responses used, with those of its subgraphs.
    pub tokens: Tokens,
}

impl<'a> Draft<'a> {
    pub fn new(began: &'a str, place: Place) -> Self {
        Self {
            began,
            place,
            input: None,
            prompt: None,
            has_reply: false,
            parts: Vec::new(),
            standing: Standing::Completed,
            tokens: Tokens::default(),
        }
    }

    pub fn push(&mut self, offset: Offset, kind: ItemKind) {
        self.parts.push(Part::Item(Item { offset, kind }));
    }

    pub fn calls(&self) -> impl Iterator<Item = CallIndex> {
        self.parts
            .iter()
            .filter_map(|it| if let Part::Call(call) = it { Some(*call) } else { None })
    }

    /// Whether it has nothing to show.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.prompt.is_none() && self.input.is_none()
    }

    /// The finished run. If it `is_left`, the thread has gone on without it.
    pub fn finish(self, is_left: bool, calls: &mut Calls<'a>, steps: &Steps<'_>) -> Run {
        let (status, reason) = match &self.standing {
            Standing::Completed => (Status::Completed, None),
            Standing::Open(step) => {
                let next = Some(next_nodes(steps, step).join(", ")).filter(|it| !it.is_empty());
                match is_left {
                    true => (Status::Canceled, next.map(|next| format!("left before {next}"))),
                    false => (Status::Open, next.map(|next| format!("next is {next}"))),
                }
            }
            Standing::Canceled => (Status::Canceled, None),
            Standing::Waiting { .. } if is_left => {
                (Status::Canceled, Some("its interrupt was never answered".to_owned()))
            }
            Standing::Waiting { .. } => (Status::Waiting, None),
            Standing::Failed(error) => (Status::Error, Some(error.clone())),
        };
        let is_over = !matches!(status, Status::Open | Status::Waiting);
        let without_result = |index| match &self.standing {
            Standing::Waiting { calls, is_before_start } if calls.contains(&index) => {
                match (is_left, is_before_start) {
                    (false, _) => Outcome::Waiting,
                    (true, true) => Outcome::NotRun,
                    (true, false) => Outcome::Unknown,
                }
            }
            _ if is_over => Outcome::Unknown,
            _ => Outcome::Pending,
        };
        let mut items = Vec::new();
        for part in self.parts {
            match part {
                Part::Item(item) => items.push(item),
                Part::Subgraph(subgraph) => {
                    let subgraph = subgraph.finish(is_over, calls, steps);
                    items.push(Item {
                        offset: subgraph.run.offset,
                        kind: ItemKind::Subgraph(subgraph),
                    });
                }
                Part::Call(index) => {
                    let Some(CallDraft { offset, mut call, subgraphs }) = calls.0.remove(&index)
                    else {
                        continue;
                    };
                    if call.outcome == Outcome::Pending {
                        call.outcome = without_result(index);
                    }
                    let subgraphs = subgraphs.into_iter();
                    call.subgraphs = subgraphs.map(|it| it.finish(is_over, calls, steps)).collect();
                    items.push(Item { offset, kind: ItemKind::ToolCall(call) });
                }
            }
        }
        let input = || Some(plain_json(&steps.value(self.input?)?, Detail::Whole));
        let Place { offset, time } = self.place;
        Run { offset, ts: time, prompt: self.prompt.or_else(input), status, reason, items }
    }
}

pub struct SubgraphDraft<'a> {
    pub name: String,
    pub namespace: &'a str,
    pub draft: Draft<'a>,
}

impl<'a> SubgraphDraft<'a> {
    fn finish(self, is_left: bool, calls: &mut Calls<'a>, steps: &Steps<'_>) -> Subgraph {
        let run = self.draft.finish(is_left, calls, steps);
        Subgraph { name: self.name, namespace: self.namespace.to_owned(), run }
    }
}

pub struct CallDraft<'a> {
    offset: Offset,
    pub call: Call,
    pub subgraphs: Vec<SubgraphDraft<'a>>,
}

impl CallDraft<'_> {
    pub fn has_result(&self) -> bool {
        self.call.outcome == Outcome::Answered
    }

    /// Whether one of its arguments is this text.
    pub fn was_given(&self, text: &JsonBuf) -> bool {
        let arguments = self.call.arguments.as_ref().and_then(|it| it.as_json().unwrap_verbatim());
        let text = text.as_json().as_str();
        arguments.is_some_and(|it| it.as_json().members().any(|(_, value)| value.as_str() == text))
    }
}

/// The calls of all drafts.
#[derive(Default)]
pub struct Calls<'a>(HashMap<CallIndex, CallDraft<'a>>);

impl<'a> Calls<'a> {
    pub fn add(&mut self, requested: &RequestedCall, offset: Offset) -> CallIndex {
        let arguments = requested.arguments.as_ref();
        let call = Call {
            arguments: arguments.and_then(|it| JsonBuf::verbatim(it.text()).ok()),
            ..pending(requested.name.clone(), requested.id.clone())
        };
        let index = self.0.len();
        self.0.insert(index, CallDraft { offset, call, subgraphs: Vec::new() });
        index
    }

    pub fn get(&self, index: CallIndex) -> Option<&CallDraft<'a>> {
        self.0.get(&index)
    }

    pub fn get_mut(&mut self, index: CallIndex) -> Option<&mut CallDraft<'a>> {
        self.0.get_mut(&index)
    }

    /// The calls of `draft` that pass `test`.
    pub fn of(&self, draft: &Draft<'_>, test: impl Fn(&CallDraft<'a>) -> bool) -> Vec<CallIndex> {
        draft.calls().filter(|index| self.get(*index).is_some_and(&test)).collect()
    }
}

/// A call that has no result yet.
pub fn pending(name: Option<String>, call_id: Option<String>) -> Call {
    Call {
        name,
        call_id,
        arguments: None,
        outcome: Outcome::Pending,
        result: None,
        result_offset: None,
        is_error: false,
        subgraphs: Vec::new(),
    }
}

/// Gives a call the result that a tool's message has.
pub fn answer(call: &mut Call, message: &StoredMessage) {
    (call.outcome, call.is_error) = (Outcome::Answered, message.is_error);
    (call.result, call.result_offset) = (Some(message.text()), Some(message.offset));
}
