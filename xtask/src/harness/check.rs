//! What must hold for the requests that a session sent, and for the tools that it ran.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use journal_checkpoint::{Body, Json, JsonBuf, Reader, check_snapshots};
use serde::Deserialize;

/// The calls that the user denies or cancels, and those that the harness may repeat.
const FORBIDDEN: [&str; 2] = ["call-g", "call-h"];
const SAFE: [&str; 4] = ["call-a", "call-b", "call-c", "call-f"];

/// The reply during which the user steers.
const STEERED_REPLY: &str = "Done, with spaces.";

/// What one session did, over all the lives of its server.
#[derive(Default)]
pub struct Trace {
    pub requests: Vec<String>,
    pub tools: Vec<String>,
}

#[derive(Default)]
pub struct Counts {
    pub requests: usize,
    pub unknown: usize,
    pub repeated: usize,
    pub early_steers: usize,
}

#[derive(Deserialize)]
struct Request {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Vec<JsonBuf>,
}

fn field(block: &JsonBuf, name: &str) -> String {
    block.as_json().get(name).map(Json::to_text).unwrap_or_default().into_owned()
}

/// Checks the rules of Anthropic's Messages API, and returns the request's blocks in their exact text.
fn validate(request: &str) -> Result<Vec<JsonBuf>> {
    let Request { messages } = serde_json::from_str(request)?;
    ensure!(messages.len() % 2 == 1, "it doesn't end with the user");
    let (mut unanswered, mut ids) = (BTreeSet::new(), BTreeSet::new());
    for (Message { role, content }, wanted) in
        messages.iter().zip(["user", "assistant"].iter().cycle())
    {
        ensure!(role == wanted && !content.is_empty(), "the roles don't take turns");
        let is_a = |block: &JsonBuf, block_type: &str| field(block, "type") == block_type;
        let results = content.iter().take_while(|block| is_a(block, "tool_result"));
        let answered = Vec::from_iter(results.map(|block| field(block, "tool_use_id")));
        ensure!(answered.len() == unanswered.len(), "a call's result is not right after it");
        ensure!(answered.iter().all(|id| unanswered.remove(id)), "a result has no call");
        ensure!(
            !content[answered.len()..].iter().any(|it| is_a(it, "tool_result")),
            "a result comes late"
        );
        if role == "assistant" {
            ensure!(
                !field(&content[0], "signature").is_empty(),
                "a reply lacks its signed thinking"
            );
            unanswered = content
                .iter()
                .filter(|it| is_a(it, "tool_use"))
                .map(|it| field(it, "id"))
                .collect();
            ensure!(unanswered.iter().all(|id| ids.insert(id.clone())), "a call comes twice");
        }
    }
    Ok(messages.into_iter().flat_map(|message| message.content).collect())
}

/// Fails unless the unbroken run has all that the kills are meant to meet.
pub fn covers_everything(session: &Reader, unbroken: &Trace) -> Result<()> {
    let (all, last) = (unbroken.requests.concat(), unbroken.requests.last().context("no request")?);
    ensure!(!last.contains("COBOL") && !all.contains("IDENTIFICATION"), "an undone turn was sent");
    ensure!(
        last.find(STEERED_REPLY).is_some_and(|at| last[at..].contains("Use tabs")),
        "a steer is misplaced"
    );
    for wanted in [
        r#"{"path": "app.js", "share": 0.50}"#,
        "Sum this up",
        "My choice.",
        "the user canceled",
        "Keep the logs",
    ] {
        ensure!(all.contains(wanted), "no request has {wanted:?}");
    }
    let status = session.status()?;
    ensure!(
        !status.savepoints.is_empty() && status.rewinds == 1,
        "the run lacks a savepoint or its undo"
    );
    Ok(())
}

/// Compares a session with the unbroken one.
pub fn compare(
    session: &Reader,
    broken: &Trace,
    unbroken: &Trace,
    counts: &mut Counts,
) -> Result<()> {
    let unknown = check_tools(session, broken, unbroken, counts)?;
    let is_same = |sent: &[JsonBuf], expected: &[JsonBuf]| {
        sent.len() == expected.len()
            && sent.iter().zip(expected).all(|(sent, expected)| {
                let call = field(sent, "tool_use_id");
                sent == expected
                    || (unknown.contains(&call) && call == field(expected, "tool_use_id"))
            })
    };
    let expected = unbroken.requests.iter().map(|it| validate(it)).collect::<Result<Vec<_>>>()?;
    // If a kill loses the reply during which the user steers, the next request has the steer without it.
    let mut steered_early = expected.last().context("no request")?.clone();
    let reply = steered_early
        .iter()
        .position(|it| field(it, "text") == STEERED_REPLY)
        .context("no reply")?;
    steered_early.drain(reply - 1..=reply);

    let mut order = Vec::new();
    for request in &broken.requests {
        let sent =
            validate(request).with_context(|| format!("this request is invalid:\n{request}"))?;
        let same = expected.iter().position(|expected| is_same(&sent, expected));
        let early = is_same(&sent, &steered_early).then_some(expected.len() - 1);
        counts.early_steers += usize::from(early.is_some());
        order.push(
            same.or(early).with_context(|| format!("an unbroken run never sends\n{request}"))?,
        );
    }
    // A request is sent again if its reply was lost.
    order.dedup();
    ensure!(order == Vec::from_iter(0..expected.len()), "the requests came in the order {order:?}");
    counts.requests += broken.requests.len();
    Ok(())
}

/// Returns the calls whose outcome is unknown.
fn check_tools(
    session: &Reader,
    broken: &Trace,
    unbroken: &Trace,
    counts: &mut Counts,
) -> Result<Vec<String>> {
    let status = session.status()?;
    ensure!(check_snapshots(session, &status)?.corrupt.is_empty(), "a snapshot is corrupt");
    ensure!(status.rewinds == 1, "the edit undid {} times", status.rewinds);
    let (mut started, mut unknown) = (Vec::new(), Vec::new());
    for record in status.view.records(..) {
        match record?.body() {
            Body::ToolStarted { call_id: Some(id), .. } => started.push(id.to_text().into_owned()),
            Body::ToolResult { call_id: Some(id), outcome_unknown: true, .. } => {
                unknown.push(id.to_text().into_owned())
            }
            _ => {}
        }
    }
    let count = |calls: &[String], call: &str| calls.iter().filter(|it| *it == call).count();
    for call in FORBIDDEN {
        ensure!(
            count(&started, call) + count(&broken.tools, call) == 0,
            "{call} ran without an allow"
        );
    }
    for call in &unbroken.tools {
        let (starts, runs) = (count(&started, call), count(&broken.tools, call));
        let is_right = match (SAFE.contains(&call.as_str()), unknown.contains(call)) {
            (true, is_unknown) => !is_unknown && (1..=starts).contains(&runs),
            (false, is_unknown) => starts == 1 && (runs == 1 || (runs == 0 && is_unknown)),
        };
        ensure!(is_right, "{call} was started {starts} times, and ran {runs} times");
        counts.repeated += starts - 1;
    }
    ensure!(
        unknown.iter().all(|call| started.contains(call)),
        "a call that never started is unknown"
    );
    counts.unknown += unknown.len();
    Ok(unknown)
}
