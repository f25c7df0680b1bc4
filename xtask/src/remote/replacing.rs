//! Killing `push --replace`, `pull --replace` and `rm --remote`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use journal_fs::Options;

use super::bench::{Bench, Machine, outcome, turn, turns};
use super::faults::interrupt;
use super::minio::{BUCKET, Minio};
use super::proxy::Moment;
use crate::process::Process;
use crate::tree;

const SECRET: &str = "made-up-secret";

fn kill(process: &mut Process, _: &mut Minio) -> Result<()> {
    Ok(process.0.kill()?)
}

fn points() -> impl Iterator<Item = (usize, Moment)> {
    (0..).flat_map(|it| [(it, Moment::Before), (it, Moment::After)])
}

fn has_secret(stored: &[u8]) -> bool {
    let bytes = zstd::decode_all(stored).unwrap_or_else(|_| stored.to_vec());
    String::from_utf8_lossy(&bytes).contains(SECRET)
}

/// A session with the secret in a record, a snapshot, a blob, and the title in each of two manifests.
/// Also returns the keys of its objects.
fn pushed_with_secret(bench: &mut Bench) -> Result<(Machine, Vec<String>)> {
    let here = bench.begin("--chain")?;
    here.append(&turn(SECRET))?;
    here.cli.json(&["checkpoint", "s", "--fold", "transcript"], b"")?;
    here.transfer("push")?;
    let journal = journal_chain::store(&here.cli.base).open("s", Options::default())?;
    journal.put_blob(SECRET.as_bytes(), None)?;
    journal.close()?;
    here.transfer("push")?;
    let puts = bench.proxy.log().into_iter().filter(|it| it.method == "PUT");
    let keys = Vec::from_iter(puts.map(|it| it.target.replacen(&format!("/{BUCKET}/"), "", 1)));
    ensure!(count_with_secret(bench, &keys) == 5, "the secret is not where it should be");
    Ok((here, keys))
}

fn count_with_secret(bench: &Bench, keys: &[String]) -> usize {
    keys.iter()
        .filter(|key| bench.minio.request("GET", key, b"").is_ok_and(|it| has_secret(&it)))
        .count()
}

fn replace(machine: &Machine, lines: &str) -> Result<()> {
    let store = journal_chain::store(&machine.cli.base);
    let journal = store.open("s", Options::default())?;
    let draft = store.replacement(&journal)?;
    draft.append_many(lines.lines())?;
    Ok(draft.publish()?)
}

pub fn killed(bench: &mut Bench) -> Result<String> {
    let (mut old, mut new) = (0, 0);
    for point in points() {
        let (here, keys) = pushed_with_secret(bench)?;
        let before = bench.copy(&here)?;
        replace(&here, &turn("clean"))?;
        if interrupt(bench, (&here, "push --replace"), point, kill)?.is_none() {
            break;
        }
        let copy = bench.copy(&here)?;
        match copy.ensure_identical(&before) {
            Ok(()) => old += 1,
            Err(_) => copy
                .ensure_identical(&here)
                .map(|()| new += 1)
                .with_context(|| format!("{point:?}"))?,
        }
        here.transfer("push --replace")?;
        ensure!(count_with_secret(bench, &keys) == 0, "the secret is still there after {point:?}");
    }
    ensure!(old > 0 && new > 0, "the kills left {old} old and {new} new versions");
    let pulls = killed_pulls(bench)?;
    Ok(format!(
        "killed pushes left the old version {old} times and the new one {new} times; {pulls} pulls were killed"
    ))
}

fn killed_pulls(bench: &mut Bench) -> Result<u32> {
    let (here, _) = pushed_with_secret(bench)?;
    let old = bench.copy(&here)?;
    replace(&here, &turns(20, 100_000))?;
    here.transfer("push --replace")?;
    let puller = |bench: &Bench| {
        let there = bench.beside(&here)?;
        tree::write(&old.files()?, &there.cli.base.join("s")).map(|()| there)
    };
    let ensure_recovers = |there: &Machine| {
        there.cli.json(&["verify", "s"], b"")?;
        ensure!(
            [old.records()?, here.records()?].contains(&there.records()?),
            "it is neither version"
        );
        there.transfer("pull --replace")?;
        ensure!(there.records()? == here.records()?, "the second pull did not finish");
        ensure!(
            !tree::read(&there.cli.base)?.values().any(|it| has_secret(it)),
            "the secret is still here"
        );
        Ok(())
    };
    let mut killed = 0;
    for number in 0.. {
        let there = puller(bench)?;
        if interrupt(bench, (&there, "pull --replace"), (number, Moment::After), kill)?.is_none() {
            break;
        }
        ensure_recovers(&there).with_context(|| format!("request {number}"))?;
        killed += 1;
    }
    // The swap comes after the last request for a record, so only a clock can aim at it.
    let (there, started) = (puller(bench)?, Instant::now());
    there.transfer("pull --replace")?;
    let (duration, steps) = (started.elapsed(), if bench.full { 60 } else { 12 });
    for step in 0..steps {
        let there = puller(bench)?;
        let mut process = there.start("pull --replace")?;
        std::thread::sleep(duration / 2 + duration / 2 * step / steps);
        process.0.kill()?;
        killed += u32::from(!process.0.wait()?.success());
        ensure_recovers(&there).context("after a timed kill")?;
    }
    Ok(killed)
}

pub fn killed_removal(bench: &mut Bench) -> Result<String> {
    let (remove, mut whole, mut gone) = ("rm --yes --remote", 0, 0);
    for number in 0.. {
        let (here, keys) = pushed_with_secret(bench)?;
        if interrupt(bench, (&here, remove), (number, Moment::After), kill)?.is_none() {
            break;
        }
        let copy = bench.beside(&here)?;
        match outcome(&mut copy.command(&["pull", "s"]))? {
            (5, _) => gone += 1,
            _ => copy.ensure_identical(&here).map(|()| whole += 1)?,
        }
        here.transfer(remove)?;
        ensure!(
            count_with_secret(bench, &keys) == 0,
            "the secret is still there after request {number}"
        );
    }
    ensure!(whole > 0 && gone > 0, "the kills left {whole} whole and {gone} removed sessions");
    Ok(format!("the session was whole {whole} times, and gone {gone} times"))
}
