//! Stand-ins for a model and its tools. Both print what they are given.

use crate::Result;

pub const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n and a white page";

/// A call's id, its tool, and its arguments as the model wrote them.
type Call = (&'static str, &'static str, &'static str);

pub struct Reply {
    pub signature: String,
    pub calls: &'static [Call],
    /// What the model says at the end of its turn.
    pub text: Option<&'static str>,
    pub tokens: u64,
}

/// Each reply: the prompt or the earlier reply that it follows, its calls, and its text.
const SCRIPT: [(&str, &[Call], Option<&str>); 10] = [
    (
        "Why is this page blank?",
        &[
            ("c1", "read", r#"{"path": "index.html", "from": 1}"#),
            ("c2", "read", r#"{"path": "app.js", "share": 0.50}"#),
        ],
        None,
    ),
    ("sig-0", &[("c3", "read", r#"{"path": "caf\u00e9.css"}"#), ("c4", "subagent", "{}")], None),
    ("sig-1", &[("c5", "read", r#"{"path": "build.log", "limit": 1e3}"#)], None),
    ("sig-2", &[], Some("The build folder is stale.")),
    ("Search the logs", &[("c6", "grep", r#"{"for": "404"}"#)], None),
    ("sig-4", &[], Some("app.js was not found.")),
    ("Delete the build folder", &[("c7", "rm", r#"{"path": "build", "force": true}"#)], None),
    ("sig-6", &[], Some("It is gone.")),
    ("Rewrite it all in COBOL", &[], Some("IDENTIFICATION DIVISION.")),
    ("Is it still blank?", &[], Some("No, it loads now.")),
];

pub fn reply(request: &str) -> Result<Reply> {
    println!("request {request:?}");
    let newest_cue = SCRIPT.iter().enumerate().max_by_key(|(_, (cue, ..))| request.rfind(cue));
    let (number, &(_, calls, text)) = newest_cue.ok_or("the script is empty")?;
    Ok(Reply { signature: format!("sig-{number}"), calls, text, tokens: 100 })
}

pub fn summarize(request: &str) -> String {
    println!("request {request:?}");
    format!("We have been through {} messages about a blank page.", request.lines().count())
}

pub fn run_tool(call_id: &str, tool: &str) -> String {
    println!("tool {call_id}");
    format!("output of {tool}; ").repeat(600)
}
