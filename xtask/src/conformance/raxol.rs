//! Sessions that Raxol Journal wrote.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use journal_core::JsonBuf;
use serde_json::{Value, json};

use super::bench::Bench;
use crate::binary::sample;
use crate::tree::{self, Tree};

/// The session that `NAME.expected.json` or `NAME.events.jsonl` goes with: its name, its directory,
/// and what Raxol Journal says of it.
fn session_of(file: &Path) -> Result<(String, PathBuf, Value)> {
    let name =
        file.file_name().and_then(|name| name.to_str()?.split('.').next()).context("no name")?;
    let expected = fs::read(file.with_file_name(format!("{name}.expected.json")))?;
    Ok((name.to_owned(), file.with_file_name(name), serde_json::from_slice(&expected)?))
}

pub fn read_and_continue(bench: &Bench<'_>, file: &Path) -> Result<()> {
    let (name, source, expected) = session_of(file)?;
    let (cli, dir) = (&bench.cli, bench.cli.base.join(&name));
    let original = tree::read(&source)?;
    tree::write(&original, &dir)?;

    let status = cli.json(&["status", &name], b"")?;
    ensure!(status["state"] == "ok", "the state is {}", status["state"]);
    let segments = tree::read(&dir.join("journal"))?;
    for (key, wanted) in expected.as_object().context("not an object")? {
        let found = match key.as_str() {
            "record_count" => status["records"].clone(),
            "last_offset" | "tip_offset" | "chained" | "tip_hash" => status[key].clone(),
            "checkpoint_offsets" => status["checkpoints"].clone(),
            "segment_cap" => json!(journal_chain::store(&cli.base).reader(&name)?.segment_cap()?),
            "segment_files" => json!(segments.keys().collect::<Vec<_>>()),
            "full_fold_applied" => applied(bench, &name, &["--full"])?,
            "restore" => {
                restore_as_raxol_does(bench, &name, &status, &expected["full_fold_applied"])?
            }
            _ => bail!("there is no check for the key {key}"),
        };
        ensure!(found == *wanted, "{key} is {found}, not {wanted}");
    }
    ensure!(
        cli.stdout(&["read", &name], b"")? == segments.into_values().flatten().collect::<Vec<_>>(),
        "read gave other bytes"
    );
    if expected["chained"] == true {
        ensure!(
            cli.json(&["verify", &name], b"")?["hash"] == expected["tip_hash"],
            "verify gave another head"
        );
    }
    cli.stdout(&["resume", &name], b"")?;
    ensure!(tree::read(&dir)? == original, "reading changed a file");
    go_on(bench, &name, &original)
}

fn applied(bench: &Bench<'_>, name: &str, flags: &[&str]) -> Result<Value> {
    let args = [&["restore", name, "--fold", "applied"], flags].concat();
    Ok(bench.cli.json(&args, b"")?["state"]["applied"].take())
}

/// Raxol Journal stops at the tip of a tip-only checkpoint. We go on, and stop only if asked to.
fn restore_as_raxol_does(
    bench: &Bench<'_>,
    name: &str,
    status: &Value,
    full: &Value,
) -> Result<Value> {
    let args = ["restore", name, "--fold", "applied"];
    let Some(newest) = status["checkpoints"].as_array().and_then(|offsets| offsets.last()) else {
        return Ok(json!({ "error": bench.cli.error(&args, b"")?["error"] }));
    };
    let restored = bench.cli.json(&args, b"")?;
    ensure!(restored["checkpoint"] == *newest, "restored from {}", restored["checkpoint"]);
    ensure!(restored["state"]["applied"] == *full, "the restore is not the full fold");
    let newest = newest.to_string();
    let record = bench.cli.json(&["read", name, "--from", &newest, "--to", &newest], b"")?;
    Ok(match record["snapshot_ref"] {
        Value::Null => {
            json!({ "ok": { "applied": applied(bench, name, &["--to", &record["tip_offset"].to_string()])? } })
        }
        _ => json!({ "ok": restored["state"] }),
    })
}

/// The copy takes more appends and checkpoints, and Raxol Journal would still read it.
fn go_on(bench: &Bench<'_>, name: &str, original: &Tree) -> Result<()> {
    let cli = &bench.cli;
    let more = sample()?;
    cli.stdout(&["resume", name, "--close"], b"")?;
    cli.json(&["append", name], &more)?;
    cli.json(&["checkpoint", name, "--fold", "applied"], b"")?;
    cli.json(&["checkpoint", name], b"")?;
    let last = cli.json(&["append", name, "--atomic"], &more)?["last_offset"]
        .as_u64()
        .context("no offset")?;
    bench.check_format(name, last)?;
    for fold in ["applied", "transcript"] {
        // As text, since a parsed value would round the long integers.
        let state = |flags: &[&str]| -> Result<_> {
            let printed = cli.stdout(&[&["restore", name, "--fold", fold], flags].concat(), b"")?;
            let printed = JsonBuf::parse(str::from_utf8(&printed)?)?;
            Ok(JsonBuf::from(printed.as_json().get("state").context("no state")?))
        };
        ensure!(state(&[])? == state(&["--full"])?, "a restore of {fold} is not the full fold");
    }
    let now = tree::read(&cli.base.join(name))?;
    for (path, bytes) in original.iter().filter(|(path, _)| *path != Path::new("HEAD")) {
        ensure!(
            now.get(path).is_some_and(|now| now.starts_with(bytes)),
            "{} was changed",
            path.display()
        );
    }
    Ok(())
}

pub fn write_the_same_bytes(bench: &Bench<'_>, events: &Path) -> Result<()> {
    let (name, source, expected) = session_of(events)?;
    let cap = expected["segment_cap"].to_string();
    bench.cli.json(&["append", &name, "--segment-cap", &cap], &fs::read(events)?)?;
    let ours = bench.cli.base.join(&name);
    ensure!(
        tree::read(&ours.join("journal"))? == tree::read(&source.join("journal"))?,
        "the segments differ"
    );
    ensure!(fs::read(ours.join("HEAD"))? == fs::read(source.join("HEAD"))?, "HEAD differs");
    Ok(())
}
