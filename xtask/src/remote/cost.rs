//! Requests and bytes as the proxy sees them, and memory as the kernel does.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::bench::{Bench, Machine, turn, turns};
use super::proxy::Exchange;
use crate::process::Process;

pub const MAX_MEMORY_MIB: u64 = 256;
/// More than any manifest that these checks lead to.
const MANIFEST_BYTES: usize = 3000;

fn sent(log: &[Exchange]) -> usize {
    log.iter().map(|exchange| exchange.sent).sum()
}

fn received(log: &[Exchange]) -> usize {
    log.iter().map(|exchange| exchange.received).sum()
}

pub fn small_pushes(bench: &mut Bench) -> Result<String> {
    series(bench, if bench.full { 10_000 } else { 200 }, 100)
}

pub fn ordinary_turns(bench: &mut Bench) -> Result<String> {
    series(bench, 100, 20_000)
}

/// Pushes after every turn, then pulls the whole.
fn series(bench: &mut Bench, pushes: usize, prompt_bytes: usize) -> Result<String> {
    let here = bench.begin("--chain")?;
    let mut logs = Vec::new();
    for _ in 0..pushes {
        here.append(&turns(1, prompt_bytes))?;
        logs.push(bench.proxy.watch(|| here.transfer("push"))?);
    }
    let there = bench.beside(&here)?;
    let pull = bench.proxy.watch(|| there.transfer("pull"))?;
    there.ensure_identical(&here)?;

    let mut uploads: Vec<_> = logs.iter().map(|log| sent(log)).collect();
    uploads.sort_unstable();
    let (own, all) = (here.records()?.len() / pushes, logs.concat());
    let (median, most) = (uploads[pushes / 2], uploads[pushes - 1]);
    let most_requests = logs.iter().map(Vec::len).max().unwrap_or(0);
    let found = format!(
        "{pushes} pushes of {own} B: {:.2} requests each (at most {most_requests}); {median} B up \
         (median), {} B (mean), {most} B (most); {} B down (mean); the pull took {} requests",
        all.len() as f64 / pushes as f64,
        sent(&all) / pushes,
        received(&all) / pushes,
        pull.len(),
    );
    let is_cheap = most_requests <= 6
        && median <= own + MANIFEST_BYTES
        && sent(&all) / pushes <= 5 * own + MANIFEST_BYTES
        && pull.len() <= 20 + 5 * ((own * pushes) >> 20);
    ensure!(is_cheap, "{found}");
    Ok(found)
}

fn peak_memory(machine: &Machine, verb: &str) -> Result<u64> {
    let peak = await_peak_mib(machine.start(verb)?).context(verb.to_owned())?;
    ensure!(peak <= MAX_MEMORY_MIB, "{verb} took {peak} MiB");
    Ok(peak)
}

/// Waits for a process to succeed, and returns the most memory that it had resident.
pub fn await_peak_mib(mut process: Process) -> Result<u64> {
    let mut peak_kib = 0;
    let path = format!("/proc/{}/status", process.0.id());
    loop {
        let status = fs::read_to_string(&path).unwrap_or_default();
        let mark = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_kib = mark.map_or(Ok(peak_kib), |mark| mark.trim().parse::<u64>())?;
        if let Some(status) = process.0.try_wait()? {
            ensure!(status.success(), "it ended with {status}");
            ensure!(peak_kib > 0, "measuring memory needs /proc");
            return Ok(peak_kib.div_ceil(1024));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn large_sessions(bench: &mut Bench) -> Result<String> {
    // Appends, each of some turns of some size. Even the smallest session exceeds the limit.
    let shapes: &[_] = match bench.full {
        true => &[(50, 1000, 20_000), (15, 1, 67_000_000)],
        false => &[(15, 1000, 20_000)],
    };
    let mut found = String::new();
    for &(appends, count, bytes) in shapes {
        let here = bench.begin("--chain")?;
        here.transfer("push")?;
        let (behind, fresh, lines) =
            (bench.copy(&here)?, bench.beside(&here)?, turns(count, bytes));
        (0..appends).try_for_each(|_| here.append(&lines))?;

        bench.proxy.reset();
        let (push, log) = (peak_memory(&here, "push")?, bench.proxy.log());
        let (create, forward) = (peak_memory(&fresh, "pull")?, peak_memory(&behind, "pull")?);
        let head = |machine: &Machine| machine.cli.json(&["verify", "s"], b"");
        ensure!(head(&fresh)? == head(&here)? && head(&behind)? == head(&here)?, "heads differ");

        here.append(&turn("one more"))?;
        let more = bench.proxy.watch(|| here.transfer("push"))?;
        ensure!(more.len() == 4 && sent(&more) <= MANIFEST_BYTES, "one more turn took {more:?}");
        write!(
            found,
            "\n      {} MB in turns of {bytes} B: {} requests; peak memory {push} MiB to push, \
             {create} MiB to create, {forward} MiB to fast-forward; a small turn more took {} \
             requests and {} B",
            sent(&log) / 1_000_000,
            log.len(),
            more.len(),
            sent(&more),
        )?;
    }
    Ok(found)
}
