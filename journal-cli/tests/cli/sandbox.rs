//! A scratch store, and the real binary pointed at it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_journal");
pub const SAMPLE: &str = include_str!("../../samples/session.jsonl");
pub const INTERRUPTED: &str = include_str!("../../samples/interrupted.jsonl");

/// The flags that make each kind of journal.
pub const MODES: [&str; 2] = ["--chain", "--plain"];

/// A working directory, with the base directory `sessions` in it.
pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Each line of standard output, as JSON.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }

    /// The one result of a run that succeeded.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    /// The error of a `--json` run that failed with this exit code and name.
    #[track_caller]
    pub fn fails(&self, code: i32, name: &str) -> Value {
        let error: Value =
            serde_json::from_str(self.stderr.lines().last().unwrap_or("null")).unwrap();
        assert_eq!((self.code, error["error"].as_str()), (code, Some(name)), "{self:?}");
        error
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox whose session `s` holds `lines`.
    pub fn with(mode: &str, lines: &str) -> Self {
        let sandbox = Self::new();
        sandbox.feed(&format!("append s {mode}"), lines).ok();
        sandbox
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// The first segment of the session `s`.
    pub fn segment(&self) -> PathBuf {
        self.path("sessions/s/journal/000001.jsonl")
    }

    /// Any program, in the working directory and with the base directory set.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("RAXOL_SESSIONS_DIR", self.path("sessions"));
        command.env_remove("JOURNAL_DB");
        command.env("HOME", self.path("home")).env("TZ", "UTC").env_remove("CLICOLOR_FORCE");
        for name in [
            "CLAUDE_CONFIG_DIR",
            "CODEX_HOME",
            "PI_CODING_AGENT_DIR",
            "PI_CODING_AGENT_SESSION_DIR",
        ] {
            command.env_remove(name);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs the binary with exactly these arguments.
    pub fn exec(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        finish(self.program(BINARY).args(args), input.as_ref())
    }

    /// Runs the binary with `--json` and the words of `args`.
    pub fn feed(&self, args: &str, input: impl AsRef<[u8]>) -> Run {
        self.exec(&args.split_whitespace().chain(["--json"]).collect::<Vec<_>>(), input)
    }

    pub fn run(&self, args: &str) -> Run {
        self.feed(args, "")
    }

    /// Runs the binary as a person would, without `--json`.
    pub fn human(&self, args: &str) -> Run {
        self.exec(&args.split_whitespace().collect::<Vec<_>>(), "")
    }

    /// Runs a shell script in which `journal` is the binary.
    pub fn shell(&self, script: &str) -> Run {
        let dir = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{dir}:{}", std::env::var("PATH").unwrap());
        finish(self.program("sh").args(["-c", script]).env("PATH", path), b"")
    }

    /// Starts the binary, to talk to it line by line.
    pub fn spawn(&self, args: &str) -> Running {
        let mut child = self.program(BINARY).args(args.split_whitespace()).spawn().unwrap();
        let (stdin, stdout) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()));
        Running { child, stdin, stdout }
    }

    /// Every file under `relative`, by its path from there.
    pub fn files(&self, relative: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let dir = self.path(relative);
        let files = walk(&dir).into_iter().filter(|path| path.is_file());
        files
            .map(|path| (path.strip_prefix(&dir).unwrap().into(), fs::read(&path).unwrap()))
            .collect()
    }
}

/// `dir` and everything under it.
pub fn walk(dir: &Path) -> Vec<PathBuf> {
    let inside =
        fs::read_dir(dir).into_iter().flatten().flat_map(|entry| walk(&entry.unwrap().path()));
    inside.chain([dir.to_owned()]).collect()
}

pub fn finish(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The command may stop reading at a bad line.
        scope.spawn(move || drop(stdin.write_all(input)));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// A process that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    /// Sends a line, and returns the line that comes back.
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.next_line()
    }

    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Closes its input, and returns its exit code.
    pub fn finish(mut self) -> Option<i32> {
        self.stdin = None;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A line of the agent loop.
pub fn event(turn: &str, event_type: &str, payload: Value) -> String {
    format!(
        "{}\n",
        json!({"family": "loop", "type": event_type, "turn_id": turn, "payload": payload})
    )
}

/// `count` lines that are not conversational.
pub fn notes(count: usize) -> String {
    (1..=count).map(|number| format!("{{\"note\":{number}}}\n")).collect()
}
