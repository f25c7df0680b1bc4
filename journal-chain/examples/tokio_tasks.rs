//! Appending from async tasks: `cargo run -p journal-chain --example tokio_tasks`.
//!
//! `submit` never touches the disk on the calling thread, so even a runtime with one thread keeps
//! running while the journal syncs, and the tasks' appends share those syncs.

use journal_chain::{AgentEvent, Error, Journal, Options};
use tokio::task::{JoinSet, spawn_blocking};

async fn run_tool(journal: Journal, number: u32) -> Result<(), Error> {
    let call = format!("c{number}");
    // The call is durable before the tool runs.
    journal.submit([AgentEvent::tool_use("t1", &call, "square", number)]).await?;
    journal.submit([AgentEvent::tool_result("t1", &call, "square", number * number)]).await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let base = tempfile::tempdir()?;
    let store = journal_chain::store(&base);
    // Opening and closing do wait for the disk.
    let journal = spawn_blocking(move || store.open("run-42", Options::default())).await??;

    journal.submit([AgentEvent::turn_started("t1", "Square 100 numbers")]).await?;
    let tools: JoinSet<_> = (1..=100).map(|number| run_tool(journal.clone(), number)).collect();
    tools.join_all().await.into_iter().collect::<Result<(), _>>()?;
    let last = journal.submit([AgentEvent::turn_canceled("t1", "that is enough")]).await?.last();

    spawn_blocking(move || journal.close()).await??;
    println!("100 tasks made {last} durable records");
    Ok(())
}
