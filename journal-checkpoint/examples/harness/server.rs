//! Carrying commands to the sessions, as lines of JSON over a socket.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use journal_checkpoint::serde_json::{self, Value};
use journal_checkpoint::{Store, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use crate::Result;
use crate::session::Session;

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

/// Serves the sessions of `store` on the socket `base/socket`.
pub async fn listen(store: Store, base: &Path) -> Result<()> {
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
