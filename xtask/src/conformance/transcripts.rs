//! Other agents' transcripts, appended as they are.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::bench::{Bench, values};

pub fn append_as_it_is(bench: &Bench<'_>, file: &Path) -> Result<()> {
    let (cli, mut text) = (&bench.cli, fs::read_to_string(file)?);
    if values(text.as_bytes())?.iter().any(|line| line.get("id").is_some()) {
        let error = cli.error(&["append", "refused"], text.as_bytes())?;
        let names_the_key =
            error["message"].as_str().is_some_and(|message| message.contains("`id`"));
        ensure!(error["error"] == "invalid_event" && names_the_key, "a caller's id gave {error}");
        text =
            text.split_terminator('\n').map(|line| format!("{{\"payload\":{line}}}\n")).collect();
    }
    let source = values(text.as_bytes())?;
    cli.json(&["append", "s", "--chain"], text.as_bytes())?;

    let mut stored = values(&cli.stdout(&["read", "s"], b"")?)?;
    ensure!(stored.len() == source.len(), "{} records for {} lines", stored.len(), source.len());
    for (number, (record, line)) in (1..).zip(stored.iter_mut().zip(&source)) {
        for key in ["id", "schema_version", "hash", "prev_hash"] {
            record
                .as_object_mut()
                .and_then(|record| record.remove(key))
                .context("a stamp is missing")?;
        }
        ensure!(record == line, "line {number} reads back as another value");
    }
    ensure!(cli.json(&["verify", "s"], b"")?["offset"] == source.len(), "verify stopped early");
    bench.check_format("s", source.len() as u64)
}
