//! How well `find` ranks, beside two simpler orders of the same sessions.
//!
//! The corpus has only a few transcripts, so each of their turns becomes a session, with no title. Most of those
//! are about the same few things, which makes them hard to tell apart.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::bench::values;
use crate::binary::Cli;

const QUERIES: &str = include_str!("queries.txt");
const ORDERS: [&str; 3] = ["find", "most matching lines first", "newest first"];

/// `find` must do at least so well, and better than the other orders.
const MIN_MEAN_RECIPROCAL_RANK: f64 = 0.8;

pub fn check(cli: &Cli, transcripts: &[PathBuf]) -> Result<()> {
    let sessions = store_turns(cli, transcripts)?;
    let mut ranks = ORDERS.map(|_| Vec::new());
    for line in QUERIES.lines().filter(|line| !line.starts_with('#')) {
        let fields = Vec::from_iter(line.split_whitespace());
        let [transcript, turns, words @ ..] = &fields[..] else { continue };
        let wanted = Vec::from_iter(turns.split(',').map(|turn| format!("{transcript}-t{turn}")));
        let orders = orders(cli, words)?;
        let found = orders.map(|order| order.iter().position(|session| wanted.contains(session)));
        if found[0] != Some(0) {
            let place =
                found[0].map_or("nowhere".to_owned(), |index| format!("in place {}", index + 1));
            println!("`find {}` has {} {place}", words.join(" "), wanted[0]);
        }
        ranks.iter_mut().zip(found).for_each(|(ranks, found)| ranks.push(found));
    }

    println!("{} queries on {sessions} sessions:", ranks[0].len());
    let mut means = Vec::new();
    for (order, ranks) in ORDERS.iter().zip(&ranks) {
        let [first, top] =
            [1, 3].map(|best| ranks.iter().flatten().filter(|it| **it < best).count());
        let sum: f64 = ranks.iter().flatten().map(|index| 1.0 / (index + 1) as f64).sum();
        let mean = sum / ranks.len() as f64;
        println!("{order}: {first} first, {top} in the top three, mean reciprocal rank {mean:.2}");
        means.push(mean);
    }
    let is_good =
        means[0] >= MIN_MEAN_RECIPROCAL_RANK && means[1..].iter().all(|it| *it < means[0]);
    ensure!(is_good, "`find` ranks too badly");
    Ok(())
}

/// Stores the records of each turn as a session called `TRANSCRIPT-TURN`. Returns how many there are.
fn store_turns(cli: &Cli, transcripts: &[PathBuf]) -> Result<usize> {
    let mut turns = Vec::<(String, String)>::new();
    for transcript in transcripts {
        let name = transcript.file_stem().context("no name")?.display();
        cli.json(&["import", "whole"], &fs::read(transcript)?)?;
        let mut current = None;
        for mut record in values(&cli.stdout(&["read", "whole"], b"")?)? {
            if record["type"] == "turn_started" {
                let turn = record["turn_id"].as_str().context("a turn has no id")?;
                current = Some(turns.len());
                turns.push((format!("{name}-{turn}"), String::new()));
            }
            // The other records refer to offsets, which are different in the copy.
            let is_text =
                ["turn_started", "item_completed", "injected", "source_line"].map(Value::from);
            if let Some(current) = current.filter(|_| is_text.contains(&record["type"])) {
                let kept = ["family", "type", "ts", "turn_id", "payload", "provenance"];
                record
                    .as_object_mut()
                    .context("no object")?
                    .retain(|key, _| kept.contains(&&**key));
                record["payload"].as_object_mut().and_then(|payload| payload.remove("call_ref"));
                turns[current].1 += &format!("{record}\n");
            }
        }
        cli.json(&["rm", "whole", "--yes"], b"")?;
    }
    for (session, events) in &turns {
        cli.json(&["append", session], events.as_bytes())?;
    }
    Ok(turns.len())
}

/// The sessions that have all the words, in each of the [`ORDERS`].
fn orders(cli: &Cli, words: &[&str]) -> Result<[Vec<String>; 3]> {
    let rows = |args: &[&str]| values(&cli.output(args, b"")?.stdout);
    let session = |row: &Value| row["session"].as_str().unwrap_or_default().to_owned();
    let found = rows(&[&["find", "-n", "1000"], words].concat())?;
    let mut lines = HashMap::<String, u64>::new();
    for word in words {
        for hit in rows(&["search", "-iF", word])? {
            *lines.entry(session(&hit)).or_default() += 1;
        }
    }
    let (mut by_lines, mut by_date) = (found.clone(), found.clone());
    by_lines.sort_by_key(|row| (Reverse(lines.get(&session(row))), session(row)));
    by_date.sort_by_key(|row| (Reverse(row["last_activity"].as_i64()), session(row)));
    Ok([found, by_lines, by_date].map(|rows| rows.iter().map(session).collect()))
}
