//! A small harness that is killed and resumes: `cargo run -p journal-checkpoint --example harness`.
//!
//! It runs itself twice. The first run dies during a tool call; the second picks up from the
//! checkpoint, ends what was left open, and goes on.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use journal_checkpoint::{
    AgentEvent, Body, Due, Fold, Journal, LoadError, Options, Projection, Reason, Record,
    close_interrupted, json, law,
};
use serde::{Deserialize, Serialize};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// What the harness would send to its model.
#[derive(Default)]
struct Context {
    messages: Vec<(Role, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Role {
    User,
    Assistant,
    Tool,
}

/// What a checkpoint stores: the same, with no API key in it.
#[derive(Serialize, Deserialize)]
struct Saved {
    redacted_messages: Vec<(Role, String)>,
}

struct Harness;

impl Fold for Harness {
    type State = Context;
    type Snapshot = Saved;

    fn name(&self) -> &str {
        "example-harness"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Context {
        Context::default()
    }

    fn apply(&self, context: &mut Context, record: &Record) {
        let (role, text) = match record.body() {
            Body::TurnStarted { prompt } => (Role::User, prompt),
            Body::Message { content } => (Role::Assistant, content),
            Body::ToolResult { result, .. } => (Role::Tool, result),
            _ => return,
        };
        context.messages.extend(text.map(|text| (role, text.to_text().into_owned())));
    }

    fn save(&self, context: &Context) -> Saved {
        let redact = |text: &str| {
            let words =
                text.split(' ').map(|word| if word.starts_with("sk-") { "[key]" } else { word });
            words.collect::<Vec<_>>().join(" ")
        };
        Saved {
            redacted_messages: context
                .messages
                .iter()
                .map(|(role, text)| (*role, redact(text)))
                .collect(),
        }
    }

    fn load(&self, saved: Saved) -> Result<Context, LoadError> {
        Ok(Context { messages: saved.redacted_messages })
    }
}

/// One turn, with a stand-in for the model: it always calls `tool`.
fn turn(journal: &Journal, prompt: &str, tool: fn() -> &'static str) -> Result<()> {
    let id = &format!("t{}", journal.last_offset());
    journal.append(AgentEvent::turn_started(id, prompt))?;
    // The call is durable before the tool runs, so that a crash can't hide it.
    journal.append(AgentEvent::tool_use(id, "c1", "shell", json!({ "task": prompt })))?;
    journal.append_many([
        AgentEvent::tool_result(id, "c1", "shell", tool()),
        AgentEvent::message(id, "Done."),
        AgentEvent::turn_completed(id, json!({ "output_tokens": 2 })),
    ])?;
    Ok(())
}

fn run(base: &Path) -> Result<()> {
    let journal = journal_checkpoint::store(base).open("run-42", Options::default())?;
    let mut view = Projection::resume(&journal, Harness)?;

    let Some(checkpoint) = view.started_from() else {
        println!("first run: a turn, a checkpoint, then death during a tool call");
        turn(&journal, "Read the config", || "the key is sk-made-up-123")?;
        view.checkpoint(Reason::Manual)?;
        return turn(&journal, "Deploy", || std::process::exit(9));
    };
    println!("second run: resumed from the checkpoint at offset {}", checkpoint.offset);
    for call in close_interrupted(&journal)?.calls {
        println!("the call at offset {} may or may not have run", call.offset);
    }
    turn(&journal, "Check whether it deployed", || "version 2 is live")?;
    if let Due::Skipped(why) = view.checkpoint_if_due()? {
        println!("no checkpoint was written: {why}");
    }
    for (role, text) in &view.state().messages {
        println!("  {role:?}: {text}");
    }

    // This belongs in a test: wherever a checkpoint is taken, the fold ends in the same snapshot.
    let history = journal.read_all(..)?;
    Ok(law::check(&Harness, history.iter().filter(|record| !record.is_checkpoint()))?)
}

fn main() -> Result<()> {
    if let Some(base) = std::env::args_os().nth(1) {
        return run(base.as_ref());
    }
    let base = tempfile::tempdir()?;
    for expected in [9, 0] {
        let status = Command::new(std::env::current_exe()?).arg(base.path()).status()?;
        if status.code() != Some(expected) {
            return Err(format!("a run ended with {status}").into());
        }
    }
    Ok(())
}
