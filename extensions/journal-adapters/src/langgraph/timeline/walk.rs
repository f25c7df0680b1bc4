//! Going through a thread's steps in order, and putting what is new in each into turns.

use std::collections::{HashMap, HashSet};

use journal_core::JsonBuf;

use super::drafts::{
    CallDraft, CallIndex, Calls, Draft, Part, Standing, SubgraphDraft, answer, pending,
};
use super::known::{Branch, Novelty};
use super::messages::{Messages, StoredMessage};
use super::responses::{Response, Responses};
use super::runs::{SubgraphRun, live_ids, subgraph_runs};
use super::steps::{Place, START, Step, Steps};
use super::tasks::{Exchange, Task, holds_conversation, is_final};
use super::turns::{ItemKind, Outcome, Turn};
use crate::langgraph::entries::{Held, NodeId, TranscriptRef};
use crate::langgraph::values::Role;

/// Subgraphs that are nested deeper than this are left out.
const MAX_NESTING: usize = 64;

/// The turns and the responses of a thread.
pub fn walk<'a>(steps: &'a Steps<'a>) -> (Vec<Turn>, Vec<Response>) {
    let mut walk = Walk {
        steps,
        messages: Messages::new(steps),
        subgraphs: subgraph_runs(steps),
        calls: Calls::default(),
        responses: Responses::default(),
    };
    let (live, undone) = walk.outermost_graph();
    let last = live.len().saturating_sub(1);
    let live = live.into_iter().enumerate().map(|(index, draft)| (draft, false, index < last));
    let undone = undone.into_iter().filter(|it| !it.is_empty()).map(|draft| (draft, true, true));
    let mut drafts: Vec<_> = live.chain(undone).collect();
    drafts.sort_by_key(|(draft, ..)| draft.began);
    let finish = |(draft, undone, is_left): (Draft<'a>, bool, bool)| Turn {
        turn_id: None,
        usage: draft.tokens,
        run: draft.finish(is_left, &mut walk.calls, steps),
        undone,
    };
    let turns = drafts.into_iter().map(finish).collect();
    walk.count_responses_elsewhere();
    (turns, walk.responses.list)
}

struct Walk<'a> {
    steps: &'a Steps<'a>,
    messages: Messages<'a>,
    /// The runs of subgraphs that have not been reached.
    subgraphs: HashMap<(&'a str, &'a str), Vec<SubgraphRun<'a>>>,
    calls: Calls<'a>,
    responses: Responses,
}

/// One branch of a thread, as far as it has been walked.
struct Track<'a> {
    branch: Branch,
    /// The calls that have been made, by their ids, newest last.
    calls: HashMap<String, Vec<CallIndex>>,
    /// The interrupts and the errors of subgraphs. Each is written again by every graph around its own.
    passed_on: HashSet<String>,
    /// The turns before `draft`.
    earlier: Vec<Draft<'a>>,
    /// The current turn, or the subgraph that is being walked.
    draft: Draft<'a>,
    /// How many subgraphs deep the walk is.
    depth: usize,
}

impl<'a> Track<'a> {
    fn new(branch: Branch, at: At<'a>) -> Self {
        let (calls, passed_on, earlier) = Default::default();
        Self { branch, calls, passed_on, earlier, draft: Draft::new(at.id, at.place), depth: 0 }
    }

    fn begin_turn(&mut self, at: At<'a>) {
        let ended = std::mem::replace(&mut self.draft, Draft::new(at.id, at.place));
        self.earlier.extend(Some(ended).filter(|ended| !ended.is_empty()));
    }

    fn into_turns(mut self) -> Vec<Draft<'a>> {
        let is_shown =
            !self.draft.is_empty() || !matches!(self.draft.standing, Standing::Completed);
        self.earlier.extend(is_shown.then_some(self.draft));
        self.earlier
    }
}

/// Where the walk is.
#[derive(Clone, Copy)]
struct At<'a> {
    namespace: &'a str,
    id: &'a str,
    step: &'a Step,
    /// The task whose writes are being read.
    task: Option<Task<'a>>,
    place: Place,
}

impl<'a> At<'a> {
    fn new(namespace: &'a str, id: &'a str, step: &'a Step) -> Self {
        Self { namespace, id, step, task: None, place: step.place }
    }
}

impl<'a> Walk<'a> {
    /// The turns of the live branch, and those of all other branches.
    fn outermost_graph(&mut self) -> (Vec<Draft<'a>>, Vec<Draft<'a>>) {
        let Some(steps) = self.steps.namespaces.get("").map(|it| &it.steps) else {
            return Default::default();
        };
        let Some((id, first)) = steps.first_key_value() else { return Default::default() };
        let live_ids = live_ids(steps);
        let forks = self.forks(&live_ids);
        let mut live = Track::new(Branch::default(), At::new("", id, first));
        // Each abandoned branch, by the id of its last checkpoint so far.
        let mut abandoned = HashMap::<&str, Track<'a>>::new();
        for (id, step) in steps {
            let (at, tasks) = (At::new("", id, step), Task::all(self.steps, step));
            if !live_ids.contains(id.as_str()) {
                let track = step.parent_id().and_then(|parent| abandoned.remove(parent));
                let mut track = track.unwrap_or_else(|| Track::new(live.branch.clone(), at));
                self.checkpoint(&mut track, at);
                self.tasks(&mut track, at, &tasks);
                abandoned.insert(id, track);
                continue;
            }
            self.checkpoint(&mut live, at);
            let (left, kept): (Vec<_>, Vec<_>) = tasks
                .into_iter()
                .partition(|task| forks.contains(id.as_str()) && !task.is_update());
            if !left.is_empty() {
                let mut track = Track::new(live.branch.clone(), at);
                self.tasks(&mut track, at, &left);
                abandoned.insert(id, track);
            }
            self.tasks(&mut live, at, &kept);
        }
        let mut abandoned = Vec::from_iter(abandoned);
        abandoned.sort_by_key(|(last, _)| *last);
        (live.into_turns(), abandoned.into_iter().flat_map(|(_, it)| it.into_turns()).collect())
    }

    /// The live checkpoints whose tasks led to an abandoned branch, while the live one has a new input or an
    /// update in their place.
    fn forks(&self, live_ids: &HashSet<&str>) -> HashSet<&'a str> {
        let steps = self.steps;
        let is_from_tasks = |step: &Step| {
            steps.metadata(step, "source").is_none_or(|source| source.as_str() == Some("loop"))
        };
        let children = || steps.namespaces.get("").into_iter().flat_map(|it| &it.steps);
        let abandoned =
            children().filter(|(id, it)| !live_ids.contains(id.as_str()) && is_from_tasks(it));
        let parents: HashSet<_> = abandoned.filter_map(|(_, step)| step.parent_id()).collect();
        let live = children().filter(|(id, _)| live_ids.contains(id.as_str()));
        let fork_before = |(_, step): (_, &'a Step)| {
            step.parent_id().filter(|parent| parents.contains(parent) && !is_from_tasks(step))
        };
        live.filter_map(fork_before).collect()
    }

    /// Takes in what is new in a checkpoint's state, and then its input.
    fn checkpoint(&mut self, track: &mut Track<'a>, at: At<'a>) {
        if let Some(checkpoint) = &at.step.checkpoint {
            for history in
                checkpoint.histories().iter().filter(|it| holds_conversation(&it.channel))
            {
                history.seed.iter().for_each(|seed| self.held(track, at, seed));
                history.writes.iter().for_each(|(_, node)| self.written(track, at, *node));
            }
            for (_, held) in checkpoint.channels.iter().filter(|(it, _)| holds_conversation(it)) {
                self.held(track, at, held);
            }
        }
        if let Some(input) = at.step.value_of(START) {
            // A copy of the checkpoint that has the input goes on with the same turn.
            let is_same_turn = track.draft.input == Some(input)
                && matches!(track.draft.standing, Standing::Open(it) if it.value_of(START).is_some());
            if track.depth == 0 && !is_same_turn {
                track.begin_turn(at);
                track.draft.input = Some(input);
            }
            self.written(track, at, input);
        }
        let is_final = is_final(self.steps, at.step);
        track.draft.standing = if is_final { Standing::Completed } else { Standing::Open(at.step) };
    }

    /// Takes in what `tasks` did, and the subgraphs that ran from their step.
    fn tasks(&mut self, track: &mut Track<'a>, at: At<'a>, tasks: &[Task<'a>]) {
        let mut runs_by_task = HashMap::<_, Vec<_>>::new();
        for run in self.subgraphs.remove(&(at.namespace, at.id)).unwrap_or_default() {
            let has_run_it = |task: &Task<'_>| match run.task_id {
                Some(id) => task.id == id,
                None => task.node().as_deref() == Some(run.node),
            };
            match tasks.iter().position(has_run_it) {
                Some(index) => runs_by_task.entry(index).or_default().push(run),
                None => drop(self.subgraph(track, at, &run)),
            }
        }
        for (index, task) in tasks.iter().enumerate() {
            let runs = runs_by_task.remove(&index).unwrap_or_default();
            self.task(track, At { task: Some(*task), ..at }, *task, &runs);
        }
    }

    fn task(
        &mut self,
        track: &mut Track<'a>,
        at: At<'a>,
        task: Task<'a>,
        runs: &[SubgraphRun<'a>],
    ) {
        let standings: Vec<_> = runs.iter().map(|run| self.subgraph(track, at, run)).collect();
        let Exchange { mut items, is_waiting } = task.exchange(!runs.is_empty());
        let asks_approval = matches!(items.last(), Some((_, it)) if matches!(it.kind, ItemKind::ApprovalRequested { .. }));
        // The interrupts of a subgraph are shown where they were raised, and so are their answers.
        if items.iter().any(|(id, _)| id.as_ref().is_some_and(|id| track.passed_on.contains(id))) {
            items.clear();
        }
        let waits_for_subgraph = runs.is_empty()
            || standings.iter().any(|standing| matches!(standing, Standing::Waiting { .. }));
        if is_waiting && (waits_for_subgraph || !items.is_empty()) {
            let sent = self.calls_with_ids(track, &task.call_ids());
            let is_before_start = asks_approval && sent.is_empty() && !items.is_empty();
            let calls = if sent.is_empty() { track.draft.calls().collect() } else { sent };
            track.draft.standing.add(Standing::Waiting { calls, is_before_start });
        }
        for (id, item) in items {
            track.passed_on.extend(id.filter(|_| track.depth > 0));
            track.draft.parts.push(Part::Item(item));
        }
        self.errors(track, task, &standings);
        // The input has been read from the checkpoint, if that is stored.
        let repeats_input = task.is_start() && at.step.value_of(START).is_some();
        for (node, place) in task.values() {
            match repeats_input {
                true => self.held(track, At { place, ..at }, &Held::Value(node)),
                false => self.written(track, At { place, ..at }, node),
            }
        }
    }

    /// Takes in the exceptions that a task raised. `subgraphs` tells how those that it ran have ended.
    fn errors(&mut self, track: &mut Track<'a>, task: Task<'a>, subgraphs: &[Standing<'a>]) {
        let errors = task.errors();
        let Some(last) = errors.last().map(|(error, _)| error.as_json().to_text().into_owned())
        else {
            return;
        };
        let is_canceled = last.starts_with("CancelledError(");
        let mut name = task.node().unwrap_or_else(|| "a node".to_owned());
        if let [index] = self.calls_with_ids(track, &task.call_ids())[..]
            && let Some(CallDraft { call, .. }) = self.calls.get_mut(index)
        {
            name = call.name.clone().unwrap_or(name);
            if task.has_failed() && !is_canceled && call.outcome == Outcome::Pending {
                call.outcome = Outcome::Raised;
            }
        }
        for (content, offset) in errors {
            let text = content.as_json().to_text();
            if !subgraphs.iter().any(|it| matches!(it, Standing::Failed(error) if *error == text)) {
                track.draft.push(offset, ItemKind::Error { name: name.clone(), content });
            }
        }
        if task.has_failed() {
            let standing = if is_canceled { Standing::Canceled } else { Standing::Failed(last) };
            track.draft.standing.add(standing);
        }
    }

    /// Walks one run of a subgraph, puts it under its call or into the turn, and returns how it stands.
    fn subgraph(
        &mut self,
        track: &mut Track<'a>,
        at: At<'a>,
        run: &SubgraphRun<'a>,
    ) -> Standing<'a> {
        if track.depth >= MAX_NESTING {
            self.steps.is_incomplete.set(true);
            return Standing::Completed;
        }
        let ((id, first), known_before) = (run.steps[0], track.branch.known.count());
        let outer = std::mem::replace(&mut track.draft, Draft::new(id, first.place));
        track.depth += 1;
        for &(id, step) in &run.steps {
            let at = At::new(run.namespace, id, step);
            self.checkpoint(track, at);
            self.tasks(track, at, &Task::all(self.steps, step));
        }
        track.depth -= 1;
        let draft = std::mem::replace(&mut track.draft, outer);
        let standing = draft.standing.clone();
        track.draft.tokens += draft.tokens;

        let name =
            run.steps.iter().find_map(|(_, step)| self.steps.metadata(step, "lc_agent_name"));
        let name = name.as_ref().and_then(|name| name.as_str()).unwrap_or(run.node).to_owned();
        let caller = self.caller_of(track, at, run, draft.prompt.as_ref());
        let subgraph = SubgraphDraft { name, namespace: run.namespace, draft };
        if let Some(call) = caller.and_then(|index| self.calls.get_mut(index)) {
            track.branch.known.set_aside_after(known_before);
            call.subgraphs.push(subgraph);
        } else if !subgraph.draft.is_empty() || !matches!(standing, Standing::Completed) {
            track.draft.has_reply |= subgraph.draft.has_reply;
            track.draft.parts.push(Part::Subgraph(subgraph));
        }
        standing
    }

    /// The call whose tool ran a subgraph.
    ///
    /// A task tells that by the calls that it was sent or has answered. If it has several, or has written
    /// nothing yet, the call is the one that has the subgraph's prompt as an argument.
    fn caller_of(
        &mut self,
        track: &Track<'a>,
        at: At<'a>,
        run: &SubgraphRun<'a>,
        prompt: Option<&JsonBuf>,
    ) -> Option<CallIndex> {
        let mut ids = at.task.map(|task| task.call_ids()).unwrap_or_default();
        if let Some(task) = at.task.filter(|_| ids.is_empty()) {
            let written =
                task.values().into_iter().flat_map(|(it, _)| self.messages.find(it, None));
            ids.extend(written.filter_map(|message| message.answers.clone()));
        }
        let mut candidates = self.calls_with_ids(track, &ids);
        candidates.retain(|index| self.calls.get(*index).is_some_and(|call| !call.has_result()));
        if let [only] = candidates[..] {
            return Some(only);
        }
        if candidates.is_empty() {
            candidates =
                self.calls.of(&track.draft, |call| at.task.is_none() || !call.has_result());
        }
        let draft_of = |index: &CallIndex| self.calls.get(*index);
        candidates.retain(|index| draft_of(index).is_some_and(|call| call.subgraphs.is_empty()));
        let was_given = |index: &&CallIndex| {
            draft_of(index).zip(prompt).is_some_and(|(call, it)| call.was_given(it))
        };
        let only = candidates.first().filter(|_| candidates.len() == 1 && run.node == "tools");
        candidates.iter().find(was_given).or(only).copied()
    }

    /// The calls of the current turn or subgraph that have these ids.
    fn calls_with_ids(&self, track: &Track<'a>, ids: &[String]) -> Vec<CallIndex> {
        let mut calls = self
            .calls
            .of(&track.draft, |it| it.call.call_id.as_ref().is_some_and(|id| ids.contains(id)));
        // Some models use the same ids in each response.
        calls.split_off(calls.len().saturating_sub(ids.len()))
    }

    /// Takes in the messages that are new in what a channel holds.
    fn held(&mut self, track: &mut Track<'a>, at: At<'a>, held: &Held) {
        let nodes = match held {
            Held::Value(node) => vec![*node],
            Held::Transcript(pointer) => self.new_entries(&mut track.branch, at, pointer),
        };
        for node in nodes {
            let mut messages = self.messages.find(node, Some(&mut track.branch.visited));
            // A summary is first in the state, but was made after the prompt that is new beside it.
            if track.draft.has_reply
                && messages.first().is_some_and(|first| first.is_summary())
                && let Some(prompt) =
                    messages.iter().position(|it| it.role == Role::User && !it.is_summary())
            {
                messages[..=prompt].rotate_left(1);
            }
            for message in messages {
                let novelty = track.branch.known.add_held(&message);
                self.message(track, at, &message, &novelty);
            }
        }
    }

    /// The values of a transcript's entries that the branch has not read.
    fn new_entries(&self, branch: &mut Branch, at: At<'a>, pointer: &TranscriptRef) -> Vec<NodeId> {
        let Some(namespace) = self.steps.namespaces.get(at.namespace) else { return Vec::new() };
        let read = branch.heads.insert((at.namespace.to_owned(), pointer.id.clone()), pointer.head);
        match read.zip(namespace.transcripts.get(&pointer.id)) {
            Some((read, transcript)) => {
                let later = transcript.entries.range(read..).map(|(_, entry)| entry);
                later.take_while(|entry| entry.seq <= pointer.head).map(|it| it.value).collect()
            }
            None => namespace.transcripts.entries_of(pointer).iter().map(|it| it.value).collect(),
        }
    }

    /// Takes in the messages of a write or an input.
    fn written(&mut self, track: &mut Track<'a>, at: At<'a>, node: NodeId) {
        let messages = self.messages.find(node, None);
        for (message, novelty) in messages.iter().zip(track.branch.known.add_written(&messages)) {
            self.message(track, at, message, &novelty);
        }
    }

    fn message(
        &mut self,
        track: &mut Track<'a>,
        at: At<'a>,
        message: &StoredMessage,
        novelty: &Novelty,
    ) {
        let offset = message.offset;
        match (novelty, message.role) {
            (Novelty::Known(_), _) => {}
            (Novelty::Rewritten, _) => {
                if !message.texts.is_empty() {
                    track.draft.push(offset, ItemKind::Rewritten { content: message.text() });
                }
                self.add_calls(track, message, true);
            }
            (Novelty::New, Role::User) => self.human_message(track, at, message),
            (Novelty::New, Role::System) => {
                let origin = message.source.clone().unwrap_or_else(|| "system".to_owned());
                track.draft.push(offset, ItemKind::Injected { origin, content: message.text() });
            }
            (Novelty::New, Role::Tool) => self.result(track, message),
            (Novelty::New, Role::Assistant | Role::Reasoning) => {
                track.draft.has_reply = true;
                for (role, text) in &message.texts {
                    let content = text.as_str().into();
                    let kind = match role {
                        Role::Reasoning => ItemKind::Reasoning { content },
                        _ if at.task.is_some_and(|task| task.is_update()) => {
                            ItemKind::Injected { origin: "update_state".to_owned(), content }
                        }
                        _ => ItemKind::Message { content },
                    };
                    track.draft.push(offset, kind);
                }
                self.add_calls(track, message, false);
            }
        }
        track.draft.tokens += self.responses.add(message, novelty, at.id, at.place);
    }

    /// A human message is a prompt only if the caller gave it. Middleware and nodes write them too.
    fn human_message(&mut self, track: &mut Track<'a>, at: At<'a>, message: &StoredMessage) {
        let (draft, content) = (&mut track.draft, message.text());
        let node = at.task.filter(|task| !task.speaks_for_caller());
        let kind = match (message.source.as_deref(), node) {
            _ if message.is_summary() => ItemKind::Compaction { summary: content },
            (Some(source), _) => ItemKind::Injected { origin: source.to_owned(), content },
            _ if draft.prompt.is_none() && !draft.has_reply => {
                if draft.is_empty() && track.depth == 0 {
                    (draft.began, draft.place) = (at.id, at.place);
                }
                draft.prompt = Some(content);
                return;
            }
            (None, Some(task)) => ItemKind::Injected {
                origin: task.node().unwrap_or_else(|| "node".to_owned()),
                content,
            },
            (None, None) if track.depth > 0 => ItemKind::Prompt { content },
            (None, None) => {
                // The run goes on in the new turn, so the old turn is over unless a call lacks its result.
                let mut standing = Standing::Open(at.step);
                if matches!(draft.standing, Standing::Open(_) | Standing::Waiting { .. })
                    && self.calls.of(draft, |call| !call.has_result()).is_empty()
                {
                    standing = std::mem::replace(&mut draft.standing, Standing::Completed);
                }
                track.begin_turn(at);
                (track.draft.prompt, track.draft.standing) = (Some(content), standing);
                return;
            }
        };
        draft.push(message.offset, kind);
    }

    fn add_calls(&mut self, track: &mut Track<'a>, message: &StoredMessage, is_rewritten: bool) {
        for requested in &message.calls {
            let same_id = track.calls.entry(requested.id.clone().unwrap_or_default()).or_default();
            if !is_rewritten || same_id.is_empty() {
                let index = self.calls.add(requested, message.offset);
                same_id.push(index);
                track.draft.parts.push(Part::Call(index));
            }
        }
    }

    fn result(&mut self, track: &mut Track<'a>, message: &StoredMessage) {
        track.draft.has_reply = true;
        let same_id = track.calls.get(message.answers.as_deref().unwrap_or_default());
        let is_waiting =
            |index: &&CallIndex| self.calls.get(**index).is_some_and(|it| !it.has_result());
        let waiting = same_id.and_then(|calls| calls.iter().rfind(is_waiting)).copied();
        if let Some(draft) = waiting.and_then(|index| self.calls.get_mut(index)) {
            return answer(&mut draft.call, message);
        }
        let mut call = pending(message.name.clone(), message.answers.clone());
        answer(&mut call, message);
        track.draft.push(message.offset, ItemKind::ToolResult(call));
    }

    /// Counts the responses that are no part of the conversation, such as one in a tool's artifact or in a `Send`.
    fn count_responses_elsewhere(&mut self) {
        let first = self.steps.namespaces.values().find_map(|it| it.steps.keys().next());
        for (&node, &place) in &self.steps.places {
            if let Some(message) = self.messages.at(node) {
                self.responses.add(
                    &message,
                    &Novelty::Known(None),
                    first.map_or("", |it| it),
                    place,
                );
            }
        }
    }
}
