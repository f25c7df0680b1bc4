//! Searches two sessions, and prints each hit as `grep` would.
//!
//! `cargo run --example search`

use std::ops::ControlFlow;

use journal_core::{AgentEvent, SessionId};
use journal_fs::Options;
use journal_search::{Error, Hit, Matcher, Searcher, Sink};

struct Printer;

impl Sink for Printer {
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        println!("{session}:{}:{}: {}", hit.offset, hit.label, hit.text());
        ControlFlow::Continue(())
    }

    fn unreadable(&mut self, session: &SessionId, error: Error) {
        eprintln!("{session} was not searched to its end: {error}");
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let base = tempfile::tempdir()?;
    let store = journal_chain::store(&base);
    for (session, output) in [
        ("monday", "test leap_year ... \x1b[31mFAILED\x1b[0m\n1 test failed"),
        ("tuesday", "test leap_year ... ok\ntest rounding ... failed"),
    ] {
        let journal = store.open(session, Options::default())?;
        journal.append(AgentEvent::tool_result("t1", "c1", "shell", output))?;
    }

    let matcher = Matcher::builder().ignore_case(true).build(r"\w+ \.\.\. failed")?;
    let sessions = [store.reader("monday")?, store.reader("tuesday")?];
    let summary = Searcher::new().search(&matcher, &sessions, &mut Printer)?;
    assert_eq!(summary.hits, 2);
    Ok(())
}
