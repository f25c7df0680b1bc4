//! The worker of one session. It keeps nothing of its own: each step is chosen from what the journal
//! holds, so a new process goes on exactly where the last one stopped.
//!
//! The journal's calls block until their records are durable, so each runs in `block_in_place`.

use journal_checkpoint::folds::{Context, ContextItemType};
use journal_checkpoint::{
    AgentEvent, AppendOptions, Due, Error, Journal, JsonBuf, Keep, OpenCall, Projection, Turns,
    json,
};
use tokio::sync::{Notify, broadcast};
use tokio::task::block_in_place;

use crate::script::{self, Model};
use crate::{Result, request};

/// With more items than this, the context is compacted.
const MAX_ITEMS: usize = 11;

pub struct Agent {
    journal: Journal,
    turns: Turns,
    context: Projection<Context>,
    model: Model,
}

impl Agent {
    /// Gets the context back, and lets the journal settle what the last process left open.
    pub fn resume(journal: Journal, words: broadcast::Sender<String>) -> Result<Self> {
        let mut context = Projection::resume(&journal, Context)?;
        let calls = context.interrupted().calls.into_iter();
        let safe = calls.filter(|call| script::is_safe_to_repeat(&text(&call.name)));
        context.close_interrupted(&Keep::TurnsRepeating(safe.map(|call| call.offset).collect()))?;
        if context.state().state.is_empty() {
            journal.append(AgentEvent::state("system", "You look after a web site."))?;
        }
        let (turns, model) = (Turns::new(&journal), Model::new(&journal, words));
        Ok(Self { journal, turns, context, model })
    }

    /// Works whenever there is something to do, and otherwise waits for the user's next command.
    pub async fn run(mut self, has_news: &Notify) -> Result<()> {
        loop {
            if let Due::Skipped(why) = block_in_place(|| self.context.save_if_due())? {
                eprintln!("the context was not saved: {why}");
            }
            let open = self.context.interrupted();
            let (Some(turn), []) = (open.turns.first(), &open.approvals[..]) else {
                has_news.notified().await;
                continue;
            };
            let (turn, items) = (text(&turn.turn_id), &self.context.state().items);
            if let Some(call) = open.calls.first() {
                self.answer(&turn, call).await?;
            } else if items.last().is_some_and(|item| item.item_type == ContextItemType::Message) {
                self.complete(&turn)?;
            } else if items.len() > MAX_ITEMS {
                self.compact(&turn)?;
            } else {
                self.ask_model(&turn).await?;
            }
        }
    }

    async fn ask_model(&mut self, turn: &str) -> Result<()> {
        let seen = self.context.offset();
        let reply = self.model.stream(&request::build(self.context.state(), None)).await?;
        // The reply was paid for, even if its turn has been canceled meanwhile.
        let usage = AgentEvent::usage(turn, "scripted", json!({"output_tokens": reply.tokens}));
        block_in_place(|| self.journal.append(usage))?;

        let mut events = vec![AgentEvent::reasoning(turn, "Let me see.").with("signature", "c2ln")];
        events.extend(reply.text.map(|text| AgentEvent::message(turn, text)));
        for &(id, tool, arguments) in reply.calls {
            // The provider's prompt cache wants the arguments back exactly as it wrote them.
            events.push(
                AgentEvent::tool_use(turn, id, tool, JsonBuf::verbatim(arguments)?).deferred(),
            );
            if script::needs_approval(tool) {
                events.push(AgentEvent::approval_requested(turn, id, tool));
            }
        }
        // This puts the reply before any message that the user sent while it streamed.
        self.add_to_turn(turn, events.into_iter().map(|event| event.seen_through(seen)))
    }

    /// Runs a call's tool if the journal lets it start, and stores the result.
    async fn answer(&mut self, turn: &str, call: &OpenCall) -> Result<()> {
        let result = match block_in_place(|| self.turns.start(call.offset)) {
            Ok(_) => call.result(script::run_tool(&self.journal, &text(&call.call_id)).await),
            Err(Error::NotAllowed(_)) => {
                let denial =
                    call.denial.map(|at| self.journal.latest()?.get(at)).transpose()?.flatten();
                let reason = denial.and_then(|it| Some(it.payload()?.get("reason")?.into()));
                call.result(format!("The user said no. {}", text(&reason)))
                    .with("outcome", "not_run")
            }
            Err(Error::TurnClosed) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        self.add_to_turn(turn, [result])
    }

    /// Has a summary stand in for all but the newest item. The rest of that item's response stays too.
    fn compact(&mut self, turn: &str) -> Result<()> {
        let context = self.context.state();
        let summary = self.model.summarize(&request::build(context, Some("Sum this up.")));
        let newest = context.items.last().map(|item| item.offset);
        self.add_to_turn(turn, [AgentEvent::compaction(summary, newest)])
    }

    /// Ends the turn, unless something has come since the context was read. The user may have added a
    /// message, and then the model is asked again.
    fn complete(&self, turn: &str) -> Result<()> {
        let end = [AgentEvent::turn_completed(turn, json!({}))];
        let unchanged = AppendOptions::default().expect(self.context.offset());
        match block_in_place(|| self.journal.append_with(end, unchanged)) {
            Err(error) if error.code() != "conflict" => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Stores events as one batch, or drops them if their turn has been canceled or undone.
    fn add_to_turn(
        &mut self,
        turn: &str,
        events: impl IntoIterator<Item = AgentEvent>,
    ) -> Result<()> {
        match block_in_place(|| {
            self.turns.append_while_open(turn, events, AppendOptions::default())
        }) {
            Ok(_) | Err(Error::TurnClosed) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

pub fn text(value: &Option<JsonBuf>) -> String {
    value.as_ref().map(|value| value.as_json().to_text().into_owned()).unwrap_or_default()
}
