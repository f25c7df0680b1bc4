//! Building and running the real `journal` binary.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The workspace's top directory.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(".."))
}

/// `cargo`, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Runs a command with its output shown, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("could not start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Builds the binary with these further `cargo build` flags, and returns its path.
///
/// `$XTASK_JOURNAL` may name a debug build with all features. That then serves wherever it would do, so
/// that tasks can run side by side without rebuilding the binary under each other.
pub fn build(flags: &[&str]) -> Result<PathBuf> {
    if let ([], Some(built)) = (flags, std::env::var_os("XTASK_JOURNAL")) {
        return Ok(built.into());
    }
    build_target(&[&["--package", "journal-cli"], flags].concat())
}

/// Builds the one program that these `cargo build` flags select, and returns its path.
pub fn build_target(flags: &[&str]) -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--quiet", "--message-format", "json-render-diagnostics"]);
    let output = build.args(flags).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let executable =
        messages.flatten().find_map(|message| Some(message["executable"].as_str()?.into()));
    executable.context("cargo built no executable")
}

/// The sample session: two whole turns, in 13 lines.
pub fn sample() -> Result<Vec<u8>> {
    Ok(std::fs::read(root().join("journal-cli/samples/session.jsonl"))?)
}

/// The binary, pointed at one base directory.
#[derive(Clone, Debug)]
pub struct Cli {
    pub binary: PathBuf,
    pub base: PathBuf,
}

impl Cli {
    pub fn new(binary: &Path, base: &Path) -> Self {
        Self { binary: binary.to_owned(), base: base.to_owned() }
    }

    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("--dir").arg(&self.base).args(args);
        command
    }

    /// Runs it with `--json`, whatever the exit code.
    pub fn output(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut command = self.command(args);
        command.arg("--json").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let mut stdin = child.stdin.take().context("no pipe")?;
        std::thread::scope(|scope| {
            // The command may stop reading at a bad line.
            scope.spawn(move || drop(stdin.write_all(input)));
            Ok(child.wait_with_output()?)
        })
    }

    /// The standard output of a run that must succeed.
    pub fn stdout(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input)?;
        ensure!(
            output.status.success(),
            "{args:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(output.stdout)
    }

    /// The result of a run that must succeed.
    pub fn json(&self, args: &[&str], input: &[u8]) -> Result<Value> {
        Ok(serde_json::from_slice(&self.stdout(args, input)?)?)
    }

    /// The error of a run that must fail.
    pub fn error(&self, args: &[&str], input: &[u8]) -> Result<Value> {
        let output = self.output(args, input)?;
        ensure!(!output.status.success(), "{args:?} succeeded");
        let stderr = String::from_utf8_lossy(&output.stderr);
        serde_json::from_str(stderr.lines().last().unwrap_or_default())
            .with_context(|| format!("{args:?} ended with {}: {stderr}", output.status))
    }
}
