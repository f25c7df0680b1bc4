//! The work of a thread: taking the sessions' parts one at a time, and sending what is in them.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Mutex;
use std::sync::mpsc::{Sender, SyncSender};
use std::vec;

use journal_core::{BlobRef, Checkpoint, Digest, FoldId, Line, Offset, SnapshotRef};
use journal_fs::Left;
use memchr::memmem;

use crate::Hit;
use crate::plan::Plan;
use crate::query::Query;
use crate::sieve::pick_each;
use crate::values::search_record;

/// How many messages a thread sends at a time, since each send may wake the receiver.
const BATCH: usize = 256;

/// What a thread found in a part.
pub(crate) enum Message {
    Hit(Hit),
    /// A record names a blob.
    Blob(Offset, Digest),
    /// A checkpoint or savepoint, whose snapshot is searched after the records, if at all.
    Snapshot(Offset, SnapshotRef),
    /// The part is over, or could be read no further.
    EndOfPart(journal_fs::Result<Left>),
}

/// The parts that no thread has taken yet, in order.
pub(crate) struct Queue<'a> {
    parts: Mutex<vec::IntoIter<(&'a Plan<'a>, usize)>>,
}

impl<'a> Queue<'a> {
    pub fn new(plans: &'a [Plan<'a>]) -> Self {
        let parts = plans.iter().flat_map(|plan| (0..plan.skim.parts()).map(move |it| (plan, it)));
        Self { parts: Mutex::new(Vec::from_iter(parts).into_iter()) }
    }

    /// Takes the next part, and sends `thread` to `takers`. So that gives, in the order of the parts,
    /// who has each.
    fn take(&self, thread: usize, takers: &Sender<usize>) -> Option<(&'a Plan<'a>, usize)> {
        let mut parts = self.parts.lock().ok()?;
        let part = parts.next()?;
        takers.send(thread).ok().map(|()| part)
    }
}

/// Searches parts until none is left, or nobody receives.
pub(crate) fn search_parts(
    queue: &Queue<'_>,
    query: &Query,
    (thread, takers): (usize, &Sender<usize>),
    sender: &SyncSender<Vec<Message>>,
) -> ControlFlow<()> {
    let mut batch = Vec::new();
    let mut send = |message| {
        let is_last = matches!(message, Message::EndOfPart(_));
        batch.push(message);
        let is_due = is_last || batch.len() == BATCH;
        if is_due && sender.send(std::mem::take(&mut batch)).is_err() {
            return Break(());
        }
        Continue(())
    };
    while let Some((plan, part)) = queue.take(thread, takers) {
        let end = match search_part(query, plan, part, &mut send) {
            Ok(left) => Ok(left),
            Err(Halt::Enough) => Ok(Left::Nothing),
            Err(Halt::Unreadable(error)) => Err(error),
            Err(Halt::Stopped) => return Break(()),
        };
        send(Message::EndOfPart(end))?;
    }
    Continue(())
}

fn search_part(
    query: &Query,
    plan: &Plan<'_>,
    part: usize,
    send: &mut impl FnMut(Message) -> ControlFlow<()>,
) -> Result<Left, Halt> {
    if plan.is_over() {
        return Err(Halt::Enough);
    }
    // The matcher picks any line in which these keys could be spelled with escapes.
    let keys = [(plan.wants_blobs, "$blob"), (plan.wants_snapshots, "snapshot_ref")];
    let keys = keys.map(|(is_wanted, key)| is_wanted.then(|| memmem::Finder::new(key)));
    let sieve = |lines: &[u8], picked: &mut Vec<usize>| {
        query.matcher.pick(lines, picked);
        for key in keys.iter().flatten() {
            pick_each(lines, picked, |rest| key.find(rest));
        }
    };
    plan.skim.visit(part, &sieve, |record| {
        if plan.is_over() {
            return Err(Halt::Enough);
        }
        let mut is_enough = false;
        let flow = search(query, plan, record, &mut |message| {
            is_enough = matches!(&message, Message::Hit(hit) if query.filter.is_content_with(hit));
            send(message)?;
            if is_enough { Break(()) } else { Continue(()) }
        });
        match flow {
            Continue(()) => Ok(()),
            Break(()) if is_enough => Err(Halt::Enough),
            Break(()) => Err(Halt::Stopped),
        }
    })
}

/// Why a part was not searched to its end.
enum Halt {
    Unreadable(journal_fs::Error),
    /// No more of the session is wanted.
    Enough,
    /// Nobody receives any more.
    Stopped,
}

impl From<journal_fs::Error> for Halt {
    fn from(error: journal_fs::Error) -> Self {
        Self::Unreadable(error)
    }
}

fn search(
    query: &Query,
    plan: &Plan<'_>,
    record: &Line<&str>,
    send: &mut impl FnMut(Message) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let period = query.filter.period;
    if !period.is_all_time() && !period.contains(record.ts().or(plan.date)) {
        return Continue(());
    }
    if !record.is_pointer() {
        search_record(query, record, &mut |hit| send(Message::Hit(hit)))?;
        if plan.wants_blobs {
            for blob in record.blobs().iter().filter(|blob| !is_picture(blob)) {
                send(Message::Blob(record.offset(), blob.hash))?;
            }
        }
        return Continue(());
    }
    // The snapshots of these built-in folds hold nothing that their records don't, while those are there.
    let record = record.to_record();
    let is_derived = FoldId::of(&record)
        .is_some_and(|it| matches!(&*it.name, "transcript" | "summary" | "context"));
    match Checkpoint::file_of(&record) {
        Some(file) if plan.is_pruned || !is_derived => {
            send(Message::Snapshot(record.offset(), file))
        }
        _ => Continue(()),
    }
}

/// Whether a blob is labelled as a kind of picture that is never text, and so is not worth reading.
fn is_picture(blob: &BlobRef) -> bool {
    matches!(blob.media.as_deref(), Some("image/png" | "image/jpeg" | "image/gif" | "image/webp"))
}
