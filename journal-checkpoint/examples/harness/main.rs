//! A whole harness: `cargo run -p journal-checkpoint --example harness`.
//!
//! `agent` is the part to copy. `script` stands in for the model and the tools, and this file for the
//! user. Given a directory, it runs there once, and prints each request to the model and each use of a
//! tool. Kill it at any moment and run it again: `cargo xtask harness` does, hundreds of times.

mod agent;
mod budget;
mod request;
mod script;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use journal_checkpoint::{Options, law};

use crate::agent::{Agent, Stop};

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// The exit code of a run that stops to wait for a person.
const WAITING: u8 = 3;

/// What the user does. Each run goes through it from the top: a prompt that was sent before is
/// recognised by its key, and is not stored again.
fn converse(base: &Path) -> Result<ExitCode> {
    let store = journal_checkpoint::store(base);
    let mut agent = Agent::open(&store, "run-42", Options::default())?;
    if let Some(request) = agent.waiting_for() {
        eprintln!("user: I allow it");
        agent.decide(request, "allow")?;
    }
    let prompts = [
        ("t1", "Why is this page blank?", Some(script::PICTURE)),
        ("t2", "Delete the build folder", None),
        ("t3", "Rewrite it all in COBOL", None),
        ("t4", "Is it still blank?", Some(script::PICTURE)),
    ];
    for (key, prompt, picture) in prompts {
        agent.prompt(key, prompt, picture)?;
        if agent.last_turn().is_some_and(|turn| turn != key) {
            continue;
        }
        if agent.work()? == Stop::Waiting {
            eprintln!("(the process ends, and the turn waits for an approval)");
            return Ok(ExitCode::from(WAITING));
        }
        if key == "t3" {
            eprintln!("user: no, undo that");
            agent.undo()?;
        }
    }
    eprintln!("{} tokens were spent, the undone turn's too", agent.spent()?);

    // This belongs in a test: wherever its state is saved, the fold ends in the same one.
    law::check_records(&budget::Spent, &store.reader("run-42")?.read_all(..)?)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> Result<ExitCode> {
    if let Some(base) = std::env::args_os().nth(1) {
        return converse(base.as_ref());
    }
    let base = tempfile::tempdir()?;
    for expected in [WAITING, 0] {
        let mut run = Command::new(std::env::current_exe()?);
        let status = run.arg(base.path()).stdout(Stdio::null()).status()?;
        if status.code() != Some(expected.into()) {
            return Err(format!("a run ended with {status}").into());
        }
    }
    Ok(ExitCode::SUCCESS)
}
