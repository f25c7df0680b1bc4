//! Imports a transcript while it grows, and prints it again.
//!
//! `cargo run --example import`

use std::io::Write;

use journal_import::{Export, Importer, Input, Sink, Warning};

const TRANSCRIPT: &str = r#"{"type":"user","sessionId":"a1","message":{"content":"Name a fruit"}}
this line was mangled
{"type":"assistant","sessionId":"a1","message":{"content":"A pear","stop_reason":"end_turn"}}
"#;

struct Warnings;

impl Sink for Warnings {
    fn warning(&mut self, warning: Warning) {
        eprintln!("warning: {warning}");
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let (store, file) =
        (journal_import::store(dir.path().join("sessions")), dir.path().join("a1.jsonl"));

    // At first, the tool is still writing its last line.
    for written in [TRANSCRIPT.len() - 20, TRANSCRIPT.len()] {
        std::fs::write(&file, &TRANSCRIPT[..written])?;
        let outcome =
            Importer::new().import(&store, "fruit", Input::open(&file)?, &mut Warnings)?;
        println!("new lines: {}; a turn is open: {}", outcome.new_lines, outcome.open_turn);
    }

    let mut out = std::io::stdout().lock();
    Export::new(&store.reader("fruit")?)?.for_each_line(&mut Warnings, |line| {
        out.write_all(line.as_bytes())?;
        Ok(out.write_all(b"\n")?)
    })
}
