//! Stand-ins for a model and its tools. Both print what they are given, for `cargo xtask harness` to check.

use std::time::Duration;

use journal_checkpoint::{Body, Journal, Reader};
use tokio::sync::broadcast;
use tokio::time::sleep;

use crate::Result;

const PAUSE: Duration = Duration::from_millis(3);

/// A call's id, its tool, and its arguments as the model wrote them.
type Call = (&'static str, &'static str, &'static str);

pub struct Reply {
    pub calls: &'static [Call],
    pub text: Option<&'static str>,
    pub tokens: u64,
}

/// Each reply: the words or the call that it follows, its calls, and its text.
const SCRIPT: [(&str, &[Call], Option<&str>); 12] = [
    (
        "Why is this page blank?",
        &[
            ("call-a", "read", r#"{"path": "index.html", "from": 1}"#),
            ("call-b", "read", r#"{"path": "app.js", "share": 0.50}"#),
        ],
        None,
    ),
    (
        "call-b",
        &[("call-c", "read", r#"{"path": "caf\u00e9.css"}"#), ("call-d", "mail", "{}")],
        Some("I will tell the team."),
    ),
    ("call-d", &[], Some("The build folder is stale.")),
    (
        "Delete the build folder",
        &[("call-e", "rm", r#"{"path": "build"}"#), ("call-f", "read", r#"{"limit": 1e3}"#)],
        None,
    ),
    ("Keep the logs", &[], Some("It is gone, and the logs are still there.")),
    ("Delete the database", &[("call-g", "rm", r#"{"path": "site.db"}"#)], None),
    ("call-g", &[], Some("I have left it.")),
    ("Empty the cache", &[("call-h", "rm", r#"{"path": "cache"}"#)], None),
    ("Slowly rewrite it in COBOL", &[], Some("IDENTIFICATION DIVISION.")),
    ("Rewrite it in Rust", &[], Some("fn main() {}")),
    ("Slowly format the code", &[], Some("Done, with spaces.")),
    ("Use tabs", &[], Some("Done, with tabs.")),
];

pub struct Model {
    session: Journal,
    words: broadcast::Sender<String>,
}

impl Model {
    pub fn new(session: &Journal, words: broadcast::Sender<String>) -> Self {
        Self { session: session.dependent(), words }
    }

    /// Streams the reply to whatever is newest in `request`.
    pub async fn stream(&self, request: &str) -> Result<Reply> {
        println!("request {} {request}", self.session.id());
        let newest = SCRIPT.iter().max_by_key(|(cue, ..)| request.rfind(cue));
        let known = newest.filter(|(cue, ..)| request.contains(cue)).copied();
        let (cue, calls, text) =
            known.unwrap_or(("", &[], Some("My script has no answer to that.")));
        while cue.starts_with("Slowly") && self.is_still_asked(cue)? {
            self.say("hm").await;
        }
        for word in text.unwrap_or_default().split_whitespace() {
            self.say(word).await;
        }
        Ok(Reply { calls, text, tokens: 100 })
    }

    async fn say(&self, word: &str) {
        // It is fine if nobody is watching.
        let _ = self.words.send(word.to_owned());
        sleep(PAUSE).await;
    }

    /// A slow reply goes on until the user steps in, so that a steer or a cancel always comes in its midst.
    fn is_still_asked(&self, prompt: &str) -> Result<bool> {
        for record in self.session.latest()?.backward() {
            let record = record?;
            if !record.is_pointer() && !matches!(record.body(), Body::Compaction { .. }) {
                return Ok(record.line().contains(prompt));
            }
        }
        Ok(false)
    }

    pub fn summarize(&self, request: &str) -> String {
        println!("request {} {request}", self.session.id());
        format!(
            "We have been through {} messages about a web site.",
            request.matches(r#""role""#).count()
        )
    }
}

pub fn needs_approval(tool: &str) -> bool {
    tool == "rm"
}

pub fn is_safe_to_repeat(tool: &str) -> bool {
    tool == "read"
}

pub async fn run_tool(session: &Reader, call_id: &str) -> String {
    println!("tool {} {call_id}", session.id());
    sleep(PAUSE).await;
    "Some output. ".repeat(600)
}
