//! A session moves from one machine to another and back, through a remote in a folder.
//!
//! For S3, use a URL such as `s3://bucket/team` with `Settings::from_env()`.

use std::error::Error;

use journal_remote::{Options, PullOptions, Remote, Settings, Sink, Store, Warning};

/// Shows warnings. A sink can also show progress, and stop a transfer.
struct Stderr;

impl Sink for Stderr {
    fn warning(&self, warning: Warning) {
        eprintln!("warning: {warning}");
    }
}

fn work(store: &Store, event: &str) -> Result<(), Box<dyn Error>> {
    let journal = store.open("run-42", Options::default())?;
    journal.append(event)?;
    Ok(journal.close()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let laptop = journal_remote::store(dir.path().join("laptop"));
    let server = journal_remote::store(dir.path().join("server"));
    let url = format!("file://{}/remote", dir.path().display());
    let remote = Remote::connect(&url, &Settings::default())?;

    work(&laptop, r#"{"note": "begun on the laptop"}"#)?;
    let pushed = remote.push(&laptop, "run-42", &Stderr)?;
    println!("the laptop pushed up to offset {}", pushed.last_offset);

    remote.pull(&server, "run-42", PullOptions::default(), &Stderr)?;
    work(&server, r#"{"note": "continued on the server"}"#)?;
    let pushed = remote.push(&server, "run-42", &Stderr)?;
    println!("the server pushed up to offset {}", pushed.last_offset);

    // The laptop lacks the server's record now, so it must pull before it can push again.
    if let Err(error) = remote.push(&laptop, "run-42", &Stderr) {
        println!("{}: {error}", error.code());
    }
    let pulled = remote.pull(&laptop, "run-42", PullOptions::default(), &Stderr)?;
    println!("the laptop pulled up to offset {}", pulled.last_offset);

    for session in remote.list(&Stderr) {
        let session = session?;
        println!(
            "{} has {} records, from {} pushes",
            session.session, session.records, session.pushes
        );
    }
    Ok(())
}
