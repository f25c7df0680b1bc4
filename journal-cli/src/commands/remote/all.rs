//! `journal push --all` and `journal pull --all`.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use journal_core::{ErrorKind, SessionId};
use journal_remote::{PullOptions, PushOptions, Remote, Sink, Tally, Warning};
use serde::Serialize;

use super::lines;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::report;
use crate::text::SESSION;

/// Work that is over by then shows no bar.
const QUIET: Duration = Duration::from_millis(400);

pub fn push(
    remote: &Remote,
    options: PushOptions,
    follows: bool,
    context: &mut Context,
) -> Result<()> {
    let (store, printer) = (context.store.clone(), Printer::new("pushing", context));
    let on_session = |id: &SessionId, result| printer.session(id, result, lines::pushed);
    let tally = if follows {
        let signalled = crate::signals::ask_to_stop()?;
        remote.follow_all(
            &store,
            options,
            on_session,
            || signalled.load(Ordering::Relaxed),
            &printer,
        )
    } else {
        remote.push_all(&store, options, on_session, &printer)
    };
    printer.finish("pushed", tally, &store.base().display().to_string())
}

pub fn pull(remote: &Remote, options: PullOptions, context: &mut Context) -> Result<()> {
    let (store, printer) = (context.store.clone(), Printer::new("pulling", context));
    let on_session = |id: &SessionId, result| printer.session(id, result, lines::pulled);
    let tally = remote.pull_all(&store, options, on_session, &printer);
    printer.finish("pulled", tally, remote.url())
}

/// Prints each session as it is done, above a bar that counts them.
struct Printer<'a> {
    label: &'static str,
    context: RefCell<&'a mut Context>,
    bar: RefCell<Option<ProgressBar>>,
    /// The kind and the name of the first failure.
    first_failure: Cell<Option<(ErrorKind, &'static str)>>,
    /// Why the output could not be written.
    printed: RefCell<Result<()>>,
}

impl<'a> Printer<'a> {
    fn new(label: &'static str, context: &'a mut Context) -> Self {
        let (bar, first_failure) = Default::default();
        Self { label, context: context.into(), bar, first_failure, printed: Ok(()).into() }
    }

    fn above_bar(&self, print: impl FnOnce()) {
        match &*self.bar.borrow() {
            Some(bar) if bar.length().is_some() => bar.suspend(print),
            _ => print(),
        }
    }

    fn session<T: Serialize>(
        &self,
        id: &SessionId,
        result: journal_remote::Result<T>,
        line: fn(&T) -> String,
    ) {
        self.above_bar(|| match result {
            Ok(outcome) => {
                let Context { out, json, .. } = &mut **self.context.borrow_mut();
                let printed = match json {
                    true => out.json(&outcome),
                    false => out.line(format!("{}: {}", out.paint(SESSION, id), line(&outcome))),
                };
                // That nobody reads the output is no reason to leave a backup half done.
                if let Err(failure) = printed.and_then(|()| out.flush()) {
                    *self.printed.borrow_mut() = Err(failure);
                }
            }
            Err(error) => {
                let failure = Failure::from(error);
                self.first_failure
                    .set(self.first_failure.get().or(Some((failure.kind, failure.code))));
                report::failure(&Failure {
                    message: format!("{id}: {}", failure.message),
                    ..failure
                });
            }
        });
    }

    /// `source` is where the sessions were to come from.
    fn finish(self, verb: &str, tally: journal_remote::Result<Tally>, source: &str) -> Result<()> {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        let Tally { changed, unchanged, left_out, failed, .. } = tally?;
        let (context, mut printed) = (self.context.into_inner(), self.printed.into_inner());
        if changed + unchanged + left_out + failed == 0 {
            report::warn(&format!("there are no sessions in {source}"));
        } else if !context.json {
            let mut line = format!("{verb} {}; {unchanged} up to date", count(changed, "session"));
            if left_out > 0 {
                line += &format!("; {left_out} left out, as removed or quarantined");
            }
            printed =
                printed.and_then(|()| context.out.line(line)).and_then(|()| context.out.flush());
        }
        match self.first_failure.get().filter(|_| failed > 0) {
            Some((kind, code)) => {
                let message =
                    format!("{} could not be {verb}; see above", count(failed, "session"));
                Err(Failure::new(kind, code, message))
            }
            None => printed,
        }
    }
}

impl Sink for Printer<'_> {
    fn sessions_done(&self, done: u64, total: u64) {
        let mut slot = self.bar.borrow_mut();
        let bar = slot.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos} of {len} sessions");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::no_length().with_style(style).with_message(self.label)
        });
        if done == total {
            slot.take().inspect(|bar| bar.finish_and_clear());
        } else if bar.elapsed() > QUIET {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }

    fn warning(&self, warning: Warning) {
        self.above_bar(|| report::warn(&warning.to_string()));
    }
}
