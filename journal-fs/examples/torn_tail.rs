//! A plain journal that survives a torn write: `cargo run -p journal-fs --example torn_tail`.

use std::fs::OpenOptions;
use std::io::Write;

use journal_fs::{AgentEvent, Options, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let base = tempfile::tempdir()?;
    let store = Store::new(&base);

    let journal = store.open("run-42", Options::default().title("A torn write"))?;
    journal.append(AgentEvent::turn_started("t1", "Say hello"))?;
    journal.append_many([
        AgentEvent::message("t1", "Hello"),
        AgentEvent::turn_canceled("t1", "done"),
    ])?;
    journal.close()?;

    // A power cut in the middle of the next write leaves something like this.
    let segment = store.session_dir("run-42")?.join("journal/000001.jsonl");
    OpenOptions::new().append(true).open(segment)?.write_all(br#"{"id":4,"fam"#)?;
    let view = store.reader("run-42")?.view()?;
    println!("after the cut: {}, {} records", view.state().as_str(), view.len());

    let journal = store.open("run-42", Options::default())?;
    journal.append(r#"{"note": "back again"}"#)?;
    for record in journal.records(..)? {
        println!("{}", record?.line());
    }
    Ok(())
}
