//! Splitting sessions into parts, and the work of a thread that searches some of them.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use journal_core::{BlobRef, Checkpoint, Digest, FoldId, Line, Offset, Period, SnapshotRef};
use journal_fs::{Depth, Reader, View};

use crate::Hit;
use crate::blobs::BLOB;
use crate::query::Query;
use crate::values::search_record;

/// About how many bytes of records one thread takes at a time.
const PART_BYTES: u64 = 2 << 20;
/// How many messages a thread sends at a time, since each send may wake the receiver.
const BATCH: usize = 256;

/// A session, and the runs of its offsets that threads take one at a time.
pub(crate) struct Plan<'a> {
    pub reader: &'a Reader,
    pub bytes: u64,
    pub parts: Vec<RangeInclusive<Offset>>,
    /// The session's date, if the search is limited by date. It stands in where a record has none.
    pub date: Option<i64>,
    /// Set once no more of the session's hits are wanted.
    pub is_done: AtomicBool,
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
    pub fn new(reader: &'a Reader, period: Period) -> Self {
        let (view, bytes) = (reader.survey(Depth::Glance), reader.size().unwrap_or(0));
        let parts = match &view {
            Ok(view) => view.split(bytes / PART_BYTES),
            Err(_) => vec![Offset::FIRST..=Offset::MAX],
        };
        let date = if period.is_all_time() { None } else { reader.last_activity() };
        // If the folder can't be listed, reading a blob will say why.
        let has_blobs = !reader.blob_files().is_ok_and(|files| files.is_empty());
        Self { reader, bytes, parts, date, is_done: AtomicBool::new(false), has_blobs, view }
    }
}

/// Searches the part numbered `first` and every `step`th after it, counting through all `plans`.
/// It stops early once nobody receives.
pub(crate) fn search_parts(
    plans: &[Plan<'_>],
    first: usize,
    step: usize,
    query: &Query,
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
                if plan.is_done.load(Relaxed) {
                    return Err(Halt::Enough);
                }
                let mut is_enough = false;
                let flow = search(query, plan, record, &mut |message| {
                    is_enough =
                        matches!(&message, Message::Hit(hit) if query.filter.is_content_with(hit));
                    send(message)?;
                    if is_enough { Break(()) } else { Continue(()) }
                });
                match flow {
                    Continue(()) => Ok(()),
                    Break(()) if is_enough => Err(Halt::Enough),
                    Break(()) => Err(Halt::Stopped),
                }
            })
        });
        send(Message::EndOfPart(match searched {
            Ok(()) | Err(Halt::Enough) => Ok(()),
            Err(Halt::Unreadable(error)) => Err(error),
            Err(Halt::Stopped) => return Break(()),
        }))?;
    }
    Continue(())
}

/// Why a part was not searched to its end.
enum Halt {
    Unreadable(journal_fs::Error),
    /// The session has the one hit that is wanted of it.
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
        if plan.has_blobs && query.filter.wants(BLOB) {
            for blob in record.blobs().iter().filter(|blob| !is_picture(blob)) {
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

/// Whether a blob is labelled as a kind of picture that is never text, and so is not worth reading.
fn is_picture(blob: &BlobRef) -> bool {
    matches!(blob.media.as_deref(), Some("image/png" | "image/jpeg" | "image/gif" | "image/webp"))
}
