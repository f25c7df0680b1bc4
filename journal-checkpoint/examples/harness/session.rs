//! What a user can do to a session. Each command is one append that is safe to send twice, and then the
//! worker is woken.

use std::sync::Arc;

use journal_checkpoint::serde_json::Value;
use journal_checkpoint::{
    AgentEvent, AppendOptions, Error, Journal, MAIN_BRANCH, Offset, Options, Projection, Store,
    Turns, Undo, json,
};
use serde::Deserialize;
use tokio::sync::{Mutex, Notify, broadcast};
use tokio::task::block_in_place;

use crate::Result;
use crate::agent::{Agent, text};
use crate::cost::Cost;

/// The client makes up each `key`, and sends the same one again if it gets no answer. The key of a
/// prompt is also the id of its turn.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Command {
    Prompt {
        key: String,
        text: String,
    },
    /// Replaces the last prompt, and all that came of it.
    Edit {
        key: String,
        text: String,
    },
    /// Adds a message to a turn that is under way.
    Steer {
        key: String,
        turn: String,
        text: String,
    },
    Decide {
        request: Offset,
        decision: String,
        reason: Option<String>,
    },
    Cancel {
        turn: String,
    },
    Status,
}

pub struct Session {
    journal: Journal,
    views: Mutex<(Turns, Projection<Cost>)>,
    has_news: Notify,
    /// The model's words, as they stream.
    pub words: broadcast::Sender<String>,
}

impl Session {
    /// Opens a session, and starts its worker.
    pub fn open(store: &Store, id: &str) -> Result<Arc<Self>> {
        let (journal, words) = (store.open(id, Options::default())?, broadcast::Sender::new(256));
        let agent = Agent::resume(journal.clone(), words.clone())?;
        let views = Mutex::new((Turns::new(&journal), Projection::resume(&journal, Cost)?));
        let session = Arc::new(Self { journal, views, has_news: Notify::new(), words });
        let shared = session.clone();
        tokio::spawn(async move {
            if let Err(error) = agent.run(&shared.has_news).await {
                eprintln!("the worker of {} has stopped: {error}", shared.journal.id());
            }
        });
        Ok(session)
    }

    pub async fn handle(&self, command: Command) -> Value {
        let (turns, cost) = &mut *self.views.lock().await;
        let answer = block_in_place(|| self.carry_out(command, turns, cost));
        self.has_news.notify_one();
        answer.unwrap_or_else(|error| match error {
            Error::AlreadyDecided { decision, .. } => {
                json!({"error": error.code(), "decision": decision})
            }
            _ => json!({"error": error.code(), "message": error.to_string()}),
        })
    }

    fn carry_out(
        &self,
        command: Command,
        turns: &mut Turns,
        cost: &mut Projection<Cost>,
    ) -> Result<Value, Error> {
        let once = |key: &str| AppendOptions::default().key(key);
        match command {
            Command::Prompt { key, text: prompt } => {
                if turns.interrupted()?.turns.iter().any(|open| text(&open.turn_id) != key) {
                    return Ok(
                        json!({"error": "busy", "message": "steer or cancel the open turn"}),
                    );
                }
                self.journal.append_with([AgentEvent::turn_started(&key, prompt)], once(&key))?;
            }
            Command::Edit { key, text } => {
                turns.undo(
                    Undo::last_turn().key(&key).then([AgentEvent::turn_started(&key, text)]),
                )?;
            }
            Command::Steer { key, turn, text } => {
                turns.append_while_open(&turn, [AgentEvent::injected(&turn, text)], once(&key))?;
            }
            Command::Decide { request, decision, reason } => {
                turns.decide(request, decision, reason.as_deref())?;
            }
            Command::Cancel { turn } => {
                turns.cancel(MAIN_BRANCH, &turn)?;
            }
            Command::Status => {}
        }
        let _ = cost.save_if_due()?;
        // The projection may have read records that the worker is still syncing. If a crash lost those, an
        // offset in this answer would come to name another record.
        self.journal.sync()?;
        Ok(json!({"open": cost.interrupted(), "tokens": cost.state().tokens}))
    }
}
