//! `journal search`: the work is spread over the cores, and the hits come out in order.

mod matcher;
mod repeats;
mod sieve;

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use journal_core::json::validate;
use journal_core::{Checkpoint, ErrorKind, FoldId, Offset, SnapshotRef};
use journal_fs::{Depth, Reader, SnapshotFile, View};
use serde::Serialize;

use self::matcher::{Hit, Matcher};
use self::repeats::Repeats;
use crate::failure::{Failure, Result};
use crate::output::{Output, visible};
use crate::text::{BAD, DIM, GOOD, SESSION};
use crate::{Context, report};

pub use matcher::compile;

/// About how many bytes of records one thread takes at a time.
const PART_BYTES: u64 = 2 << 20;
const MAX_THREADS: usize = 4;
/// Hits go to the printing so many at a time, and a thread may get so many such parcels ahead.
const PARCEL: usize = 256;
const BACKLOG: usize = 16;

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

/// A session, and the runs of its offsets that threads take one at a time.
struct Plan {
    reader: Reader,
    view: Result<View, journal_fs::Error>,
    parts: Vec<RangeInclusive<Offset>>,
}

enum Message {
    Hit(Hit),
    Snapshot(Offset, SnapshotRef),
    EndOfPart(Result<()>),
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let pattern = if args.fixed_strings { regex::escape(&args.pattern) } else { args.pattern };
    let matcher = Matcher::new(&pattern, args.ignore_case)?;
    let plans: Vec<Plan> =
        super::readers(&args.sessions, &context.store)?.into_iter().map(Plan::new).collect();
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let mut printer =
        Printer { out: &mut context.out, json: context.json, hits: 0, session_hits: 0 };

    let mut failures = thread::scope(|scope| {
        // Thread k takes every kth part, so reading the channels in turn gives the parts in order.
        let start = |first| {
            let (sender, receiver) = sync_channel(BACKLOG);
            let (plans, matcher) = (&plans, matcher.clone());
            scope.spawn(move || work(plans, first, threads, &matcher, &sender));
            receiver
        };
        let receivers: Vec<Receiver<Vec<Message>>> = (0..threads).map(start).collect();
        let mut turns = receivers.iter().cycle();
        let failures =
            plans.iter().map(|plan| printer.session(plan, &mut turns, &matcher).transpose());
        failures.flatten().collect::<Result<Vec<Failure>>>()
    })?;
    printer.out.flush()?;
    let last = failures.pop();
    failures.iter().for_each(|failure| report::warn(&failure.message));
    match last {
        Some(failure) => Err(failure),
        None if printer.hits == 0 => {
            Err(Failure::new(ErrorKind::NotFound, "no_match", "nothing matches the pattern"))
        }
        None => Ok(()),
    }
}

impl Plan {
    fn new(reader: Reader) -> Self {
        let view = reader.survey(Depth::Glance);
        let (first, records) =
            view.as_ref().map_or((Offset::FIRST, 0), |view| (view.first_offset(), view.len()));
        let count = (reader.size().unwrap_or(0) / PART_BYTES).clamp(1, records.clamp(1, 1 << 16));
        let start = |part| {
            if part == count { Offset::MAX.next() } else { first.plus(records / count * part) }
        };
        Self {
            reader,
            view,
            parts: (0..count).map(|part| start(part)..=start(part + 1).previous()).collect(),
        }
    }
}

fn work(
    plans: &[Plan],
    first: usize,
    step: usize,
    matcher: &Matcher,
    sender: &SyncSender<Vec<Message>>,
) {
    let mut parcel = Vec::new();
    let mut send = |message| {
        let is_last = matches!(message, Message::EndOfPart(_));
        parcel.push(message);
        if !is_last && parcel.len() < PARCEL {
            return Ok(());
        }
        // This fails only when the printing has stopped.
        sender
            .send(std::mem::take(&mut parcel))
            .map_err(|_| Failure::new(ErrorKind::System, "io", ""))
    };
    let parts = plans.iter().flat_map(|plan| plan.parts.iter().map(move |part| (plan, part)));
    for (plan, part) in parts.skip(first).step_by(step) {
        let view = plan.view.clone().map_err(Failure::from);
        let searched = view.and_then(|view| {
            view.records(part.clone()).visit(|line| {
                if !line.is_checkpoint() {
                    return matcher.record(line, &mut |hit| send(Message::Hit(hit)));
                }
                // The built-in folds' snapshots hold nothing that their records don't.
                let record = line.to_record();
                let is_derived = FoldId::of(&record)
                    .is_some_and(|it| ["transcript", "summary"].contains(&&*it.name));
                let file = Checkpoint::file_of(&record).filter(|_| !is_derived);
                file.map_or(Ok(()), |file| send(Message::Snapshot(record.offset(), file)))
            })
        });
        if send(Message::EndOfPart(searched)).is_err() {
            return;
        }
    }
}

struct Printer<'a> {
    out: &'a mut Output,
    json: bool,
    hits: u64,
    session_hits: u64,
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

impl Printer<'_> {
    /// Prints a session's hits. Returns why it could not be searched to its end, if so.
    fn session<'r>(
        &mut self,
        plan: &Plan,
        turns: &mut impl Iterator<Item = &'r Receiver<Vec<Message>>>,
        matcher: &Matcher,
    ) -> Result<Option<Failure>> {
        let session = plan.reader.id().as_str();
        let (mut repeats, mut snapshots, mut failure) = (Repeats::default(), Vec::new(), None);
        self.session_hits = 0;
        for receiver in turns.take(plan.parts.len()) {
            for message in receiver.iter().flatten() {
                match message {
                    Message::EndOfPart(searched) => {
                        failure = failure.or(searched.err());
                        break;
                    }
                    // Nothing after damage is believed.
                    _ if failure.is_some() => {}
                    Message::Hit(hit) => repeats.push(hit, &mut |hit| self.hit(session, hit))?,
                    Message::Snapshot(offset, file) => snapshots.push((offset, file)),
                }
            }
        }
        repeats.finish(&mut |hit| self.hit(session, hit))?;
        // A title or a snapshot mostly repeats the records, so it matters only if they lack the text.
        let meta = plan.reader.meta().ok().filter(|_| self.session_hits == 0);
        if let Some(title) = meta.as_ref().and_then(|meta| meta.json().get("title")) {
            matcher.other("title", Offset::ZERO, title, &mut |hit| self.hit(session, &hit))?;
        }
        while self.session_hits == 0
            && let Some((offset, file)) = snapshots.pop()
        {
            let bytes = match plan.reader.snapshot(&file) {
                Ok(SnapshotFile::Bytes(bytes)) => bytes,
                Ok(_) => continue,
                Err(error) => return Ok(failure.or(Some(error.into()))),
            };
            if let Some(json) =
                str::from_utf8(&bytes).ok().and_then(|it| validate(it, SnapshotRef::MAX_DEPTH).ok())
            {
                matcher.other("snapshot", offset, json, &mut |hit| self.hit(session, &hit))?;
            }
        }
        Ok(failure)
    }

    fn hit(&mut self, session: &str, hit: &Hit) -> Result<()> {
        let Hit { offset, label, field, before, matched, after, .. } = hit;
        let (out, is_first) = (&mut *self.out, self.session_hits == 0);
        self.hits += 1;
        self.session_hits += 1;
        if self.json {
            let text = format!("{before}{matched}{after}");
            return out.json(&Row { session, offset: *offset, label, field, text, matched });
        }
        let show = |text: &str| visible(&text.replace('\t', " ")).into_owned();
        let text = show(before) + &out.paint(BAD.bold(), show(matched)) + &show(after);
        if !out.is_terminal() {
            return out.line(format_args!("{session}:{offset}:{}: {text}", visible(label)));
        }
        if is_first {
            out.line(format_args!(
                "{}{}",
                if self.hits > 1 { "\n" } else { "" },
                out.paint(SESSION, session)
            ))?;
        }
        let label = out.paint(DIM, crate::text::pad(&crate::text::clip(label, 11), 11));
        out.line(format_args!("{} {label} {text}", out.paint(GOOD, format_args!("{offset:>5}"))))?;
        out.flush()
    }
}
