//! A user of the example server, who sends each command until it has been answered.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

/// A conversation that takes longer than this is stuck.
const LIMIT: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(2);

pub struct User<'a> {
    socket: &'a Path,
    session: &'a str,
    server_has_failed: &'a AtomicBool,
    start: Instant,
    resent: u64,
}

impl<'a> User<'a> {
    pub fn new(socket: &'a Path, session: &'a str, server_has_failed: &'a AtomicBool) -> Self {
        Self { socket, session, server_has_failed, start: Instant::now(), resent: 0 }
    }

    /// Goes through the whole conversation, and returns how many commands had to be sent again.
    pub fn converse(mut self) -> Result<u64> {
        self.prompt("t1", "Why is this page blank?")?;
        self.wait_for_end()?;

        self.prompt("t2", "Delete the build folder")?;
        let request = self.wait_for_approval()?;
        self.command(json!({"do": "steer", "key": "k1", "turn": "t2", "text": "Keep the logs"}))?;
        self.decide(request, "allow")?;
        self.wait_for_end()?;

        self.prompt("t3", "Delete the database")?;
        let request = self.wait_for_approval()?;
        let unclear =
            self.send(json!({"do": "decide", "request": request, "decision": "deny: too risky"}))?;
        ensure!(unclear["error"] == "invalid_option", "an unclear decision got {unclear}");
        self.decide(request, "deny")?;
        self.wait_for_end()?;

        self.prompt("t4", "Empty the cache")?;
        self.wait_for_approval()?;
        self.command(json!({"do": "cancel", "turn": "t4"}))?;

        self.prompt("t5", "Slowly rewrite it in COBOL")?;
        self.wait_for_thinking()?;
        self.command(json!({"do": "cancel", "turn": "t5"}))?;
        self.command(json!({"do": "edit", "key": "t6", "text": "Rewrite it in Rust"}))?;
        self.wait_for_end()?;

        self.prompt("t7", "Slowly format the code")?;
        self.wait_for_thinking()?;
        self.command(json!({"do": "steer", "key": "k2", "turn": "t7", "text": "Use tabs"}))?;
        self.wait_for_end()?;
        Ok(self.resent)
    }

    fn prompt(&mut self, key: &str, text: &str) -> Result<Value> {
        self.command(json!({"do": "prompt", "key": key, "text": text}))
    }

    fn decide(&mut self, request: u64, decision: &str) -> Result<()> {
        let answer = self.send(json!({"do": "decide", "request": request, "decision": decision, "reason": "My choice."}))?;
        ensure!(
            answer["error"].is_null() || answer["decision"] == decision,
            "a decision got {answer}"
        );
        Ok(())
    }

    /// Returns once the model has streamed a word of a slow reply.
    fn wait_for_thinking(&mut self) -> Result<()> {
        while self.send(json!({"do": "watch"}))? != "hm" {}
        Ok(())
    }

    fn wait_for_approval(&mut self) -> Result<u64> {
        self.wait_for(|open| open["approvals"][0]["offset"].as_u64())
    }

    fn wait_for_end(&mut self) -> Result<()> {
        self.wait_for(|open| open["turns"][0].is_null().then_some(()))
    }

    fn wait_for<T>(&mut self, find: impl Fn(&Value) -> Option<T>) -> Result<T> {
        loop {
            match find(&self.command(json!({"do": "status"}))?["open"]) {
                Some(found) => return Ok(found),
                None => sleep(PAUSE),
            }
        }
    }

    fn command(&mut self, command: Value) -> Result<Value> {
        let answer = self.send(command.clone())?;
        ensure!(answer["error"].is_null(), "{command} got {answer}");
        Ok(answer)
    }

    fn send(&mut self, mut command: Value) -> Result<Value> {
        command["session"] = self.session.into();
        loop {
            ensure!(!self.server_has_failed.load(Ordering::Relaxed), "the server has failed");
            ensure!(self.start.elapsed() < LIMIT, "the conversation is stuck at {command}");
            if let Ok(mut server) = UnixStream::connect(self.socket) {
                server.set_read_timeout(Some(LIMIT))?;
                let mut answer = String::new();
                let sent = server.write_all(format!("{command}\n").as_bytes());
                if sent.and_then(|()| BufReader::new(server).read_line(&mut answer)).is_ok()
                    && answer.ends_with('\n')
                {
                    return Ok(serde_json::from_str(&answer)?);
                }
                self.resent += u64::from(command["do"] != "status" && command["do"] != "watch");
            }
            sleep(PAUSE);
        }
    }
}
