//! `journal search`.

use std::ops::ControlFlow;

use journal_core::{Offset, SessionId};
use journal_fs::{Reader, Store};
use journal_search::{Error, Hit, Matcher, Searcher, Sink};
use serde::Serialize;

use super::filters::{FilterArgs, KindArgs, no_match};
use crate::context::Context;
use crate::failure::{Advice, Failure, Result};
use crate::output::{Output, visible};
use crate::report;
use crate::text::{BAD, BOLD, DIM, GOOD, SESSION, clip, local_time, one_line, pad};

const OFFSET_COLUMNS: usize = 5;
const LABEL_COLUMNS: usize = 11;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A regular expression, matched against decoded text
    pattern: String,
    /// The sessions, by id, unique prefix or framework's id, with their subagents [default: all]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Ignore case
    #[arg(short, long)]
    ignore_case: bool,
    /// Take the pattern as literal text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Show N lines of the same text before and after each match
    #[arg(short = 'C', long, value_name = "N")]
    context: Option<usize>,
    /// Show N lines after each match
    #[arg(short = 'A', long, value_name = "N")]
    after_context: Option<usize>,
    /// Show N lines before each match
    #[arg(short = 'B', long, value_name = "N")]
    before_context: Option<usize>,
    /// Print only the ids of the sessions that match
    #[arg(short = 'l', long, alias = "files-with-matches")]
    sessions_with_matches: bool,
    #[command(flatten)]
    kinds: KindArgs,
    #[command(flatten)]
    filter: FilterArgs,
    /// Check every byte for damage, and not only the records that may match
    #[arg(long)]
    verify: bool,
}

impl Args {
    /// How many lines are wanted before and after a match.
    fn context(&self) -> (usize, usize) {
        let side = |lines: Option<usize>| lines.or(self.context).unwrap_or(0);
        (side(self.before_context), side(self.after_context))
    }

    fn searcher(&self) -> Result<Searcher> {
        let (before, after) = self.context();
        let searcher = Searcher::new()
            .context(before, after)
            .period(self.filter.period()?)
            .check_all(self.verify)
            .first_hit_only(self.sessions_with_matches);
        let searcher = self.kinds.wanted().fold(searcher, Searcher::kind);
        Ok(self.kinds.unwanted().fold(searcher, Searcher::without_kind))
    }

    fn no_match(&self) -> Failure {
        let failure =
            no_match("nothing matches the pattern", &self.filter, &self.kinds, &self.sessions);
        let is_several = self.pattern.split_whitespace().nth(1).is_some();
        if is_several { suggest_find(failure, self.pattern.split_whitespace()) } else { failure }
    }

    /// The sessions to search. People who give several words without quotes have named sessions by mistake.
    fn sessions(&self, context: &Context) -> Result<Vec<Reader>> {
        let named = context.exact_ids(&self.sessions).map_err(|failure| match failure.code {
            "session_not_found" | "invalid_session_id" => {
                let words = [&self.pattern].into_iter().chain(&self.sessions);
                suggest_find(failure, words.flat_map(|text| text.split_whitespace()))
            }
            _ => failure,
        })?;
        Ok(context.store.select(&self.filter.selection(&named))?)
    }
}

/// Adds the command that looks for `words` in any order. They are spelled out only if they are short and plain,
/// since a pattern may be a secret, and `find` takes no regular expression.
fn suggest_find<'a>(failure: Failure, words: impl Iterator<Item = &'a str>) -> Failure {
    let words = Vec::from_iter(words);
    let is_plain =
        |word: &&str| word.chars().count() <= 16 && word.chars().all(char::is_alphabetic);
    let words = if words.iter().all(is_plain) { words.join(" ") } else { "WORD…".to_owned() };
    failure.advise(format_args!("`journal find {words}` looks for words in any order"))
}

/// Whether a session could not be read because it was removed meanwhile.
pub fn is_gone(error: &Error) -> bool {
    matches!(error, Error::Journal(journal_fs::Error::SessionNotFound { .. }))
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let settings = Matcher::builder().ignore_case(args.ignore_case).literal(args.fixed_strings);
    let (matcher, searcher) = (settings.build(&args.pattern)?, args.searcher()?);
    let sessions = args.sessions(context)?;
    let mut printer = Printer {
        out: &mut context.out,
        store: &context.store,
        json: context.json,
        all_sessions: args.sessions.is_empty(),
        ids_only: args.sessions_with_matches,
        has_context: args.context() != (0, 0),
        previous: None,
        unreadable: Vec::new(),
        printed: Ok(()),
    };
    let summary = searcher.search(&matcher, &sessions, &mut printer)?;
    printer.printed?;
    printer.out.flush()?;
    report::fail_with_last(printer.unreadable)?;
    if summary.hits == 0 { Err(args.no_match()) } else { Ok(()) }
}

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            Self::Journal(error) => error.into(),
            _ => failure,
        }
    }
}

struct Printer<'a> {
    out: &'a mut Output,
    store: &'a Store,
    json: bool,
    /// Whether the user named no session, and so misses none that is removed during the search.
    all_sessions: bool,
    ids_only: bool,
    has_context: bool,
    /// The last hit that was printed for a person.
    previous: Option<(SessionId, Hit)>,
    unreadable: Vec<Failure>,
    /// Whether the last hit could be written.
    printed: Result<()>,
}

#[derive(Serialize)]
struct Row<'a> {
    session: &'a str,
    offset: Offset,
    #[serde(rename = "type")]
    label: &'a str,
    field: &'a str,
    text: String,
    #[serde(rename = "match")]
    matched: &'a str,
    #[serde(flatten)]
    context: Option<RowContext<'a>>,
}

#[derive(Serialize)]
struct RowContext<'a> {
    line: u64,
    before: &'a [String],
    after: &'a [String],
}

impl Sink for Printer<'_> {
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.printed = match (self.json, self.ids_only) {
            (true, true) => self.out.json(&serde_json::json!({ "session": session })),
            (true, false) => self.print_json(session, &hit),
            (false, true) => self.out.line(self.out.paint(SESSION, session)),
            (false, false) => self.print(session, hit),
        };
        if self.printed.is_ok() && self.out.is_terminal() {
            self.printed = self.out.flush();
        }
        if self.printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn unreadable(&mut self, _: &SessionId, error: Error) {
        if !(is_gone(&error) && self.all_sessions) {
            self.unreadable.push(error.into());
        }
    }
}

impl Printer<'_> {
    fn print_json(&mut self, session: &SessionId, hit: &Hit) -> Result<()> {
        let Hit { offset, label, field, matched, lines, lines_before, lines_after, .. } = hit;
        let context = RowContext { line: *lines.start(), before: lines_before, after: lines_after };
        let context = self.has_context.then_some(context);
        let (session, text) = (session.as_str(), hit.text());
        self.out.json(&Row { session, offset: *offset, label, field, text, matched, context })
    }

    fn print(&mut self, session: &SessionId, hit: Hit) -> Result<()> {
        self.separate(session, &hit)?;
        let out = &mut *self.out;
        let (offset, label) = (hit.offset, &hit.label);
        // As in grep, a line of context has `-` where a match has `:`.
        let (match_margin, context_margin) = if out.is_terminal() {
            let offset = out.paint(GOOD, format_args!("{offset:>OFFSET_COLUMNS$}"));
            let label = out.paint(DIM, pad(&clip(label, LABEL_COLUMNS), LABEL_COLUMNS));
            let digits = hit.offset.to_string().len().max(OFFSET_COLUMNS);
            (format!("{offset} {label} "), " ".repeat(digits + LABEL_COLUMNS + 2))
        } else {
            let label = visible(label);
            (format!("{session}:{offset}:{label}: "), format!("{session}-{offset}-{label}- "))
        };
        let show = |text: &str| visible(&text.replace('\t', " ")).into_owned();
        let print_context = |out: &mut Output, lines: &[String]| {
            lines
                .iter()
                .try_for_each(|line| out.line(format!("{context_margin}{}", show(line)).trim_end()))
        };
        print_context(out, &hit.lines_before)?;
        let matched = out.paint(BAD.bold(), show(&hit.matched));
        out.line(format_args!("{match_margin}{}{matched}{}", show(&hit.before), show(&hit.after)))?;
        print_context(out, &hit.lines_after)?;
        self.previous = Some((session.clone(), hit));
        Ok(())
    }

    /// Prints what stands between the previous hit and this one: on a terminal the heading of a new
    /// session, and between lines of context that don't adjoin, `--`.
    fn separate(&mut self, session: &SessionId, hit: &Hit) -> Result<()> {
        let out = &mut *self.out;
        let in_same_session = self.previous.as_ref().filter(|(previous, _)| previous == session);
        if out.is_terminal() && in_same_session.is_none() {
            let gap = if self.previous.is_some() { "\n" } else { "" };
            return out.line(format_args!("{gap}{}", heading(&self.store.reader(session)?, out)));
        }
        let is_adjoining = in_same_session.is_some_and(|(_, previous)| adjoins(previous, hit));
        if self.has_context && self.previous.is_some() && !is_adjoining {
            out.line(out.paint(DIM, "--"))?;
        }
        Ok(())
    }
}

/// A session's title, if it has one, and under that its id and its date.
fn heading(session: &Reader, out: &Output) -> String {
    let title = session.meta().ok().and_then(|meta| Some(one_line(&meta.title()?, out.columns())));
    let title = title.map(|title| out.paint(BOLD, title) + "\n").unwrap_or_default();
    let date = session.last_activity().and_then(local_time).map(|date| format!("  {date}"));
    format!(
        "{title}{}{}",
        out.paint(SESSION, session.id()),
        out.paint(DIM, date.unwrap_or_default())
    )
}

/// Whether the lines of `next` go on where those of `previous` end.
fn adjoins(previous: &Hit, next: &Hit) -> bool {
    let between = (previous.lines_after.len() + next.lines_before.len()) as u64;
    (previous.offset, &previous.field) == (next.offset, &next.field)
        && previous.lines.end() + between + 1 == *next.lines.start()
}
