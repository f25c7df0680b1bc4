//! Killing the example harness at random moments. It must send its model what an unbroken run does.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use journal_checkpoint::{Body, check_snapshots};

use crate::binary;

/// The exit code with which the example stops to wait for an approval.
const WAITING: i32 = 3;
const UNKNOWN: &str = r#","result":"Outcome unknown"#;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How often to kill it
    #[arg(long, default_value_t = 500)]
    kills: u64,
    /// A program that checks each finished session, given its directory
    #[arg(long)]
    checker: Option<std::path::PathBuf>,
}

/// What one conversation did, over all of its runs.
#[derive(Default)]
struct Trace {
    requests: Vec<String>,
    tools: Vec<String>,
    kills: u64,
}

pub fn run(args: &Args) -> Result<()> {
    // With these flags, `cargo test` has built it already.
    let example = binary::build_target(&["--workspace", "--all-features", "--example", "harness"])?;
    let (dir, start) = (tempfile::tempdir()?, Instant::now());
    let unbroken = converse(&example, dir.path(), None)?;
    let patience = start.elapsed();
    let last = unbroken.requests.last().context("the model was sent nothing")?;
    ensure!(!last.contains("COBOL"), "the undone turn was sent to the model");
    ensure!(
        unbroken.requests.concat().contains(r#"{"path": "app.js", "share": 0.50}"#),
        "a call was respelled"
    );
    let status = journal_checkpoint::store(&dir).reader("run-42")?.status()?;
    ensure!(
        !status.savepoints.is_empty() && status.rewinds == 1,
        "the run lacks a savepoint or its undo"
    );

    let (mut kills, mut conversations, mut requests, mut unknown) = (0, 0, 0, 0);
    while kills < args.kills {
        let dir = tempfile::tempdir()?;
        let broken = converse(&example, dir.path(), Some(patience))?;
        let checked = check(dir.path(), &broken, &unbroken, args.checker.as_deref());
        unknown += checked
            .with_context(|| format!("the sessions are in {:?}", dir.path().to_owned()))
            .inspect_err(|_| std::mem::forget(dir))?;
        (kills, conversations) = (kills + broken.kills, conversations + 1);
        requests += broken.requests.len();
    }
    println!(
        "ok      {kills} kills in {conversations} conversations; {requests} requests matched the \
         unbroken run's, apart from {unknown} calls that were reported as unknown"
    );
    Ok(())
}

/// Runs the example until it has finished. With `patience`, it kills each run that is still going after
/// a random part of that.
fn converse(example: &Path, base: &Path, patience: Option<Duration>) -> Result<Trace> {
    let mut trace = Trace::default();
    loop {
        // A file, since a pipe that filled up would hold the example still.
        let mut output = tempfile::NamedTempFile::new()?;
        let mut command = Command::new(example);
        let mut child =
            command.arg(base).stdout(output.reopen()?).stderr(Stdio::piped()).spawn()?;
        if let Some(patience) = patience {
            std::thread::sleep(patience.mul_f64(fastrand::f64() * 0.6));
            child.kill()?;
        }
        let ended = child.wait_with_output()?;
        let mut printed = String::new();
        output.read_to_string(&mut printed)?;
        for line in printed.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            match line.split_once(' ') {
                Some(("request", text)) => trace.requests.push(serde_json::from_str(text)?),
                Some(("tool", call)) => trace.tools.push(call.to_owned()),
                _ => bail!("the example printed {line:?}"),
            }
        }
        match ended.status.code() {
            Some(0) => return Ok(trace),
            Some(WAITING) => {}
            None if patience.is_some() => trace.kills += 1,
            _ => bail!("the example failed: {}", String::from_utf8_lossy(&ended.stderr)),
        }
    }
}

/// Whether `sent` is `expected` byte for byte, apart from results that say "outcome unknown".
fn is_same(sent: &str, expected: &str) -> bool {
    sent.lines().count() == expected.lines().count()
        && sent.lines().zip(expected.lines()).all(|(sent, expected)| {
            match sent.split_once(UNKNOWN) {
                Some((call, _)) => expected.starts_with(&format!(r#"{call},"result":"#)),
                None => sent == expected,
            }
        })
}

/// Compares a conversation with the unbroken one, and returns how many calls it reported as unknown.
fn check(base: &Path, broken: &Trace, unbroken: &Trace, checker: Option<&Path>) -> Result<usize> {
    let mut order = Vec::new();
    for sent in &broken.requests {
        let same = unbroken.requests.iter().position(|expected| is_same(sent, expected));
        order.push(same.with_context(|| format!("an unbroken run never sends\n{sent}"))?);
    }
    // A request is sent again if its reply was lost. A subagent whose call is unknown may send less.
    order.dedup();
    ensure!(order.is_sorted(), "the requests came in the order {order:?}");
    for (number, request) in unbroken.requests.iter().enumerate() {
        let may_be_missing = request.contains(r#""prompt":"Search the logs""#);
        ensure!(may_be_missing || order.contains(&number), "request {number} was never sent");
    }

    let (store, mut unknown) = (journal_checkpoint::store(base), BTreeSet::new());
    for session in store.sessions()? {
        let reader = store.reader(&session)?;
        let status = reader.status()?;
        ensure!(check_snapshots(&reader, &status)?.corrupt.is_empty(), "a snapshot is corrupt");
        for record in status.view.records(..) {
            if let Body::ToolResult { call_id: Some(id), outcome_unknown: true, .. } =
                record?.body()
            {
                unknown.insert(id.to_text().into_owned());
            }
        }
    }
    if let Some(checker) = checker {
        binary::run(Command::new(checker).arg(base.join("run-42")).stdout(Stdio::null()))?;
    }
    for call in &unbroken.tools {
        let runs = broken.tools.iter().filter(|it| *it == call).count();
        // The subagent's call is reported through that of the subagent itself.
        let is_reported = unknown.contains(call) || (call == "c6" && unknown.contains("c4"));
        ensure!(runs == 1 || (runs == 0 && is_reported), "the call {call} ran {runs} times");
    }
    Ok(unknown.len())
}
