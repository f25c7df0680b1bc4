//! `journal ls URL`.

use journal_remote::{Remote, SessionInfo};

use super::args::AccessArgs;
use super::sink::Terminal;
use crate::context::Context;
use crate::failure::Result;
use crate::report;
use crate::text::{self, DIM, SESSION};

/// A title gets this much even if the line then wraps.
const MIN_TITLE_COLUMNS: usize = 24;
/// In a pipe, a title is cut only here.
const MAX_TITLE_COLUMNS: usize = 200;

/// Prints the listing a page at a time, so that memory does not grow with the remote.
pub fn list(url: &str, args: &AccessArgs, context: &mut Context) -> Result<()> {
    let page_size = args.page_size.into();
    let remote = Remote::connect(url, &args.credentials.settings().page_size(page_size))?;
    let terminal = Terminal::new(None);
    let mut sessions = remote.list(&terminal).peekable();
    if sessions.peek().is_none() && !context.json {
        report::warn(&format!("there are no sessions in {}", remote.url()));
    }
    let mut needs_header = !context.json;
    while sessions.peek().is_some() {
        let page: Vec<_> = sessions.by_ref().take(page_size).collect();
        let names = page.iter().flatten().map(|info| info.session.as_str().len());
        let width = names.max().unwrap_or(0).clamp(7, 40);
        for session in page {
            let session = session?;
            if std::mem::take(&mut needs_header) {
                let header = columns(["LAST PUSH", "SIZE", "HEAD", "LAST ACTIVE"], context);
                let header = format!("{}  {header}  TITLE", text::pad("SESSION", width));
                context.out.line(context.out.paint(DIM, header))?;
            }
            print_session(&session, width, context)?;
        }
        context.out.flush()?;
    }
    Ok(())
}

fn print_session(info: &SessionInfo, width: usize, context: &mut Context) -> Result<()> {
    if context.json {
        return context.out.json(info);
    }
    let time =
        |micros: Option<i64>| micros.and_then(text::local_time).unwrap_or_else(|| "-".to_owned());
    let (size, offset) = (text::size(info.bytes), info.last_offset);
    let head = info.hash.map_or(format!("{offset} (plain)"), |hash| format!("{offset}:{hash}"));
    let middle =
        columns([&time(Some(info.pushed_at)), &size, &head, &time(info.last_activity)], context);
    let room = match context.out.is_terminal() {
        true => {
            context.out.columns().saturating_sub(width + middle.len() + 4).max(MIN_TITLE_COLUMNS)
        }
        false => MAX_TITLE_COLUMNS,
    };
    let title = text::one_line(info.title.as_deref().unwrap_or_default(), room);
    let session = context.out.paint(SESSION, text::pad(info.session.as_str(), width));
    context.out.line(format!("{session}  {middle}  {title}").trim_end())
}

/// What lies between the id and the title. A terminal has no room for a head.
fn columns([pushed, size, head, active]: [&str; 4], context: &Context) -> String {
    match context.out.is_terminal() {
        true => format!("{active:16}  {size:>10}"),
        false => format!("{pushed:16}  {size:>10}  {head:71}  {active:16}"),
    }
}
