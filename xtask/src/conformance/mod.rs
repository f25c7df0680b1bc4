//! Checks against a corpus of outside data, which is not part of this repository.
//!
//! The corpus has `raxol/NAME/` (a session that Raxol Journal wrote), `raxol/NAME.expected.json`
//! (what it says of that session), sometimes `raxol/NAME.events.jsonl` (the events before they were
//! appended), `transcripts/*.jsonl`, and a `README.md` with a table of what those hold.

mod bench;
mod import;
mod ranking;
mod raxol;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use self::bench::Bench;
use crate::binary::{self, Cli};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The corpus
    corpus: PathBuf,
    /// An independent reader of the format [default: CORPUS/../tools/check-format]
    #[arg(long)]
    checker: Option<PathBuf>,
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

pub fn check_ranking(corpus: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let cli = Cli::new(&binary::build(&[])?, scratch.path());
    ranking::check(&cli, &files(&corpus.join("transcripts"), ".jsonl")?)
}

fn files(dir: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("could not list {}", dir.display()))?;
    let mut files: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.to_string_lossy().ends_with(suffix));
    files.sort();
    ensure!(!files.is_empty(), "{} has no *{suffix}", dir.display());
    Ok(files)
}
