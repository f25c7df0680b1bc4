//! The main job, on the sample session.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::binary;

pub fn run() -> Result<()> {
    let journal = binary::build(&[])?;
    let scratch = tempfile::tempdir()?;
    for sample in ["session.jsonl", "interrupted.jsonl"] {
        fs::copy(
            binary::root().join("journal-cli/samples").join(sample),
            scratch.path().join(sample),
        )?;
    }
    let step = |about: &str, args: &str, exit_code| {
        println!("\n# {about}\n$ journal {args}");
        let mut command = Command::new(&journal);
        command.args(args.split(' ')).current_dir(&scratch).env("RAXOL_SESSIONS_DIR", "sessions");
        let status = command.env_remove("JOURNAL_DB").status()?;
        ensure!(status.code() == Some(exit_code), "expected exit code {exit_code}, got {status}");
        Ok(())
    };
    step("Two turns of an agent's work, durable on return.", "append demo session.jsonl", 0)?;
    step(
        "Save a state, so that a restore need not read those turns.",
        "checkpoint demo --fold summary",
        0,
    )?;
    step(
        "A third turn starts, and the agent dies during a tool call.",
        "append demo interrupted.jsonl",
        0,
    )?;
    step("The state again: the snapshot, plus the records after it.", "restore demo", 0)?;
    step(
        "End what the crash left open. The call is marked \"outcome unknown\".",
        "resume demo --close",
        0,
    )?;
    step("Walk the hash chain. Keep this head elsewhere to pin the history.", "verify demo", 0)?;

    let segment = scratch.path().join("sessions/demo/journal/000001.jsonl");
    fs::write(
        &segment,
        fs::read_to_string(&segment)?.replace("0 passed; 1 failed", "1 passed; 0 failed"),
    )?;
    step("Someone edits the stored file to hide a failed test. It shows.", "verify demo", 3)
}
