//! Replacing the end of a conversation in one step, and with it any of its start.

use std::io;
use std::ops::RangeInclusive;

use journal_core::{AgentEvent, Event, IntoEvent, JsonBuf, MAIN_BRANCH, Offset, Record};
use journal_fs::{BlobError, Error, Journal, Store};

use crate::error::Result;
use crate::sessions::live_records;

/// The keys that a writer gives a record for its place in the journal.
const STAMPS: [&str; 4] = ["id", "hash", "prev_hash", "batch_size"];

/// Leaves the session with its live conversational events that lie in `kept`, and then `new`.
///
/// The session is replaced, so that the rest is gone from the disk. Where the file system can't do that,
/// the rest is undone by a rewind, in one batch with the new events.
pub fn compact(
    store: &Store,
    journal: &Journal,
    kept: RangeInclusive<Offset>,
    new: &[AgentEvent],
) -> Result<()> {
    let view = journal.latest()?;
    let mut live = if kept.is_empty() { Vec::new() } else { live_records(&view)? };
    live.retain(|record| {
        kept.contains(&record.offset()) && record.family().is_some_and(|it| it == "loop")
    });
    let copies = || events(live.iter().map(without_stamps));

    let draft = store.replacement(journal)?;
    draft.append_many(copies()?.into_iter().chain(events(new.iter().cloned())?))?;
    for hash in draft.latest()?.blobs()?.wanted() {
        match draft.share_blob(journal, &hash) {
            // Reading the blob's item is an error, before the compaction and after it.
            Err(BlobError::Missing { .. }) => {}
            shared => shared?,
        }
    }
    match draft.publish() {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::Unsupported => {}
        published => return Ok(published?),
    }

    // A rewind can undo only an end. To drop a start, it undoes everything.
    let (to, again) = match *kept.start() == Offset::FIRST {
        true => (*kept.end(), Vec::new()),
        false => (Offset::ZERO, copies()?),
    };
    let rewind = journal_checkpoint::rewind_events(&view, [(MAIN_BRANCH, to)])?;
    let rewind = events(rewind.into_iter().map(|event| event.session(journal.id())))?;
    journal.append_many([rewind, again, events(new.iter().cloned())?].into_iter().flatten())?;
    Ok(())
}

fn events(events: impl Iterator<Item = impl IntoEvent>) -> Result<Vec<Event>> {
    Ok(events.map(IntoEvent::into_event).collect::<Result<_, _>>()?)
}

fn without_stamps(record: &Record) -> JsonBuf {
    JsonBuf::object(record.json().members().filter(|(key, _)| !STAMPS.contains(&&**key)))
}
