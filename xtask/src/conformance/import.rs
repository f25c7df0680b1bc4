//! Other agents' transcripts, imported. The corpus's README has a table of what each one holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::bench::{Bench, values};

pub fn import_and_export(bench: &Bench<'_>, file: &Path) -> Result<()> {
    let (cli, source) = (&bench.cli, fs::read(file)?);
    let import = ["import", "s", file.to_str().context("the path is not UTF-8")?];
    let imported = cli.json(&import, b"")?;
    let records = values(&cli.stdout(&["read", "s"], b"")?)?;

    let count = |pointer, value: &str| {
        records.iter().filter(|it| it.pointer(pointer).is_some_and(|it| it == value)).count() as u64
    };
    let first_turn = records.iter().find(|record| record["type"] == "turn_started");
    let first_prompt = first_turn.filter(|turn| turn["payload"]["prompt"].is_string());
    let prompt_line = first_prompt.and_then(|turn| turn["provenance"]["line"].as_u64());
    // A web search has its outcome in the line of its call, and the README counts result lines.
    let is_result = |record: &&Value| record["payload"]["item_type"] == "tool_result";
    let results = records.iter().filter(is_result);
    let searches = results.filter(|it| it["payload"]["call_id"].is_null()).count() as u64;
    let row = table_row(file)?;
    for (column, found) in [
        ("Lines", count("/type", "source_line")),
        ("Tool calls", count("/payload/item_type", "tool_use")),
        ("Results", count("/payload/item_type", "tool_result") - searches),
        ("First prompt on line", prompt_line.context("the first turn has no prompt")?),
    ] {
        let expected = row.get(column).with_context(|| format!("the README has no {column:?}"))?;
        ensure!(found == *expected, "{column}: {found}, and the README says {expected}");
    }
    ensure!(cli.json(&["verify", "s"], b"")?["offset"] == records.len(), "verify stopped early");
    bench.check_format("s", records.len() as u64)?;

    let resumed = cli.json(&["resume", "s"], b"")?;
    let turns = resumed["state"]["turns"].as_array().context("resume gave no turns")?;
    ensure!(turns.iter().all(|turn| turn["status"] != "implicit"), "an item is in no turn");
    let items = turns.iter().filter_map(|turn| turn["items"].as_array()).flatten();
    let unknown = items.filter(|item| item["outcome"] == "unknown").count() as u64;
    ensure!(
        unknown + count("/payload/item_type", "tool_result")
            == count("/payload/item_type", "tool_use"),
        "{unknown} calls have an unknown outcome, which is not all that have no result"
    );
    let shown = String::from_utf8(cli.command(&["show", "s"]).output()?.stdout)?;
    let shown = |start: &str| shown.lines().filter(|line| line.starts_with(start)).count() as u64;
    ensure!(
        [shown("turn "), shown("  ● "), shown("    outcome unknown")]
            == [turns.len() as u64, count("/payload/item_type", "tool_use"), unknown],
        "show does not give each turn, each call and each unknown outcome"
    );
    let is_open = resumed["interrupted"]["turns"] != Value::Array(Vec::new());
    ensure!(imported["open_turn"] == is_open, "import and resume disagree on what is open");
    if is_open {
        cli.json(&["resume", "s", "--close"], b"")?;
    }
    let checkpoint = cli.json(&["checkpoint", "s"], b"")?["offset"].as_u64();
    bench.check_format("s", checkpoint.context("no checkpoint was written")?)?;

    ensure!(cli.json(&import, b"")?["appended"] == 0, "importing again added records");
    ensure!(cli.stdout(&["export", "s"], b"")? == source, "the export differs");
    Ok(())
}

/// Imports the file again and again, with half of the next line written. Each import reads all that is
/// there, so after the first hundred lines it stops only at every seventh.
pub fn import_as_it_grows(bench: &Bench<'_>, file: &Path) -> Result<()> {
    let (cli, bytes) = (&bench.cli, fs::read(file)?);
    let mut start = 0;
    for (whole_lines, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if whole_lines < 100 || whole_lines % 7 == 0 {
            let imported = cli.json(&["import", "grown"], &bytes[..start + line.len() / 2])?;
            ensure!(imported["lines"] == whole_lines, "{imported} after {whole_lines} whole lines");
        }
        start += line.len();
    }
    let head = |session| {
        cli.json(&["import", session], &bytes)?;
        cli.json(&["verify", session], b"")
    };
    ensure!(head("grown")? == head("once")?, "the records are not those of one import");
    Ok(())
}

/// The numbers that the README gives for a transcript, by the heading of their column.
fn table_row(file: &Path) -> Result<BTreeMap<String, u64>> {
    let readme = file.with_file_name("../README.md");
    let text = fs::read_to_string(&readme)
        .with_context(|| format!("could not read {}", readme.display()))?;
    let name = format!("| `{}` |", file.file_name().unwrap_or_default().display());
    let row = |start: &str| {
        let line = text.lines().find(|line| line.starts_with(start));
        line.map(|line| line.split('|').map(str::trim))
            .with_context(|| format!("the README has no row that starts {start}"))
    };
    let cells = row("| File |")?.zip(row(&name)?);
    Ok(cells
        .filter_map(|(key, cell)| Some((key.into(), cell.replace(',', "").parse().ok()?)))
        .collect())
}
