//! The agent's loop. It keeps nothing of its own: each step is chosen from what the journal holds, so
//! a new process goes on exactly where the last one stopped.

use journal_checkpoint::folds::{Context, ContextItem, ContextItemType};
use journal_checkpoint::{
    AgentEvent, AppendOptions, Due, Journal, JsonBuf, Keep, Offset, Options, Parent, Projection,
    Relation, Store, json,
};

use crate::budget::Spent;
use crate::{Result, request, script};

/// With more items than this, the context is compacted.
const MAX_ITEMS: usize = 9;
const MAX_TOKENS: u64 = 10_000;

pub struct Agent {
    store: Store,
    journal: Journal,
    context: Projection<Context>,
    spent: Projection<Spent>,
}

/// Why the agent has stopped working.
#[derive(PartialEq)]
pub enum Stop {
    Done,
    Waiting,
}

impl Agent {
    pub fn open(store: &Store, session: &str, options: Options) -> Result<Self> {
        let journal = store.open(session, options)?;
        let mut context = Projection::resume(&journal, Context)?;
        // The turns go on. A call that may have run gets a result that says so.
        for call in context.close_interrupted(&Keep::Turns)?.calls {
            eprintln!("the call at offset {} may or may not have run", call.offset);
        }
        if context.state().state.is_empty() {
            journal.append(AgentEvent::state("system", "You look after a web site."))?;
        }
        let spent = Projection::resume(&journal, Spent)?;
        Ok(Self { store: store.clone(), journal, context, spent })
    }

    /// Starts the turn `key`, unless that has been done before.
    pub fn prompt(&mut self, key: &str, text: &str, picture: Option<&[u8]>) -> Result<()> {
        let mut start = AgentEvent::turn_started(key, text);
        if let Some(picture) = picture {
            start = start.with("picture", self.journal.put_blob(picture, Some("image/png"))?);
        }
        if !self.journal.append_with([start], AppendOptions::default().key(key))?.is_repeated() {
            eprintln!("user: {text}");
        }
        self.context.catch_up()?;
        Ok(())
    }

    /// The turn of the newest item.
    pub fn last_turn(&self) -> Option<String> {
        Some(self.context.state().items.last()?.turn_id.as_ref()?.as_json().to_text().into_owned())
    }

    /// The request for approval that the agent waits on.
    pub fn waiting_for(&self) -> Option<Offset> {
        Some(self.context.interrupted().approvals.first()?.offset)
    }

    pub fn decide(&mut self, request: Offset, decision: &str) -> Result<Offset> {
        Ok(self.context.decide(request, decision)?)
    }

    pub fn undo(&mut self) -> Result<Offset> {
        Ok(self.context.undo_turn()?.offset)
    }

    pub fn spent(&mut self) -> Result<u64> {
        Ok(self.spent.catch_up()?.tokens)
    }

    /// Takes steps until the turn ends, or needs a person.
    pub fn work(&mut self) -> Result<Stop> {
        loop {
            for due in [self.context.save_if_due()?, self.spent.save_if_due()?] {
                if let Due::Skipped(why) = due {
                    eprintln!("a state was not saved: {why}");
                }
            }
            let open = self.context.interrupted();
            let Some(turn) = self.last_turn().filter(|_| !open.turns.is_empty()) else {
                return Ok(Stop::Done);
            };
            if !open.approvals.is_empty() {
                return Ok(Stop::Waiting);
            } else if !open.calls.is_empty() {
                self.run_calls(&turn)?;
            } else if self.spent.state().tokens >= MAX_TOKENS {
                self.journal.append(AgentEvent::turn_canceled(&turn, "over budget"))?;
            } else if self.context.state().items.len() > MAX_ITEMS {
                self.compact()?;
            } else {
                self.ask_model(&turn)?;
            }
        }
    }

    /// Stores the model's whole reply at once, so that a crash leaves all of it or none.
    fn ask_model(&self, turn: &str) -> Result<()> {
        self.journal.append(AgentEvent::reserve("model"))?;
        let reply = script::reply(&request::build(&self.journal, self.context.state())?)?;
        let mut events = vec![
            AgentEvent::settle("model").with("tokens", reply.tokens),
            AgentEvent::reasoning(turn, "Let me see.").with("signature", reply.signature),
        ];
        for &(id, tool, arguments) in reply.calls {
            // The provider's prompt cache wants the arguments back exactly as it wrote them.
            events.push(AgentEvent::tool_use(turn, id, tool, JsonBuf::verbatim(arguments)?));
            if tool == "rm" {
                events.push(AgentEvent::approval_requested(turn, id, tool));
            }
        }
        if let Some(text) = reply.text {
            eprintln!("{}: {text}", self.journal.id());
            events.push(AgentEvent::message(turn, text));
            events.push(AgentEvent::turn_completed(turn, json!({"output_tokens": reply.tokens})));
        }
        self.journal.append_many(events)?;
        Ok(())
    }

    /// Runs the pending calls side by side. Each is durable by now, so a crash can't hide one.
    fn run_calls(&self, turn: &str) -> Result<()> {
        let open = self.context.interrupted().calls;
        let answer = |call: &ContextItem| -> Result<AgentEvent> {
            let field = |name| call.get(name).map(|it| it.to_text()).unwrap_or_default();
            let (id, tool) = (field("call_id"), field("name"));
            let result = |text| AgentEvent::tool_result(turn, &id, &tool, text);
            if open.iter().any(|open| open.offset == call.offset && open.not_run) {
                return Ok(result("The user refused.".to_owned()).with("outcome", "not_run"));
            }
            let output = script::run_tool(&id, &tool);
            Ok(result(if tool == "subagent" { self.delegate(&id)? } else { output }))
        };
        let results: Result<Vec<_>> = std::thread::scope(|scope| {
            let calls = self.context.state().pending_calls();
            let threads: Vec<_> = calls.map(|call| scope.spawn(move || answer(call))).collect();
            threads.into_iter().map(|thread| thread.join().or(Err("a tool panicked"))?).collect()
        });
        self.journal.append_many(results?)?;
        Ok(())
    }

    /// Has another agent do a part of the work, in a session that names this one as its parent.
    fn delegate(&self, call_id: &str) -> Result<String> {
        let parent = Parent::new(self.journal.id(), self.journal.last_offset(), Relation::Spawn);
        let session = format!("{}-{call_id}", self.journal.id());
        let mut helper = Self::open(&self.store, &session, Options::default().parent(parent))?;
        helper.prompt("t1", "Search the logs", None)?;
        helper.work()?;
        let answer = helper.context.state().items.last().and_then(|item| item.get("content"));
        Ok(answer.ok_or("the subagent gave no answer")?.to_text().into_owned())
    }

    /// Has a summary stand in for all but the model's last reply and what came after it.
    fn compact(&self) -> Result<()> {
        let context = self.context.state();
        let summary = script::summarize(&request::build(&self.journal, context)?);
        let last_reply =
            context.items.iter().rfind(|it| it.item_type == ContextItemType::Reasoning);
        eprintln!("(the context is compacted)");
        self.journal.append(AgentEvent::compaction(summary, last_reply.map(|item| item.offset)))?;
        Ok(())
    }
}
