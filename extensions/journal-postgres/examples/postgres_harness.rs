//! The example harness of `journal-checkpoint`, on a database. Only the line that makes its store differs.
//!
//! `cargo run -p journal-postgres --example postgres_harness DIR URL` listens on `DIR/socket`.

#[path = "../../../journal-checkpoint/examples/harness/agent.rs"]
mod agent;
#[path = "../../../journal-checkpoint/examples/harness/cost.rs"]
mod cost;
#[path = "../../../journal-checkpoint/examples/harness/request.rs"]
mod request;
#[path = "../../../journal-checkpoint/examples/harness/script.rs"]
mod script;
#[path = "../../../journal-checkpoint/examples/harness/server.rs"]
mod server;
#[path = "../../../journal-checkpoint/examples/harness/session.rs"]
mod session;

use std::time::Duration;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[tokio::main]
async fn main() -> Result<()> {
    let [_, dir, url] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a directory for the socket, and the URL of a database".into());
    };
    // The locks of a server that was killed lapse within that time.
    let store = journal_postgres::store(url)?.with_wait(Duration::from_secs(15));
    server::listen(store, dir.as_ref()).await
}
