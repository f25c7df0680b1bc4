//! The flags by which `ls`, `find`, `search` and `usage` are limited to a date, a directory or a kind of item.

use std::path::PathBuf;

use journal_core::ErrorKind;
use journal_fs::{Period, Selection};

use crate::dates;
use crate::failure::{Failure, Result};

/// The kinds that most hits have. A harness may have others.
const USUAL_KINDS: [&str; 10] = [
    "prompt",
    "message",
    "reasoning",
    "tool_use",
    "tool_result",
    "compaction",
    "injected",
    "blob",
    "source_line",
    "title",
];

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
        self.flags().next().is_none()
    }

    /// The flags that are given.
    fn flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--since", self.since.is_some()),
            ("--until", self.until.is_some()),
            ("--cwd", !self.cwd.is_empty()),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag))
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

#[derive(Debug, clap::Args)]
pub struct KindArgs {
    /// Only these kinds of item: prompt, message, reasoning, tool_use, tool_result, …
    #[arg(short = 't', long = "type", alias = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Leave out these kinds of item
    #[arg(short = 'T', long = "type-not", value_name = "KIND", value_delimiter = ',')]
    excluded_kinds: Vec<String>,
}

impl KindArgs {
    /// The labels of the only hits that are wanted, if there are any such.
    pub fn wanted(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().map(|kind| label(kind))
    }

    pub fn unwanted(&self) -> impl Iterator<Item = &str> {
        self.excluded_kinds.iter().map(|kind| label(kind))
    }
}

/// The failure of a search that found nothing. It says what limited the search, so that nobody takes `message` to
/// be about the whole store.
pub fn no_match(
    message: &str,
    filter: &FilterArgs,
    kinds: &KindArgs,
    sessions: &[String],
) -> Failure {
    let others = [
        ("-t", &kinds.kinds[..]),
        ("-T", &kinds.excluded_kinds),
        ("the sessions that you named", sessions),
    ];
    let others = others.into_iter().filter(|(_, values)| !values.is_empty()).map(|(name, _)| name);
    let limits = Vec::from_iter(filter.flags().chain(others)).join(" and ");
    let mut failure = Failure::new(ErrorKind::NotFound, "no_match", message);
    if !limits.is_empty() {
        failure.message +=
            &format!(" within the limits of {limits}; without those, more is searched");
    }
    match kinds.wanted().find(|kind| !USUAL_KINDS.contains(kind)) {
        Some(kind) => failure.advise(format_args!(
            "{kind:?} is none of the usual kinds, which are {}",
            USUAL_KINDS.join(", ")
        )),
        None => failure,
    }
}

/// The label of a kind's hits. A transcript, and so `show --json`, has its own name for a call.
fn label(kind: &str) -> &str {
    if kind == "tool_call" { "tool_use" } else { kind }
}
