//! Checks against a corpus of outside data, which is not part of this repository.
//!
//! The corpus has `raxol/NAME/` (a session that Raxol Journal wrote), `raxol/NAME.expected.json`
//! (what it says of that session), sometimes `raxol/NAME.events.jsonl` (the events before they were
//! appended), `transcripts/*.jsonl`, and a `README.md` with a table of what those hold.

mod import;
mod raxol;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::binary::{self, Cli};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The corpus
    corpus: PathBuf,
    /// An independent reader of the format [default: CORPUS/../tools/check-format]
    #[arg(long)]
    checker: Option<PathBuf>,
}

/// One check's scratch store, and the independent reader.
pub struct Bench<'a> {
    pub cli: Cli,
    pub checker: &'a Path,
}

impl Bench<'_> {
    /// Has the independent reader confirm that a session has this many records.
    pub fn check_format(&self, session: &str, records: u64) -> Result<()> {
        let mut checker = Command::new("python3");
        let output = checker.arg(self.checker).arg(self.cli.base.join(session)).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            said.trim() == format!("ok {records}"),
            "check-format said {said:?} of {records} records"
        );
        Ok(())
    }
}

type Check = fn(&Bench<'_>, &Path) -> Result<()>;

pub fn run(args: &Args) -> Result<()> {
    let checker = args.checker.clone().unwrap_or_else(|| args.corpus.join("../tools/check-format"));
    ensure!(checker.is_file(), "there is no {}; pass --checker", checker.display());
    let binary = binary::build(&[])?;
    let checks: &[(&str, &str, &str, Check)] = &[
        ("read and continue", "raxol", ".expected.json", raxol::read_and_continue),
        ("write the same bytes", "raxol", ".events.jsonl", raxol::write_the_same_bytes),
        ("append as it is", "transcripts", ".jsonl", transcripts::append_as_it_is),
        ("import and export", "transcripts", ".jsonl", import::import_and_export),
        ("import as it grows", "transcripts", ".jsonl", import::import_as_it_grows),
    ];
    let (mut passed, mut failed) = (0, 0);
    for (about, dir, suffix, check) in checks {
        for file in files(&args.corpus.join(dir), suffix)? {
            let scratch = tempfile::tempdir()?;
            let bench = Bench { cli: Cli::new(&binary, scratch.path()), checker: &checker };
            let name = file.file_name().unwrap_or_default().display();
            match check(&bench, &file) {
                Ok(()) => (passed += 1, println!("ok      {about}: {name}")),
                Err(error) => (failed += 1, println!("FAILED  {about}: {name}: {error:#}")),
            };
        }
    }
    println!("conformance: {passed} passed, {failed} failed");
    ensure!(failed == 0, "not conformant");
    Ok(())
}

fn files(dir: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("could not list {}", dir.display()))?;
    let mut files: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.to_string_lossy().ends_with(suffix));
    files.sort();
    ensure!(!files.is_empty(), "{} has no *{suffix}", dir.display());
    Ok(files)
}

/// The value on each line.
pub fn values(lines: &[u8]) -> Result<Vec<Value>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?)
}
