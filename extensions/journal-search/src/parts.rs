//! Splitting sessions into parts, and the work of a thread that searches some of them.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;
use std::sync::mpsc::SyncSender;

use journal_core::{Checkpoint, Digest, FoldId, Line, Offset, SnapshotRef};
use journal_fs::{Depth, Reader, View};

use crate::values::search_record;
use crate::{Hit, Matcher};

/// About how many bytes of records one thread takes at a time.
const PART_BYTES: u64 = 2 << 20;
const MAX_PARTS: u64 = 1 << 16;
/// How many messages a thread sends at a time, since each send may wake the receiver.
const BATCH: usize = 256;

/// A session, and the runs of its offsets that threads take one at a time.
pub(crate) struct Plan<'a> {
    pub reader: &'a Reader,
    pub bytes: u64,
    pub parts: Vec<RangeInclusive<Offset>>,
    /// Whether the session has any blob's file. If not, no record is looked at for references.
    has_blobs: bool,
    view: journal_fs::Result<View>,
}

/// What a thread found in a part.
pub(crate) enum Message {
    Hit(Hit),
    /// A record names a blob.
    Blob(Offset, Digest),
    /// A checkpoint or savepoint, whose snapshot is searched only if no record matches.
    Snapshot(Offset, SnapshotRef),
    /// The part is over, or could be read no further.
    EndOfPart(journal_fs::Result<()>),
}

impl<'a> Plan<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        let (view, bytes) = (reader.survey(Depth::Glance), reader.size().unwrap_or(0));
        let (first, records) =
            view.as_ref().map_or((Offset::FIRST, 0), |view| (view.first_offset(), view.len()));
        let count = (bytes / PART_BYTES).clamp(1, records.clamp(1, MAX_PARTS));
        // The last part has no end, so that it runs into any damage after the last good record.
        let start = |part| {
            if part == count { Offset::MAX.next() } else { first.plus(records / count * part) }
        };
        let parts = (0..count).map(|part| start(part)..=start(part + 1).previous()).collect();
        // If the folder can't be listed, reading a blob will say why.
        let has_blobs = !reader.blob_files().is_ok_and(|files| files.is_empty());
        Self { reader, bytes, parts, has_blobs, view }
    }
}

/// Searches the part numbered `first` and every `step`th after it, counting through all `plans`.
/// It stops early once nobody receives.
pub(crate) fn search_parts(
    plans: &[Plan<'_>],
    first: usize,
    step: usize,
    matcher: &Matcher,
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
    let parts = plans.iter().flat_map(|plan| plan.parts.iter().map(move |part| (plan, part)));
    for (plan, part) in parts.skip(first).step_by(step) {
        let searched = plan.view.clone().map_err(Halt::Unreadable).and_then(|view| {
            view.records(part.clone()).visit(|record| {
                match search(matcher, record, plan.has_blobs, &mut send) {
                    Continue(()) => Ok(()),
                    Break(()) => Err(Halt::Stopped),
                }
            })
        });
        send(Message::EndOfPart(match searched {
            Ok(()) => Ok(()),
            Err(Halt::Unreadable(error)) => Err(error),
            Err(Halt::Stopped) => return Break(()),
        }))?;
    }
    Continue(())
}

/// Why a part was not searched to its end.
enum Halt {
    Unreadable(journal_fs::Error),
    Stopped,
}

impl From<journal_fs::Error> for Halt {
    fn from(error: journal_fs::Error) -> Self {
        Self::Unreadable(error)
    }
}

fn search(
    matcher: &Matcher,
    record: &Line<&str>,
    has_blobs: bool,
    send: &mut impl FnMut(Message) -> ControlFlow<()>,
) -> ControlFlow<()> {
    if !record.is_pointer() {
        search_record(matcher, record, &mut |hit| send(Message::Hit(hit)))?;
        if has_blobs {
            for blob in record.blobs() {
                send(Message::Blob(record.offset(), blob.hash))?;
            }
        }
        return Continue(());
    }
    // The snapshots of these built-in folds hold nothing that their records don't.
    let record = record.to_record();
    let is_derived = FoldId::of(&record)
        .is_some_and(|it| matches!(&*it.name, "transcript" | "summary" | "context"));
    match Checkpoint::file_of(&record) {
        Some(file) if !is_derived => send(Message::Snapshot(record.offset(), file)),
        _ => Continue(()),
    }
}
