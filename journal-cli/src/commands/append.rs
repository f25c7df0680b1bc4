//! `journal append`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use journal_checkpoint::Checkpointer;
use journal_core::{Event, Offset};
use journal_fs::{Appended, Error, Journal, Partial};
use serde_json::json;

use super::checkpoint;
use super::creation::{CreationArgs, from_here};
use crate::failure::{Failure, Result};
use crate::input::{Input, InputLine};
use crate::output::{Output, count};
use crate::{Context, progress, report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
    session: String,
    /// One JSON object a line [default: standard input]
    file: Option<PathBuf>,
    /// Store the whole input as one batch, or none of it
    #[arg(long)]
    atomic: bool,
    /// Print each record's offset once it is durable, and nothing else
    #[arg(long)]
    ack: bool,
    /// Append only if the journal ends at OFFSET
    #[arg(long, value_name = "OFFSET")]
    expect: Option<Offset>,
    #[command(flatten)]
    creation: CreationArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    let mut input = Input::open(args.file.as_deref())?;
    let mut waiting = Waiting::default();
    // A batch is read first, so that a refused one leaves no new session behind.
    while args.atomic
        && let Some(line) = input.next().map_err(|failure| stopped(failure, 0))?
    {
        waiting.push(&line).map_err(|failure| stopped(failure, 0))?;
    }

    let mut options = args.creation.options();
    // If it can't be told whether the session exists, opening it reports the cause.
    if !reader.exists().unwrap_or(true) {
        if let Some(expected) = args.expect.filter(|&expected| expected > Offset::ZERO) {
            return Err(Error::Conflict { expected, actual: Offset::ZERO }.into());
        }
        options = from_here(options);
    }
    let journal = context.store.open(&args.session, options)?;
    if let Some(expected) = args.expect {
        journal.latest()?.expect_end(expected)?;
    }

    let bytes = AtomicU64::new(0);
    let acks = args.ack.then_some(&mut context.out);
    let mut sink = Sink { journal: &journal, acks, atomic: args.atomic, appended: 0, waiting };
    let mut work = || if args.atomic { sink.store() } else { sink.drain(&mut input, &bytes) };
    let is_typed = args.file.is_none() && std::io::stdin().is_terminal();
    let result = if args.ack || is_typed {
        work()
    } else {
        progress::during("appending", || bytes.load(Relaxed), work)
    };
    let (appended, last_offset) = (sink.appended, journal.last_offset());
    result
        .and(journal.close().map_err(Failure::from))
        .map_err(|failure| stopped(failure, appended))?;

    match (args.ack, context.json) {
        (true, _) => Ok(()),
        (_, true) => context.out.json(&json!({ "appended": appended, "last_offset": last_offset })),
        _ => context.out.line(format_args!(
            "appended {} to {}, which now ends at offset {last_offset}",
            count(appended, "record"),
            args.session
        )),
    }
}

/// Adds to a failure how much of the input was stored before it.
fn stopped(failure: Failure, appended: u64) -> Failure {
    let stored = match appended {
        0 => "Nothing was stored".to_owned(),
        1 => "1 earlier record was stored".to_owned(),
        _ => format!("{appended} earlier records were stored"),
    };
    Failure {
        message: format!("{}. {stored}", failure.message),
        appended: Some(appended),
        ..failure
    }
}

/// Events that have been read and not yet stored, and their line numbers.
#[derive(Default)]
struct Waiting {
    events: Vec<Event>,
    lines: Vec<u64>,
}

impl Waiting {
    fn push(&mut self, line: &InputLine<'_>) -> Result<()> {
        if line.bytes.is_empty() {
            return Ok(());
        }
        let event = Event::from_bytes(line.bytes).map_err(|error| line.refused(error))?;
        if event.replaced_surrogates() {
            let number = line.number;
            report::warn(&format!(
                "line {number}: a lone surrogate, such as half an emoji, is stored as U+FFFD"
            ));
        }
        self.events.push(event);
        self.lines.push(line.number);
        Ok(())
    }
}

/// Stores the input's events, and acknowledges them if that was asked for.
struct Sink<'a> {
    journal: &'a Journal,
    acks: Option<&'a mut Output>,
    atomic: bool,
    appended: u64,
    waiting: Waiting,
}

impl Sink<'_> {
    /// Stores each line as it arrives. Lines that have already arrived share a sync.
    fn drain(&mut self, input: &mut Input, bytes: &AtomicU64) -> Result<()> {
        let mut checkpointer = Checkpointer::new(self.journal);
        let read = loop {
            if !input.has_line() {
                self.store()?;
            }
            let line = match input.next() {
                Ok(Some(line)) => line,
                end => break end.map(drop),
            };
            bytes.fetch_add(line.bytes.len() as u64, Relaxed);
            if self.acks.is_some() && checkpoint::is_request(line.bytes) {
                self.store()?;
                let reply = checkpoint::answer(&mut checkpointer, line.bytes);
                self.reply(|out| match &reply {
                    Ok(reply) => out.json(reply),
                    Err(failure) => out.json(failure),
                })?;
            } else if let Err(failure) = self.waiting.push(&line) {
                break Err(failure);
            }
        };
        self.store().and(read)
    }

    fn store(&mut self) -> Result<()> {
        let Waiting { events, lines } = std::mem::take(&mut self.waiting);
        if events.is_empty() {
            return Ok(());
        }
        let stored = match self.atomic {
            true => self.journal.append_many(events).map_err(|error| (None, error)),
            false => self
                .journal
                .append_each(events)
                .map_err(|Partial { appended, error }| (Some(appended), error)),
        };
        match stored {
            Ok(appended) => self.acknowledge(appended),
            Err((appended, error)) => {
                if let Some(appended) = appended {
                    self.acknowledge(appended)?;
                }
                let index = match error {
                    Error::Refused { index, .. } => Some(index),
                    _ => appended.map(|appended| appended.len() as usize),
                };
                let failure = Failure::from(error);
                match index.and_then(|index| lines.get(index)) {
                    Some(&line) => Err(failure.at_line(line)),
                    None => Err(failure),
                }
            }
        }
    }

    fn acknowledge(&mut self, appended: Appended) -> Result<()> {
        self.appended += appended.len();
        self.reply(|out| appended.offsets().try_for_each(|offset| out.line(offset)))
    }

    fn reply(&mut self, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        let Some(out) = &mut self.acks else { return Ok(()) };
        match write(out).and_then(|()| out.flush()) {
            // Nobody listens any more, but the input must still be stored.
            Err(failure) if failure.closed_pipe => Ok(()),
            written => written,
        }
    }
}
