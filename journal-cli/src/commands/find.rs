//! `journal find`.

use journal_core::{Offset, SessionId};
use journal_search::{Finder, FoundSession, Hit, Ranking};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::filters::{FilterArgs, KindArgs, no_match};
use super::search::is_gone;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{Output, count};
use crate::report;
use crate::text::{self, BAD, BOLD, DIM, SESSION};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The words, in any order and case; each is also found inside a longer word
    #[arg(value_name = "WORD", required = true)]
    words: Vec<String>,
    /// How many sessions to list
    #[arg(short = 'n', long, alias = "limit", value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_count: u32,
    /// Only this session and its subagents; can be repeated
    #[arg(short, long = "session", value_name = "SESSION")]
    sessions: Vec<String>,
    #[command(flatten)]
    kinds: KindArgs,
    #[command(flatten)]
    filter: FilterArgs,
    /// Check every byte for damage, and not only the records that may match
    #[arg(long)]
    verify: bool,
    /// Case is always ignored, but people who come from `search` type this.
    #[arg(short, long, hide = true)]
    ignore_case: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    session: &'a SessionId,
    title: Option<&'a str>,
    last_activity: Option<i64>,
    cwd: Option<&'a str>,
    offset: Offset,
    #[serde(rename = "type")]
    label: &'a str,
    text: String,
}

impl<'a> From<&'a FoundSession> for Row<'a> {
    fn from(found: &'a FoundSession) -> Self {
        Self {
            session: &found.session,
            title: found.title.as_deref(),
            last_activity: found.last_activity,
            cwd: found.cwd.as_deref(),
            offset: found.hit.offset,
            label: &found.hit.label,
            text: text::uncoloured(found.hit.text().into(), false),
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let finder = Finder::new().limit(args.max_count as usize);
    let finder = finder.period(args.filter.period()?).check_all(args.verify);
    let finder = args.kinds.wanted().fold(finder, Finder::kind);
    let finder = args.kinds.unwanted().fold(finder, Finder::without_kind);
    let sessions =
        context.store.select(&args.filter.selection(&context.exact_ids(&args.sessions)?))?;
    let Ranking { best, matching, absent_words, unreadable, .. } =
        context.reading("searching", || finder.find(&args.words.join(" "), &sessions))?;

    for (index, found) in best.iter().enumerate() {
        match context.json {
            true => context.out.json(&Row::from(found))?,
            false => print(found, index, &context.store_flag, &mut context.out)?,
        }
    }
    context.out.flush()?;
    if matching > best.len() && !context.json {
        let (shown, all) = (best.len(), count(matching as u64, "session"));
        report::note(&format!("this is the top {shown} of {all}; add a word, or -n for more"));
    }
    let errors = unreadable.into_iter().map(|(_, error)| error);
    let missed = errors.filter(|error| !args.sessions.is_empty() || !is_gone(error));
    report::fail_with_last(missed.map(Failure::from).collect())?;
    if !best.is_empty() {
        return Ok(());
    }
    let absent = Vec::from_iter(absent_words.iter().map(|word| format!("{word:?}"))).join(" or ");
    let lacking = if absent.is_empty() { "all of the words together" } else { &absent };
    Err(no_match(&format!("no session has {lacking}"), &args.filter, &args.kinds, &args.sessions))
}

fn print(found: &FoundSession, index: usize, store_flag: &str, out: &mut Output) -> Result<()> {
    let FoundSession { session, title, last_activity, cwd, hit, .. } = found;
    let room = out.columns().saturating_sub(2).max(40);
    let title = out.paint(BOLD, text::one_line(title.as_deref().unwrap_or(session.as_str()), room));
    out.line(format_args!("{}{title}", if index > 0 { "\n" } else { "" }))?;
    let facts = [last_activity.and_then(text::local_time), cwd.as_deref().map(text::directory)];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join("  ");
    out.line(format_args!("  {}", out.paint(DIM, text::clip(&facts, room))))?;
    out.line(format_args!("  {}", excerpt(hit, room, out)))?;
    let command = format!("journal show {session} --at {}{store_flag}", hit.offset);
    out.line(format_args!("  {}", out.paint(SESSION, command)))
}

/// A hit's kind and text, in so many `columns`. What comes before the match gives way first.
fn excerpt(hit: &Hit, columns: usize, out: &Output) -> String {
    let label = text::one_line(&hit.label, 16);
    let [before, matched, after] =
        [&hit.before, &hit.matched, &hit.after].map(|it| text::uncoloured(it.into(), false));
    let room = columns - label.width() - 2;
    let matched = text::clip(&matched, room - 2);
    let room = room - matched.width();
    let before = text::clip_start(&before, room.saturating_sub(after.width()).max(room / 4).max(1));
    let after = text::clip(&after, room.saturating_sub(before.width()));
    let (label, matched) = (out.paint(DIM, label + ":"), out.paint(BAD.bold(), matched));
    format!("{label} {before}{matched}{after}")
}
