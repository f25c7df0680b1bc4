//! The server, the proxy, and stores that stand for separate machines.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::minio::{BUCKET, Minio, PASSWORD, USER};
use super::proxy::Proxy;
use crate::binary::Cli;
use crate::process::Process;
use crate::tree::{self, Tree};

pub const MODES: [&str; 2] = ["--chain", "--plain"];

pub struct Bench {
    pub minio: Minio,
    pub proxy: Proxy,
    pub full: bool,
    journal: PathBuf,
    scratch: PathBuf,
    prefixes: u32,
}

impl Bench {
    pub fn start(minio: &Path, journal: PathBuf, scratch: &Path, full: bool) -> Result<Self> {
        let minio = Minio::start(minio, scratch.join("minio"))?;
        let proxy = Proxy::start(minio.address)?;
        Ok(Self { minio, proxy, full, journal, scratch: scratch.to_owned(), prefixes: 0 })
    }

    /// A machine with an empty session `s`, and a remote that nobody has used.
    pub fn begin(&mut self, flags: &str) -> Result<Machine> {
        self.proxy.reset();
        self.prefixes += 1;
        let machine = self.machine(format!("s3://{BUCKET}/team/{}", self.prefixes))?;
        let create = ["append", "s"].into_iter().chain(flags.split(' '));
        machine.cli.json(&create.collect::<Vec<_>>(), b"")?;
        Ok(machine)
    }

    fn machine(&self, url: String) -> Result<Machine> {
        let dir = tempfile::tempdir_in(&self.scratch)?;
        let (cli, endpoint) = (Cli::new(&self.journal, dir.path()), self.proxy.address);
        Ok(Machine { cli, url, endpoint: format!("http://{endpoint}"), _dir: dir })
    }

    /// A machine with no session, and the remote of `other`.
    pub fn beside(&self, other: &Machine) -> Result<Machine> {
        self.machine(other.url.clone())
    }

    /// A machine that has pulled from the remote of `other`.
    pub fn copy(&self, other: &Machine) -> Result<Machine> {
        let copy = self.beside(other)?;
        copy.transfer("pull")?;
        Ok(copy)
    }
}

#[derive(Debug)]
pub struct Machine {
    /// For commands that stay on the machine.
    pub cli: Cli,
    pub url: String,
    endpoint: String,
    _dir: TempDir,
}

impl Machine {
    /// The binary with these arguments and the URL. It inherits no variable.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.cli.command(args);
        command.args([&self.url, "--json"]).env_clear().env("AWS_ENDPOINT_URL", &self.endpoint);
        command.envs([("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The command for the session `s` of a `verb` such as `push` or `pull --replace`.
    fn command_of(&self, verb: &str) -> Command {
        let mut words = Vec::from_iter(verb.split(' '));
        words.insert(1, "s");
        self.command(&words)
    }

    /// Starts `push` or `pull`.
    pub fn start(&self, verb: &str) -> Result<Process> {
        Ok(Process(self.command_of(verb).spawn()?))
    }

    /// The result of a `push` or `pull` that must succeed.
    pub fn transfer(&self, verb: &str) -> Result<Value> {
        let (code, said) = outcome(&mut self.command_of(verb))?;
        ensure!(code == 0, "{verb} failed: {said}");
        Ok(said)
    }

    pub fn append(&self, lines: &str) -> Result<()> {
        self.cli.json(&["append", "s"], lines.as_bytes()).map(drop)
    }

    /// Appends a turn, and a checkpoint with a snapshot.
    pub fn work(&self, prompt: &str) -> Result<()> {
        self.append(&turn(prompt))?;
        self.cli.json(&["checkpoint", "s", "--fold", "summary"], b"").map(drop)
    }

    pub fn files(&self) -> Result<Tree> {
        tree::read(&self.cli.base.join("s"))
    }

    pub fn records(&self) -> Result<Vec<u8>> {
        self.cli.stdout(&["read", "s"], b"")
    }

    pub fn ensure_identical(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.files()?, other.files()?);
        let differing =
            ours.keys().chain(theirs.keys()).find(|it| ours.get(*it) != theirs.get(*it));
        ensure!(differing.is_none(), "the copies differ in {differing:?}");
        Ok(())
    }
}

/// A command's exit code, and its result or else its error.
pub fn outcome(command: &mut Command) -> Result<(i32, Value)> {
    let output = command.output()?;
    let said = if output.status.success() { output.stdout } else { output.stderr };
    let said = String::from_utf8_lossy(&said);
    let last = serde_json::from_str(said.lines().last().unwrap_or_default());
    let last = last.with_context(|| format!("{}: {said}", output.status))?;
    Ok((output.status.code().unwrap_or(-1), last))
}

/// A whole turn, in two records.
pub fn turn(prompt: &str) -> String {
    let started = json!({"family": "loop", "type": "turn_started", "payload": {"prompt": prompt}});
    format!("{started}\n{}\n", json!({"family": "loop", "type": "turn_completed"}))
}

/// `count` turns, each with a prompt of `bytes` that compress to about three quarters.
pub fn turns(count: usize, bytes: usize) -> String {
    let prompt = || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes));
    (0..count).map(|_| turn(&prompt())).collect()
}
