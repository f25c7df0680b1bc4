//! `journal search`.

use std::ops::ControlFlow;

use journal_core::{ErrorKind, Offset, SessionId};
use journal_search::{Error, Hit, Matcher, Searcher, Sink};
use serde::Serialize;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{Output, visible};
use crate::report;
use crate::text::{BAD, DIM, GOOD, SESSION, clip, pad};

const LABEL_COLUMNS: usize = 11;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A regular expression, matched against decoded text
    pattern: String,
    /// The sessions [default: all]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Ignore case
    #[arg(short, long)]
    ignore_case: bool,
    /// Take the pattern as literal text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let settings = Matcher::builder().ignore_case(args.ignore_case).literal(args.fixed_strings);
    let matcher = settings.build(&args.pattern)?;
    let sessions = super::readers(&args.sessions, &context.store)?;
    let mut printer = Printer {
        out: &mut context.out,
        json: context.json,
        all_sessions: args.sessions.is_empty(),
        heading: None,
        unreadable: Vec::new(),
        printed: Ok(()),
    };
    let summary = Searcher::new().search(&matcher, &sessions, &mut printer)?;
    printer.printed?;
    printer.out.flush()?;
    // A command ends with one error, so the earlier ones become warnings.
    if let Some(last) = printer.unreadable.pop() {
        for failure in &printer.unreadable {
            report::warn(&failure.message);
        }
        return Err(last);
    }
    if summary.hits == 0 {
        return Err(Failure::new(ErrorKind::NotFound, "no_match", "nothing matches the pattern"));
    }
    Ok(())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Journal(error) => error.into(),
            Error::NoThread(ref cause) => Self::io(&error.to_string(), cause),
            _ => Self::new(error.kind(), error.code(), error.to_string()),
        }
    }
}

struct Printer<'a> {
    out: &'a mut Output,
    json: bool,
    /// Whether the user named no session, and so misses none that is removed during the search.
    all_sessions: bool,
    /// On a terminal, the session whose name stands above the last hit.
    heading: Option<SessionId>,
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
}

impl Sink for Printer<'_> {
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.printed = self.print(session, &hit);
        if self.printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn unreadable(&mut self, _: &SessionId, error: Error) {
        let is_gone = matches!(error, Error::Journal(journal_fs::Error::SessionNotFound { .. }));
        if !(is_gone && self.all_sessions) {
            self.unreadable.push(error.into());
        }
    }
}

impl Printer<'_> {
    fn print(&mut self, session: &SessionId, hit: &Hit) -> Result<()> {
        let Hit { offset, label, field, before, matched, after, .. } = hit;
        let out = &mut *self.out;
        if self.json {
            let (session, text) = (session.as_str(), hit.text());
            return out.json(&Row { session, offset: *offset, label, field, text, matched });
        }
        let show = |text: &str| visible(&text.replace('\t', " ")).into_owned();
        let text = show(before) + &out.paint(BAD.bold(), show(matched)) + &show(after);
        if !out.is_terminal() {
            return out.line(format_args!("{session}:{offset}:{}: {text}", visible(label)));
        }
        if self.heading.as_ref() != Some(session) {
            let gap = if self.heading.replace(session.clone()).is_some() { "\n" } else { "" };
            out.line(format_args!("{gap}{}", out.paint(SESSION, session)))?;
        }
        let label = out.paint(DIM, pad(&clip(label, LABEL_COLUMNS), LABEL_COLUMNS));
        out.line(format_args!("{} {label} {text}", out.paint(GOOD, format_args!("{offset:>5}"))))?;
        out.flush()
    }
}
