//! What one task did: what it wrote, asked, was told and raised.

use journal_core::{JsonBuf, Offset};

use super::steps::{Place, START, Step, Steps};
use super::turns::{Item, ItemKind};
use crate::langgraph::entries::{NodeId, Write};
use crate::langgraph::values::{Detail, Value, plain_json};

const ERROR: &str = "__error__";
const INTERRUPT: &str = "__interrupt__";
const RESUME: &str = "__resume__";
/// The channel of the `Send`s that are to run next.
const SENDS: &str = "__pregel_tasks";
/// The id under which the parts of a caller's `Command` are written.
const CALLER: &str = "00000000-0000-0000-0000-000000000000";

/// Whether a channel's messages belong to the conversation. Those of the others are copies, or questions.
pub fn holds_conversation(channel: &str) -> bool {
    ![ERROR, INTERRUPT, RESUME, SENDS, START].contains(&channel)
}

/// The nodes that are to run from a checkpoint.
pub fn next_nodes(steps: &Steps<'_>, step: &Step) -> Vec<String> {
    let sends = step.value_of(SENDS).and_then(|sends| steps.value(sends));
    let sent = sends.iter().flat_map(Value::items).filter_map(|send| Some(parts_of(send)?.0));
    let mut nodes: Vec<_> = triggered_nodes(step).chain(sent).map(str::to_owned).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}

/// Whether a run ends with this step.
pub fn is_final(steps: &Steps<'_>, step: &Step) -> bool {
    let sends = step.value_of(SENDS).and_then(|sends| steps.node(sends));
    step.checkpoint.is_some()
        && triggered_nodes(step).next().is_none()
        && sends.is_none_or(|sends| sends.elements().next().is_none())
}

fn triggered_nodes(step: &Step) -> impl Iterator<Item = &str> {
    let channels = step.checkpoint.iter().flat_map(|checkpoint| &checkpoint.channels);
    channels.filter_map(|(name, _)| {
        name.strip_prefix("branch:to:").or((name == START).then_some(START))
    })
}

/// The node and the argument of a `Send`.
fn parts_of<'v, 'a>(send: &'v Value<'a>) -> Option<(&'v str, &'v Value<'a>)> {
    let [node, argument, ..] = send.object_fields()?.items() else { return None };
    Some((node.as_str()?, argument))
}

/// One task of a step.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    steps: &'a Steps<'a>,
    step: &'a Step,
    path: &'a str,
    pub id: &'a str,
    writes: &'a [(Write, Place)],
}

/// The interrupts of a task, and their answers.
#[derive(Default)]
pub struct Exchange {
    /// In order. An interrupt comes with its id, if it has one.
    pub items: Vec<(Option<String>, Item)>,
    /// Whether the last interrupt has no answer.
    pub is_waiting: bool,
}

impl<'a> Task<'a> {
    /// A step's tasks, in the order in which LangGraph applies their writes.
    pub fn all(steps: &'a Steps<'a>, step: &'a Step) -> Vec<Self> {
        let tasks = step.writes.iter();
        let mut tasks: Vec<_> =
            tasks.map(|((path, id), writes)| Self { steps, step, path, id, writes }).collect();
        tasks.sort_by_key(Self::is_update);
        tasks
    }

    /// Whether it is no task of the graph's, but a call of `update_state`.
    pub fn is_update(&self) -> bool {
        self.path.starts_with("~__interrupt__")
    }

    /// Whether what it writes may come from the caller: as an input, an update or the answer to an interrupt.
    /// A thread that was imported may have no paths to tell that by.
    pub fn speaks_for_caller(&self) -> bool {
        self.path.is_empty()
            || self.is_update()
            || self.is_start()
            || self.last(INTERRUPT).or(self.last(RESUME)).is_some()
    }

    /// Whether it hands a run's input on to the graph's channels.
    pub fn is_start(&self) -> bool {
        self.pulled_node() == Some(START)
    }

    fn pulled_node(&self) -> Option<&'a str> {
        self.path.split_once("~__pregel_pull, ").map(|(_, node)| node)
    }

    /// The `Send` that started it.
    fn send(&self) -> Option<Value<'a>> {
        let index = self.path.strip_prefix("~__pregel_push, ")?.split(',').next()?.parse().ok()?;
        let Value::Array(sends) = self.steps.top_of(self.step.value_of(SENDS)?)? else {
            return None;
        };
        self.steps.whole(sends.into_iter().nth(index)?)
    }

    /// The name of its node.
    pub fn node(&self) -> Option<String> {
        let sent = || Some(parts_of(&self.send()?)?.0.to_owned());
        self.pulled_node().map(str::to_owned).or_else(sent)
    }

    /// The ids of the tool calls that it was sent. LangChain's agents send a call, a list of calls, or a dict
    /// that has the call beside the state.
    pub fn call_ids(&self) -> Vec<String> {
        let send = self.send();
        let Some((_, argument)) = send.as_ref().and_then(parts_of) else { return Vec::new() };
        let calls = argument.items().iter().chain([argument.get("tool_call").unwrap_or(argument)]);
        let calls = calls.filter(|call| call.get("args").is_some());
        calls.filter_map(|call| call.text_at("id").map(str::to_owned)).collect()
    }

    /// What it wrote that may hold messages. A summary comes first, since the model was called after it.
    pub fn values(&self) -> Vec<(NodeId, Place)> {
        let mut writes: Vec<_> =
            self.writes.iter().filter(|(write, _)| holds_conversation(&write.channel)).collect();
        writes.sort_by_key(|(write, _)| write.channel != "_summarization_event");
        writes.into_iter().map(|(write, place)| (write.value, *place)).collect()
    }

    /// Whether it ran to its end.
    pub fn is_finished(&self) -> bool {
        self.writes.iter().any(|(write, _)| write.position >= 0)
    }

    /// Each exception that it raised, with its record.
    pub fn errors(&self) -> Vec<(JsonBuf, Offset)> {
        let errors = self.written_to(ERROR);
        errors.map(|(error, offset)| (plain_json(&error, Detail::Whole), offset)).collect()
    }

    /// Whether its last try ended in an exception.
    pub fn has_failed(&self) -> bool {
        !self.is_finished() && self.last(ERROR) > self.last(INTERRUPT)
    }

    fn last(&self, channel: &str) -> Option<usize> {
        self.writes.iter().rposition(|(write, _)| write.channel == channel)
    }

    fn written_to(&self, channel: &'a str) -> impl Iterator<Item = (Value<'a>, Offset)> + use<'a> {
        let (steps, writes) = (self.steps, self.writes.iter());
        let writes = writes.filter(move |(write, _)| write.channel == channel);
        writes.filter_map(move |(write, place)| Some((steps.value(write.value)?, place.offset)))
    }

    /// Its interrupts and their answers. `ran_subgraph` tells that the caller's answer may be a subgraph's.
    pub fn exchange(&self, ran_subgraph: bool) -> Exchange {
        let mut asked = Vec::new();
        for (written, offset) in self.written_to(INTERRUPT) {
            let interrupts = written.items().iter().chain([&written]);
            for fields in interrupts.filter_map(Value::object_fields) {
                let kind = question(fields.get("value").unwrap_or(&Value::Nil));
                asked.push((fields.text_at("id").map(str::to_owned), Item { offset, kind }));
            }
        }
        if asked.is_empty() {
            return Exchange::default();
        }
        // A task's last write of answers lists all of them. Until it ends, only the caller's own write has one.
        let mut answers = Vec::new();
        let mut is_waiting = !self.is_finished() && !self.has_failed();
        let listed = self.written_to(RESUME).last();
        let given = listed.is_none().then(|| self.callers_answer()).flatten();
        if let Some((listed, offset)) = &listed {
            answers.extend(listed.items().iter().map(|value| (value, *offset)));
        } else if let Some((value, offset)) = given.as_ref().filter(|_| !ran_subgraph) {
            answers.push((value, *offset));
            is_waiting = false;
        }
        // A copy of a thread has only the last of a task's interrupts.
        let lost = (answers.len() + usize::from(is_waiting)).saturating_sub(asked.len());
        let mut answers =
            answers.into_iter().map(|(value, offset)| (None, Item { offset, kind: answer(value) }));
        let mut items: Vec<_> = answers.by_ref().take(lost).collect();
        for interrupt in asked {
            items.push(interrupt);
            items.extend(answers.next());
        }
        Exchange { items, is_waiting }
    }

    fn callers_answer(&self) -> Option<(Value<'a>, Offset)> {
        let (_, writes) = self.step.writes.iter().find(|((_, id), _)| id == CALLER)?;
        Self { writes, ..*self }.written_to(RESUME).last()
    }
}

/// An interrupt's value. LangChain's middleware asks about several calls at once, or about one.
fn question(value: &Value<'_>) -> ItemKind {
    let content = plain_json(value, Detail::Whole);
    let calls = match value.get("action_requests") {
        Some(calls) => calls.items(),
        None if value.text_at("type") == Some("tool_approval") => std::slice::from_ref(value),
        None => &[],
    };
    match calls.iter().map(describe_call).collect::<Option<Vec<_>>>() {
        Some(summary) if !summary.is_empty() => ItemKind::ApprovalRequested { summary, content },
        _ => ItemKind::Interrupt { content },
    }
}

/// The value that a run was resumed with.
fn answer(value: &Value<'_>) -> ItemKind {
    let content = plain_json(value, Detail::Whole);
    let decisions = value.get("decisions").map_or(std::slice::from_ref(value), Value::items);
    let describe = |decision: &Value<'_>| {
        let kind = decision.text_at("type");
        let kind = kind.filter(|it| ["approve", "edit", "reject", "respond"].contains(it))?;
        let edited = decision.get("edited_action").and_then(describe_call);
        let detail = edited.or_else(|| decision.text_at("message").map(str::to_owned));
        Some(detail.map_or(kind.to_owned(), |detail| format!("{kind}: {detail}")))
    };
    match decisions.iter().map(describe).collect::<Option<Vec<_>>>() {
        Some(summary) if !summary.is_empty() => ItemKind::ApprovalDecided { summary, content },
        _ => ItemKind::Resume { content },
    }
}

fn describe_call(call: &Value<'_>) -> Option<String> {
    Some(format!("{} {}", call.text_at("name")?, plain_json(call.get("args")?, Detail::Whole)))
}
