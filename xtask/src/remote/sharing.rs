//! Several machines and one remote, with nothing going wrong in between.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::bench::{Bench, MODES, outcome, turn};
use super::minio::{PASSWORD, USER};
use super::proxy::Moment;
use crate::binary;
use crate::process::await_some;

const RACERS: usize = 8;

pub fn round_trip(bench: &mut Bench) -> Result<String> {
    let sample = |name| fs::read_to_string(binary::root().join("journal-cli/samples").join(name));
    for mode in MODES {
        let here = bench.begin(&format!("{mode} --segment-cap 2KiB"))?;
        here.append(&sample("session.jsonl")?)?;
        here.cli.json(&["checkpoint", "s"], b"")?;
        here.append(&sample("interrupted.jsonl")?)?;
        here.transfer("push")?;

        let there = bench.copy(&here)?;
        let resumed = there.cli.json(&["resume", "s", "--close"], b"")?;
        ensure!(resumed["checkpoint"].is_u64(), "the pulled snapshot was not used");
        there.work("go on")?;
        there.transfer("push")?;
        ensure!(here.transfer("pull")?["snapshots"] == 1, "the new snapshot did not come back");
        here.ensure_identical(&there)?;
    }
    Ok("every file is identical in both stores, chained and plain".to_owned())
}

pub fn late_snapshots(bench: &mut Bench) -> Result<String> {
    for mode in MODES {
        let here = bench.begin(mode)?;
        here.work("first")?;
        let (snapshots, aside) = (here.cli.base.join("s/snapshots"), here.cli.base.join("aside"));
        fs::rename(&snapshots, &aside)?;
        here.transfer("push")?;
        fs::rename(&aside, &snapshots)?;
        let (whole, pushed) = (here.files()?, here.transfer("push")?);
        ensure!(pushed["snapshots"] == 1 && pushed["requests"] == 4, "{pushed}");
        fs::remove_dir_all(&snapshots)?;
        let pulled = here.transfer("pull")?;
        ensure!(pulled["snapshots"] == 1 && pulled["requests"] == 4, "{pulled}");
        ensure!(here.files()? == whole, "the snapshot did not come back as it was");
    }
    Ok("one was pushed after its record in 4 requests, and pulled back in as many".to_owned())
}

pub fn race(bench: &mut Bench) -> Result<String> {
    let rounds = if bench.full { 20 } else { 4 };
    for mode in MODES.into_iter().cycle().take(rounds) {
        let origin = bench.begin(mode)?;
        origin.append(&turn("shared"))?;
        origin.transfer("push")?;
        let racers = (0..RACERS).map(|_| bench.copy(&origin)).collect::<Result<Vec<_>>>()?;
        for (number, racer) in racers.iter().enumerate() {
            racer.append(&turn(&number.to_string()))?;
        }
        // All the commits reach the server together, so that only its answer can settle the race.
        let arrived = AtomicUsize::new(0);
        bench.proxy.meddle(move |exchange, moment| {
            if !exchange.is_commit() || moment == Moment::After {
                return true;
            }
            arrived.fetch_add(1, Ordering::Relaxed);
            let all = || Ok((arrived.load(Ordering::Relaxed) >= RACERS).then_some(()));
            await_some("the other commits", all).is_ok()
        });
        let outcomes = std::thread::scope(|scope| {
            let pushes =
                racers.iter().map(|it| scope.spawn(|| outcome(&mut it.command(&["push", "s"]))));
            let pushes: Vec<_> = pushes.collect();
            let ended =
                pushes.into_iter().map(|it| it.join().map_err(|_| anyhow!("a thread failed"))?);
            ended.collect::<Result<Vec<_>>>()
        })?;
        let commits = bench.proxy.log().iter().filter(|exchange| exchange.is_commit()).count();
        let is_conflict = |(code, said): &&(i32, Value)| *code == 6 && said["offset"] == 3;
        let conflicts = outcomes.iter().filter(is_conflict).count();
        let winner = outcomes.iter().position(|(code, _)| *code == 0);
        let winner = winner.filter(|_| commits >= RACERS && conflicts == RACERS - 1);
        let winner = winner.ok_or_else(|| anyhow!("{commits} commits ended in {outcomes:?}"))?;
        racers[winner].ensure_identical(&bench.copy(&origin)?)?;
    }
    Ok(format!("one winner and seven conflicts in each of {rounds} rounds"))
}

pub fn listing(bench: &mut Bench) -> Result<String> {
    let (sessions, page_size) = if bench.full { (1001, 1000) } else { (23, 5) };
    let here = bench.begin("--chain")?;
    let mut expected = Vec::new();
    for number in 0..sessions {
        let id = format!("run-{number:04}");
        here.cli.json(&["append", &id], turn(&id).as_bytes())?;
        let (code, pushed) = outcome(&mut here.command(&["push", &id]))?;
        ensure!(code == 0, "{pushed}");
        expected.push((Value::from(id), pushed["hash"].clone()));
    }
    bench.proxy.reset();
    let output = here.command(&["ls", "--page-size", &page_size.to_string()]).output()?;
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let listed: Vec<_> = rows.map(|row| (row["session"].clone(), row["hash"].clone())).collect();
    ensure!(output.status.success() && listed == expected, "ls gave {} rows", listed.len());
    let log = bench.proxy.log();
    let pages = 1 + log.iter().filter(|it| it.target.contains("continuation-token")).count();
    ensure!(pages > 1, "the listing had one page");
    Ok(format!("{sessions} sessions on {pages} pages, in {} requests", log.len()))
}

pub fn wrong_credentials(bench: &mut Bench) -> Result<String> {
    let here = bench.begin("--chain")?;
    for variable in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] {
        for args in [&["push", "s"][..], &["push", "--follow", "s"], &["pull", "s"], &["ls"]] {
            let (_, said) = outcome(here.command(args).env(variable, "made-up-mistake"))?;
            ensure!(said["error"] == "access_denied", "{said}");
            let text = said.to_string();
            ensure!(text.contains(variable), "{text}");
            ensure!(![USER, PASSWORD, "mistake"].iter().any(|it| text.contains(it)), "{text}");
        }
    }
    Ok("each is named, and none is shown".to_owned())
}
