//! Runs the Python package's benchmark, and reports it as `xtask/bench` reports its own.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::binary::{self, root};
use crate::chart;
use crate::report::{Report, Samples, Target};

const PACKAGE: &str = "extensions/journal-python";
const WORKLOADS: [&str; 2] = ["3 KB", "real"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Python that has the package and its peers. Otherwise they are installed below `target`
    #[arg(long)]
    python: Option<PathBuf>,
    /// Draw the ratios into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Transcripts for the messages of real sizes, and options; `-- --help` lists those
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    rest: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let target = root().join("target");
    std::fs::create_dir_all(&target)?;
    let python = args.python.clone().map_or_else(|| install(&target.join("bench-python")), Ok)?;
    let home = tempfile::tempdir()?;
    let mut child = Command::new(python)
        .arg(root().join(PACKAGE).join("bench/main.py"))
        .arg("--dir")
        .arg(&target)
        .args(&args.rest)
        .env("HOME", home.path())
        .envs([("LANGSMITH_TRACING", "false"), ("OPENAI_AGENTS_DISABLE_TRACING", "1")])
        .stdout(Stdio::piped())
        .spawn()
        .context("could not start Python")?;
    let mut report = None;
    for line in BufReader::new(child.stdout.take().context("no output")?).lines() {
        let line = line?;
        let row = serde_json::from_str(&line).ok();
        if row.and_then(|row| add_row(report.get_or_insert_with(Report::new), &row)).is_none() {
            println!("{line}");
        }
    }
    ensure!(child.wait()?.success(), "the benchmark failed");
    if let (Some(path), Some(report)) = (&args.chart, report) {
        std::fs::write(path, chart::draw(&report.rows, WORKLOADS))?;
    }
    Ok(())
}

/// Builds the package into a virtual environment, and returns that one's Python.
fn install(environment: &Path) -> Result<PathBuf> {
    binary::run(Command::new("python3").args(["-m", "venv"]).arg(environment))?;
    let python = environment.join("bin/python");
    let mut pip = Command::new(&python);
    pip.current_dir(root()).args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
    ]);
    binary::run(
        pip.args([format!("--requirement={PACKAGE}/requirements-dev.txt"), format!("./{PACKAGE}")]),
    )?;
    Ok(python)
}

fn add_row(report: &mut Report, row: &Value) -> Option<()> {
    // The report takes times in seconds.
    let scale = if row["unit"] == "ms" { 1e-3 } else { 1.0 };
    let samples = |key: &str| {
        let values = row[key].as_array()?.iter().map(|value| Some(value.as_f64()? * scale));
        values.collect::<Option<_>>().map(Samples)
    };
    let target = match (row["at_least"].as_f64(), row["at_most"].as_f64()) {
        (Some(least), _) => Target::AtLeast(least),
        (_, Some(most)) => Target::AtMost(most),
        _ => Target::None,
    };
    let workload = WORKLOADS.into_iter().chain(["short"]).find(|name| row["workload"] == *name)?;
    let what = (row["work"].as_str()?, workload, row["unit"].as_str()?);
    report.compare(what, &samples("ours")?, row["against"].as_str()?, &samples("theirs")?, target);
    Some(())
}
