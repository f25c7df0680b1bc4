//! The flags by which `ls`, `search` and `usage` are limited to a date or a directory.

use std::path::PathBuf;

use journal_fs::{Period, Selection};

use crate::dates;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct FilterArgs {
    /// Only from this date on: 2026-09-21, 2026-09, today, yesterday, "3 days ago", 12h
    #[arg(long, alias = "after", value_name = "DATE", value_parser = dates::start)]
    since: Option<i64>,
    /// Only up to this date, and including it
    #[arg(long, alias = "before", value_name = "DATE", value_parser = dates::end)]
    until: Option<i64>,
    /// Only sessions that worked in this directory or below it; can be repeated
    #[arg(long, alias = "directory", value_name = "DIR")]
    cwd: Vec<PathBuf>,
}

impl FilterArgs {
    /// Whether none of the flags is given.
    pub fn is_empty(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.cwd.is_empty()
    }

    /// It fails if the period ends before it starts.
    pub fn period(&self) -> Result<Period> {
        match (self.since, self.until) {
            (Some(since), Some(until)) if since > until => {
                Err(Failure::usage("--since is later than --until"))
            }
            (since, until) => Ok(Period { since, until }),
        }
    }

    /// The `named` sessions, or else all, that worked in the given directories.
    pub fn selection(&self, named: &[String]) -> Selection {
        let mut selection = Selection::default();
        for name in named {
            selection = selection.session(name);
        }
        for directory in &self.cwd {
            // A session may name it through a link or not, and it may be gone, or on another machine.
            let spellings = [directory.canonicalize(), std::path::absolute(directory)];
            for spelling in spellings.into_iter().flatten().chain([directory.clone()]) {
                selection = selection.directory(spelling);
            }
        }
        selection
    }
}
