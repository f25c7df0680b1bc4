//! Testing a fold against the law: **a restore equals the full fold**, in all that `save` keeps.
//!
//! ```
//! use journal_checkpoint::{AgentEvent, folds::Transcript, law};
//!
//! law::check(&Transcript, [
//!     AgentEvent::turn_started("t1", "Hello"),
//!     AgentEvent::message("t1", "Hi"),
//!     AgentEvent::turn_canceled("t1", "bored"),
//! ])?;
//! # Ok::<(), law::Violation>(())
//! ```

use journal_core::json::Normalizer;
use journal_core::{
    AgentEvent, Event, EventError, Fold, IntoEvent, JsonBuf, Offset, Record, SCHEMA_VERSION, Stamp,
};

use crate::history::PathWalk;
use crate::{Error, SnapshotFault, folds, snapshot};

/// How a fold broke the law.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The history itself can't be appended.
    #[error("event {offset} of the history can't be appended: {cause}")]
    BadEvent {
        /// The event, counting from 1.
        offset: Offset,
        /// Why.
        #[source]
        cause: EventError,
    },
    /// The fold refused a record.
    #[error(transparent)]
    Failed(Error),
    /// The state at this tip makes no usable snapshot.
    #[error("at offset {tip}, the snapshot {why}")]
    Unrestorable {
        /// The tip.
        tip: Offset,
        /// Why.
        #[source]
        why: SnapshotFault,
    },
    /// Going on from a snapshot at this tip gave another state than never stopping.
    #[error(
        "restored from offset {tip}, the fold ends in another snapshot than the full fold; \
         `save` or `load` drops something that `apply` uses, or `apply` is not deterministic"
    )]
    Diverged {
        /// The tip.
        tip: Offset,
        /// The last snapshot after restoring.
        restored: JsonBuf,
        /// The last snapshot of the full fold.
        full: JsonBuf,
    },
}

/// Snapshots the fold after each event of `history` that it takes, as a savepoint may, restores it,
/// folds the rest, and compares the last snapshot with that of the full fold. Keys may come in any
/// order, but list elements may not, so save a set as a sorted list.
///
/// It does so for the history as it stood before each of its rewinds, too. Then it adds a rewind of
/// its own to the middle of the history, and does it again with the last quarter repeated after that.
///
/// It touches no disk, and its time grows with the square of the history, times its rewinds.
///
/// # Errors
///
/// The first [`Violation`] that it finds.
pub fn check<F: Fold>(
    fold: &F,
    history: impl IntoIterator<Item = impl IntoEvent>,
) -> Result<(), Violation> {
    let events: Vec<_> = history.into_iter().map(IntoEvent::into_event).collect();
    let records = stamp(events.iter().cloned())?;
    check_records(fold, &records)?;

    let is_ours = |record: &&Record| record.branch() == fold.branch();
    let middle = records[..records.len() / 2].iter().rfind(is_ours);
    let rewind = AgentEvent::rewind(middle.map_or(Offset::ZERO, Record::offset));
    let again = events[events.len() * 3 / 4..].iter().cloned();
    let rewind = rewind.branch(fold.branch()).into_event();
    match check_path(fold, &stamp(events.iter().cloned().chain([rewind]).chain(again))?) {
        // This history is made up, and a strict fold may refuse it.
        Err(Violation::Failed(_)) => Ok(()),
        checked => checked,
    }
}

/// Like [`check`], for all the records of a real session, and with no rewind of its own.
pub fn check_records<F: Fold>(fold: &F, records: &[Record]) -> Result<(), Violation> {
    for (index, record) in records.iter().enumerate() {
        if record.rewind().is_some() && record.branch() == fold.branch() {
            check_path(fold, &records[..index])?;
        }
    }
    check_path(fold, records)
}

/// Checks the law on the records that a restore at the end of `history` would give the fold.
fn check_path<F: Fold>(fold: &F, history: &[Record]) -> Result<(), Violation> {
    let records = given_to(fold, history);
    let Some(last) = records.last().map(|record| record.offset()) else { return Ok(()) };
    let apply =
        |state: &mut _, record| folds::apply(fold, state, record).map_err(Violation::Failed);
    let reload = |state: &F::State| folds::load(fold, snapshot::encode(fold, state)?.as_json());
    // Folds the records from `first` on, and gives the last snapshot with its keys sorted.
    let finish = |mut state: F::State, first: usize| {
        for record in &records[first..] {
            apply(&mut state, record)?;
        }
        let sort = Normalizer::new(folds::rules(fold.name()).max_depth);
        let sorted =
            snapshot::encode(fold, &state).and_then(|json| Ok(sort.run(json.text())?.json));
        sorted.map_err(|why| Violation::Unrestorable { tip: last, why })
    };

    let full = finish(fold.init(), 0)?;
    let mut state = fold.init();
    for (index, record) in records.iter().enumerate() {
        let tip = record.offset();
        apply(&mut state, record)?;
        let loaded = reload(&state).map_err(|why| Violation::Unrestorable { tip, why })?;
        let restored = finish(loaded, index + 1)?;
        if restored != full {
            return Err(Violation::Diverged { tip, restored, full });
        }
    }
    Ok(())
}

fn given_to<'a, F: Fold>(fold: &F, history: &'a [Record]) -> Vec<&'a Record> {
    let end = history.last().map_or(Offset::ZERO, Record::offset);
    let mut walk = PathWalk::new(fold.branch(), end);
    let mut given = Vec::new();
    for record in history.iter().rev() {
        let is_live = record.offset() == walk.wants() && walk.step(record);
        let is_ours = record.branch() == fold.branch() && !record.is_pointer();
        if is_ours
            && (is_live || record.is_permanent() || fold.sees_undone())
            && fold.accepts(record)
        {
            given.push(record);
        }
    }
    given.reverse();
    given
}

/// The records that appending `history` to a new journal would give.
fn stamp(
    history: impl Iterator<Item = Result<Event, EventError>>,
) -> Result<Vec<Record>, Violation> {
    let version = JsonBuf::from(SCHEMA_VERSION);
    let record = |(event, number): (Result<Event, EventError>, u64)| {
        let offset = Offset::new(number);
        let bad = |cause| Violation::BadEvent { offset, cause };
        let stamp =
            Stamp { offset, schema_version: version.as_json(), batch_size: None, prev_hash: None };
        let mut line = Vec::new();
        event.map_err(bad)?.write_record(&stamp, &mut line);
        Record::parse(&String::from_utf8_lossy(&line)).map_err(|_| bad(EventError::TooLarge))
    };
    history.zip(1..).map(record).collect()
}
