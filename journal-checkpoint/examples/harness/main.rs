//! A whole harness, as a small async server: `cargo run -p journal-checkpoint --example harness`.
//!
//! `agent` and `session` are the parts to copy. This file only carries commands to them, as lines of JSON
//! over a socket. `script` stands in for the model and the tools.
//!
//! With no argument it plays one turn by itself. Given a directory, it keeps its sessions there and listens
//! on `DIR/socket`. Kill it at any moment and start it again: `cargo xtask harness` does, hundreds of times.

mod agent;
mod cost;
mod request;
mod script;
mod session;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use journal_checkpoint::serde_json::{self, Value};
use journal_checkpoint::{Store, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use crate::session::Session;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

struct Server {
    store: Store,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

impl Server {
    async fn session(&self, id: &str) -> Result<Arc<Session>> {
        let mut sessions = self.sessions.lock().await;
        if !sessions.contains_key(id) {
            sessions.insert(id.to_owned(), block_in_place(|| Session::open(&self.store, id))?);
        }
        Ok(sessions[id].clone())
    }

    /// Answers each line, such as `{"session": "s", "do": "status"}`. After `"do": "watch"`, it sends the
    /// model's words instead.
    async fn serve(&self, mut client: UnixStream) -> Result<()> {
        let (input, mut output) = client.split();
        let mut lines = BufReader::new(input).lines();
        while let Some(line) = lines.next_line().await? {
            let command: Value = serde_json::from_str(&line)?;
            let session =
                self.session(command["session"].as_str().ok_or("name a session")?).await?;
            if command["do"] == "watch" {
                let mut words = session.words.subscribe();
                while output
                    .write_all(format!("{}\n", json!(words.recv().await?)).as_bytes())
                    .await
                    .is_ok()
                {}
                break;
            }
            let answer = session.handle(serde_json::from_value(command)?).await;
            output.write_all(format!("{answer}\n").as_bytes()).await?;
        }
        Ok(())
    }
}

async fn listen(base: &Path) -> Result<()> {
    let store = journal_checkpoint::store(base.join("sessions"));
    let (server, socket) =
        (Arc::new(Server { store, sessions: Mutex::default() }), base.join("socket"));
    std::fs::create_dir_all(base)?;
    // The last process may have left its socket behind.
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(socket)?;
    loop {
        let (server, (client, _)) = (server.clone(), listener.accept().await?);
        tokio::spawn(async move {
            server.serve(client).await.inspect_err(|error| eprintln!("{error}"))
        });
    }
}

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
    match std::env::args_os().nth(1) {
        Some(base) => listen(base.as_ref()).await,
        None => play(tempfile::tempdir()?.path()).await,
    }
}
