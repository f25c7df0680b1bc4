//! `push --follow`, beside a writer that is killed and a server that goes away.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::bench::{Bench, Machine};
use crate::process::Process;

const PATIENCE: Duration = Duration::from_secs(60);

/// The lines of a pipe, as JSON.
fn lines(pipe: Option<impl Read + Send + 'static>) -> Result<Receiver<Value>> {
    let (pipe, (sender, receiver)) = (pipe.context("no pipe")?, mpsc::channel());
    let lines = BufReader::new(pipe).lines().map_while(Result::ok);
    let mut values = lines.map(|line| serde_json::from_str(&line).unwrap_or(Value::from(line)));
    std::thread::spawn(move || values.try_for_each(|value| sender.send(value)));
    Ok(receiver)
}

struct Writer(Process, Receiver<Value>);

impl Writer {
    fn start(machine: &Machine) -> Result<Self> {
        let mut command = machine.cli.command(&["append", "s", "--ack"]);
        let mut process = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let acks = lines(process.0.stdout.take())?;
        Ok(Self(process, acks))
    }

    /// Appends a record, and returns its offset once it is durable.
    fn append(&mut self) -> Result<Value> {
        writeln!(self.0.0.stdin.as_mut().context("no pipe")?, "{{}}")?;
        self.1.recv_timeout(PATIENCE).context("the writer did not take a record")
    }
}

pub fn follow(bench: &mut Bench) -> Result<String> {
    let here = bench.begin("--chain")?;
    let mut follower = Process(here.command(&["push", "--follow", "s"]).spawn()?);
    let (pushes, warnings) = (lines(follower.0.stdout.take())?, lines(follower.0.stderr.take())?);
    let await_push = |offset: Value| loop {
        if pushes.recv_timeout(PATIENCE).context("no push came")?["last_offset"] == offset {
            return anyhow::Ok(());
        }
    };
    let (mut writer, mut lags) = (Writer::start(&here)?, Vec::new());
    for _ in 0..if bench.full { 40 } else { 7 } {
        // Appends fall at any moment of the follower's round.
        std::thread::sleep(Duration::from_millis(fastrand::u64(..500)));
        let (offset, acknowledged) = (writer.append()?, Instant::now());
        await_push(offset)?;
        lags.push(acknowledged.elapsed().as_millis());
    }
    lags.sort_unstable();
    let (median, worst) = (lags[lags.len() / 2], lags[lags.len() - 1]);
    ensure!(median <= 1500, "the remote lagged by {lags:?} ms");

    let idle = bench.proxy.watch(|| {
        std::thread::sleep(Duration::from_millis(1200));
        Ok(())
    })?;
    ensure!(idle.is_empty(), "an idle follower made {idle:?}");

    let restarts = 40;
    for _ in 0..restarts {
        drop(writer);
        std::thread::sleep(Duration::from_millis(fastrand::u64(..60)));
        writer = Writer::start(&here)?;
        writer.append()?;
    }
    let last = writer.append()?;
    drop(writer);
    await_push(last)?;

    let mut writer = Writer::start(&here)?;
    bench.minio.kill();
    let unsent = writer.append()?;
    let warning = warnings.recv_timeout(PATIENCE).context("the outage went unreported")?;
    ensure!(warning["warning"].is_string(), "{warning}");
    bench.minio.revive()?;
    await_push(unsent)?;

    writer.append()?;
    kill_process(Pid::from_child(&follower.0), Signal::TERM)?;
    ensure!(follower.0.wait()?.success(), "SIGTERM ended it with an error");
    ensure!(bench.copy(&here)?.records()? == here.records()?, "records stayed behind");
    Ok(format!(
        "lag of {median} ms (median of {}), {worst} ms at worst; it went on through {restarts} \
         writer restarts and an outage, and pushed the rest on SIGTERM",
        lags.len()
    ))
}
