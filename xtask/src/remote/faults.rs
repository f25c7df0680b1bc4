//! Lost replies, killed processes and harmed objects.

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::bench::{Bench, MODES, Machine, outcome, turn, turns};
use super::minio::{BUCKET, Minio};
use super::proxy::{Moment, lock};
use crate::process::{Process, await_some};
use crate::tree;

pub fn lost_reply(bench: &mut Bench) -> Result<String> {
    for mode in MODES {
        let here = bench.begin(mode)?;
        here.append(&turn("first"))?;
        let lost = AtomicBool::new(false);
        bench.proxy.meddle(move |exchange, moment| {
            !(exchange.is_commit() && moment == Moment::After) || lost.swap(true, Ordering::Relaxed)
        });
        let pushed = here.transfer("push")?;
        let commits = bench.proxy.log().iter().filter(|exchange| exchange.is_commit()).count();
        ensure!(commits >= 2 && pushed["pushed"] == 2, "{commits} commits gave {pushed}");

        here.append(&turn("second"))?;
        bench.proxy.meddle(|exchange, moment| !(exchange.is_commit() && moment == Moment::After));
        let (_, said) = outcome(&mut here.command(&["push", "s"]))?;
        ensure!(said["error"] == "io", "with every reply lost: {said}");
        bench.proxy.reset();
        let again = here.transfer("push")?;
        ensure!(again["pushed"] == 0 && again["last_offset"] == 4, "{again}");
        here.ensure_identical(&bench.copy(&here)?)?;
    }
    Ok("one lost reply is a success; with all lost it is `io`, and the next push is up to date"
        .into())
}

/// Runs a transfer, and calls `strike` while its request `number` is held at `moment`. Returns how
/// the transfer ended, or `None` if it succeeded with fewer requests.
pub fn interrupt(
    bench: &mut Bench,
    (machine, verb): (&Machine, &str),
    (number, moment): (usize, Moment),
    strike: impl FnOnce(&mut Process, &mut Minio) -> Result<()>,
) -> Result<Option<ExitStatus>> {
    let ((reach, reached), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    bench.proxy.meddle(move |exchange, now| {
        let is_held = (exchange.number, now) == (number, moment);
        !is_held || (reach.send(()).is_ok() && lock(&released).recv().is_ok())
    });
    let mut process = machine.start(verb)?;
    let ended = await_some("the request", || match reached.try_recv() {
        Ok(()) => Ok(Some(None)),
        Err(_) => Ok(process.0.try_wait()?.map(Some)),
    })?;
    if let Some(status) = ended {
        ensure!(status.success(), "{verb} failed by itself");
        bench.proxy.reset();
        return Ok(None);
    }
    strike(&mut process, &mut bench.minio)?;
    drop(release);
    let status = process.0.wait()?;
    bench.proxy.reset();
    Ok(Some(status))
}

/// A machine that is ahead of its remote by a part, an index page and a snapshot, and a copy of
/// what the remote has.
fn ahead(bench: &mut Bench, mode: &str, megabytes: usize) -> Result<(Machine, Machine)> {
    let here = bench.begin(mode)?;
    here.work("first")?;
    here.transfer("push")?;
    let behind = bench.copy(&here)?;
    here.append(&turns(megabytes * 11, 100_000))?;
    here.work("second")?;
    Ok((here, behind))
}

/// After a push was cut off: the remote is as before or as after it, and another push completes it.
fn ensure_push_recovers(bench: &Bench, here: &Machine, before: &Machine) -> Result<()> {
    let copy = bench.copy(here)?;
    copy.ensure_identical(before).or_else(|_| copy.ensure_identical(here))?;
    here.transfer("push")?;
    copy.transfer("pull")?;
    copy.ensure_identical(here)
}

/// After a pull was cut off: the session is absent or a sound prefix with all its snapshots, and
/// another pull completes it.
fn ensure_pull_recovers(there: &Machine, source: &Machine) -> Result<()> {
    if there.cli.base.join("s").exists() {
        ensure!(source.records()?.starts_with(&there.records()?), "it is not a prefix");
        there.cli.json(&["restore", "s"], b"")?;
    }
    there.transfer("pull")?;
    // A kill can also leave temporaries and a torn tail's bytes, which are no part of the journal.
    let files = there.files()?;
    for (name, bytes) in source.files()? {
        ensure!(files.get(&name) == Some(&bytes), "{} differs", name.display());
    }
    Ok(())
}

/// A machine that has the session of `behind`, or none.
fn puller(bench: &Bench, behind: &Machine, has_session: bool) -> Result<Machine> {
    let there = bench.beside(behind)?;
    if has_session {
        tree::write(&behind.files()?, &there.cli.base.join("s"))?;
    }
    Ok(there)
}

pub fn killed_client(bench: &mut Bench) -> Result<String> {
    let kill = |process: &mut Process, _: &mut Minio| Ok(process.0.kill()?);
    let (mut pushes, mut pulls, mut timed) = (0, 0, 0);
    for mode in MODES {
        for point in (0..).flat_map(|it| [(it, Moment::Before), (it, Moment::After)]) {
            let (here, behind) = ahead(bench, mode, 1)?;
            if interrupt(bench, (&here, "push"), point, kill)?.is_none() {
                break;
            }
            ensure_push_recovers(bench, &here, &behind).with_context(|| format!("{point:?}"))?;
            pushes += 1;
        }
        let (here, behind) = ahead(bench, mode, 4)?;
        here.transfer("push")?;
        for has_session in [false, true] {
            for number in 0.. {
                let there = puller(bench, &behind, has_session)?;
                if interrupt(bench, (&there, "pull"), (number, Moment::After), kill)?.is_none() {
                    break;
                }
                ensure_pull_recovers(&there, &here).with_context(|| format!("request {number}"))?;
                pulls += 1;
            }
            // The local writes come after the last request, so only a clock can aim at them.
            let (there, started) = (puller(bench, &behind, has_session)?, Instant::now());
            there.transfer("pull")?;
            let (duration, steps) = (started.elapsed(), if bench.full { 40 } else { 8 });
            for step in 0..steps {
                let there = puller(bench, &behind, has_session)?;
                let mut process = there.start("pull")?;
                std::thread::sleep(duration / 2 + duration / 2 * step / steps);
                process.0.kill()?;
                timed += u32::from(!process.0.wait()?.success());
                ensure_pull_recovers(&there, &here).context("after a timed kill")?;
            }
        }
    }
    ensure!(pushes > 0 && pulls > 0 && timed > 0, "the transfers ended before they were killed");
    Ok(format!(
        "{pushes} pushes and {pulls} pulls killed at each of their requests, and {timed} pulls by \
         the clock"
    ))
}

pub fn killed_server(bench: &mut Bench) -> Result<String> {
    let kill = |_: &mut Process, minio: &mut Minio| {
        minio.kill();
        Ok(())
    };
    let cut_off = |bench: &mut Bench, transfer: (&Machine, &str), number| {
        let status = interrupt(bench, transfer, (number, Moment::Before), kill)?;
        ensure!(status.and_then(|it| it.code()) == Some(1), "the {} gave {status:?}", transfer.1);
        bench.minio.revive()
    };
    for (mode, has_session) in MODES.into_iter().zip([true, false]) {
        let (here, behind) = ahead(bench, mode, 20)?;
        cut_off(bench, (&here, "push"), 4)?;
        ensure_push_recovers(bench, &here, &behind)?;
        let there = puller(bench, &behind, has_session)?;
        cut_off(bench, (&there, "pull"), 6)?;
        ensure_pull_recovers(&there, &here)?;
    }
    Ok("during 2 pushes and 2 pulls; each gave `io`, and finished after the restart".to_owned())
}

/// A server may refuse a large object that it has before it has read the body.
pub fn objects_that_are_there(bench: &mut Bench) -> Result<String> {
    let (here, _) = ahead(bench, "--chain", 20)?;
    bench.proxy.meddle(|exchange, _| !exchange.is_commit());
    ensure!(outcome(&mut here.command(&["push", "s"]))?.0 == 1, "the commit got through");
    let endpoint = format!("http://{}", bench.minio.address);
    let (code, said) = outcome(here.command(&["push", "s"]).env("AWS_ENDPOINT_URL", endpoint))?;
    ensure!(code == 0, "{said}");
    bench.proxy.reset();
    here.ensure_identical(&bench.copy(&here)?)?;
    Ok("a push goes on after one that had uploaded 20 MB and not committed".to_owned())
}

pub fn harmed_objects(bench: &mut Bench) -> Result<String> {
    let mut refused = 0;
    for mode in MODES {
        let (here, behind) = ahead(bench, mode, 1)?;
        let stored = bench.proxy.watch(|| here.transfer("push"))?;
        let before = behind.files()?;
        for exchange in stored.iter().filter(|exchange| exchange.method == "PUT") {
            let key = exchange.target.trim_start_matches(&format!("/{BUCKET}/"));
            let original = bench.minio.request("GET", key, b"")?;
            let mut changed = original.clone();
            changed[original.len() / 2] ^= 1;
            let mut harms = vec![("PUT", &changed[..]), ("PUT", &original[..original.len() - 1])];
            // Without its newest manifest, a remote is the sound one of a push earlier.
            harms.extend((!exchange.is_commit()).then_some(("DELETE", &b""[..])));
            for (method, body) in harms {
                bench.minio.request(method, key, body)?;
                let fresh = bench.beside(&here)?;
                for there in [&behind, &fresh] {
                    let (code, said) = outcome(&mut there.command(&["pull", "s"]))?;
                    ensure!(code == 3 && said["error"] == "damaged", "{method} {key}: {said}");
                    refused += 1;
                }
                ensure!(behind.files()? == before, "{method} {key} changed the local session");
                ensure!(tree::read(&fresh.cli.base)?.is_empty(), "{method} {key} left files");
            }
            bench.minio.request("PUT", key, &original)?;
        }
        behind.transfer("pull")?;
        behind.ensure_identical(&here)?;
    }
    ensure!(refused > 0, "the push stored nothing");
    Ok(format!("{refused} pulls refused, and no local file changed"))
}
