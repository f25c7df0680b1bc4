//! `journal append`.

use std::borrow::Cow;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use journal_core::{Event, Offset};
use journal_fs::{AppendOptions, Appended, Error, Journal, Partial};

use super::creation::{CreationArgs, from_here};
use super::pipe::{self, Pipe, Stored};
use super::secrets::MaskArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::input::{Input, InputLine, warn_if_changed};
use crate::output::{Output, count};
use crate::progress;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
    session: String,
    /// One JSON object a line [default: standard input]
    file: Option<PathBuf>,
    /// Store the whole input as one batch, or none of it
    #[arg(long)]
    atomic: bool,
    /// Store the input as one batch, and only once however often it is sent with this key
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Option<String>,
    /// Print each record's offset once it is durable, and nothing else
    #[arg(long)]
    ack: bool,
    /// Append only if the journal ends at OFFSET
    #[arg(long, value_name = "OFFSET")]
    expect: Option<Offset>,
    #[command(flatten)]
    mask: MaskArgs,
    #[command(flatten)]
    creation: CreationArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    let conditions = pipe::append_options(args.key.as_deref(), args.expect);
    conditions.validate()?;
    let is_batch = args.atomic || args.key.is_some();
    let mut input = Input::open(args.file.as_deref())?;
    let (masks, mut waiting) = (args.mask.redact_secrets, Waiting::default());
    // A batch is read first, so that a refused one leaves no new session behind.
    while is_batch && let Some(line) = input.next().map_err(|failure| stopped(failure, 0))? {
        waiting.push(&line, &masked(&line, masks)).map_err(|failure| stopped(failure, 0))?;
    }

    let mut options = args.creation.options(&args.session, &context.store)?;
    if let Some(title) = args.creation.title.as_ref().filter(|_| masks) {
        options = options.title(&journal_redact::mask(title).text);
    }
    // If it can't be told whether the session exists, opening it reports the cause.
    if !reader.exists().unwrap_or(true) {
        if let Some(expected) = args.expect.filter(|&expected| expected > Offset::ZERO) {
            return Err(Error::Conflict { expected, actual: Offset::ZERO }.into());
        }
        options = from_here(options);
    }
    let journal = context.store.open(&args.session, options)?;
    if let Some(expected) = args.expect.filter(|_| !is_batch) {
        journal.latest()?.expect_end(expected)?;
    }

    let bytes = AtomicU64::new(0);
    let acks = args.ack.then_some(&mut context.out);
    let mut sink = Sink { journal: &journal, acks, appended: 0, waiting, masks };
    let mut batch = None;
    let work = || match is_batch {
        true => sink.store_batch(conditions).map(|appended| batch = Some(appended)),
        false => sink.drain(&mut input, &bytes),
    };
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

    let stored = match batch {
        Some(batch) => Stored::of_batch(batch, args.key.is_some()),
        None => Stored { appended, last_offset, repeated: None },
    };
    match (args.ack, context.json) {
        (true, _) => Ok(()),
        (_, true) => context.out.json(&stored),
        _ if stored.repeated == Some(true) => context.out.line(format_args!(
            "repeated: {} has the {} already, ending at offset {}",
            args.session,
            count(stored.appended, "record"),
            stored.last_offset
        )),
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

fn at_line(error: Error, line: Option<&u64>) -> Failure {
    match line {
        Some(&line) => Failure::from(error).at_line(line),
        None => error.into(),
    }
}

/// The bytes of `line`, and with `masks` those without its secrets.
fn masked<'a>(line: &InputLine<'a>, masks: bool) -> Cow<'a, [u8]> {
    let masked = masks.then(|| journal_redact::mask_bytes(line.bytes)).flatten();
    masked.map_or(line.bytes.into(), Cow::Owned)
}

/// Events that have been read and not yet stored, and their line numbers.
#[derive(Default)]
struct Waiting {
    events: Vec<Event>,
    lines: Vec<u64>,
}

impl Waiting {
    /// Adds the event of `line`, which is to be stored as `bytes`.
    fn push(&mut self, line: &InputLine<'_>, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let event = Event::from_bytes(bytes).map_err(|error| line.refused(error))?;
        warn_if_changed(&event, format_args!("line {}", line.number));
        self.events.push(event);
        self.lines.push(line.number);
        Ok(())
    }
}

/// Stores the input's events, and acknowledges them if that was asked for.
struct Sink<'a> {
    journal: &'a Journal,
    acks: Option<&'a mut Output>,
    appended: u64,
    waiting: Waiting,
    /// Whether secrets are masked, in events and in requests alike.
    masks: bool,
}

impl Sink<'_> {
    /// Stores each line as it arrives. Lines that have already arrived share a sync.
    fn drain(&mut self, input: &mut Input, bytes: &AtomicU64) -> Result<()> {
        let mut pipe = Pipe::new(self.journal);
        let read = loop {
            if !input.has_line() {
                self.store()?;
            }
            let line = match input.next() {
                Ok(Some(line)) => line,
                end => break end.map(drop),
            };
            bytes.fetch_add(line.bytes.len() as u64, Relaxed);
            let masked = masked(&line, self.masks);
            if self.acks.is_some() && pipe::is_request(&masked) {
                self.store()?;
                let reply = pipe.answer(&masked);
                self.appended += reply.appended();
                self.reply(|out| reply.write(out))?;
            } else if let Err(failure) = self.waiting.push(&line, &masked) {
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
        match self.journal.append_each(events) {
            Ok(appended) => self.acknowledge(appended),
            Err(Partial { appended, error }) => {
                self.acknowledge(appended)?;
                Err(at_line(error, lines.get(appended.len() as usize)))
            }
        }
    }

    /// Stores all that is waiting as one batch.
    fn store_batch(&mut self, conditions: AppendOptions) -> Result<Appended> {
        let Waiting { events, lines } = std::mem::take(&mut self.waiting);
        let appended = self.journal.append_with(events, conditions).map_err(|error| {
            let line = error.refused_event().and_then(|index| lines.get(index));
            at_line(error, line)
        })?;
        self.acknowledge(appended).map(|()| appended)
    }

    fn acknowledge(&mut self, appended: Appended) -> Result<()> {
        if !appended.is_repeated() {
            self.appended += appended.len();
        }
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
