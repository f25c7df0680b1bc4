//! A whole harness, as a small async server: `cargo run -p journal-checkpoint --example harness`.
//!
//! `agent` and `session` are the parts to copy. `server` only carries commands to them,
//! and `script` stands in for the model and the tools.
//!
//! With no argument it plays one turn by itself. Given a directory, it keeps its sessions there and listens
//! on `DIR/socket`. Kill it at any moment and start it again: `cargo xtask harness` does, hundreds of times.

mod agent;
mod cost;
mod request;
mod script;
mod server;
mod session;

use std::path::{Path, PathBuf};
use std::time::Duration;

use journal_checkpoint::json;
use journal_checkpoint::serde_json::{self, Value};

use crate::session::Session;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Plays a user who asks for something, and denies the call that it leads to.
async fn play(base: &Path) -> Result<()> {
    let session = Session::open(&journal_checkpoint::store(base), "demo")?;
    let mut command = json!({"do": "prompt", "key": "t1", "text": "Delete the database"});
    loop {
        let answer = session.handle(serde_json::from_value(command)?).await;
        if answer["open"]["turns"].as_array().ok_or_else(|| answer.to_string())?.is_empty() {
            println!("the turn took {} tokens", answer["tokens"]);
            return Ok(());
        }
        command = match &answer["open"]["approvals"][0]["offset"] {
            Value::Null => json!({"do": "status"}),
            request => {
                json!({"do": "decide", "request": request, "decision": "deny", "reason": "We need it."})
            }
        };
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    match std::env::args_os().nth(1).map(PathBuf::from) {
        Some(base) => server::listen(journal_checkpoint::store(base.join("sessions")), &base).await,
        None => play(tempfile::tempdir()?.path()).await,
    }
}
