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
    records_for,
};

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
        "restored from offset {tip}, the fold has another snapshot than the full fold at offset {at}; \
         `save` or `load` drops something, or `apply` is not deterministic"
    )]
    Diverged {
        /// The tip.
        tip: Offset,
        /// The record after which the two were found to differ.
        at: Offset,
        /// The snapshot there after restoring.
        restored: JsonBuf,
        /// The snapshot there of the full fold.
        full: JsonBuf,
    },
    /// In a [strict](check_strict) check, the snapshots are equal but the states are not.
    #[error(
        "restored from offset {tip}, the fold has another state than the full fold at offset {at}; \
         `save` leaves something out"
    )]
    StateDiffers {
        /// The tip.
        tip: Offset,
        /// The record after which the two were found to differ.
        at: Offset,
    },
    /// In a [strict](check_strict) check, the fold took no event, so nothing was tested.
    #[error("the fold accepts no event of the history")]
    NothingFolded,
}

/// Snapshots the fold after each event of `history` that it takes, as a savepoint may, and restores it.
/// The restored state must give the same snapshot as the full fold at once, and again at the end. So must,
/// after every event, a state that is restored at every step. Keys may come in any order, but list
/// elements may not, so save a set as a sorted list.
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
    check_events(fold, history, |_, _| true).map(drop)
}

/// Like [`check`], and the states themselves must be equal too. That also catches a `save` that leaves
/// something out, so use it unless your `save` redacts.
pub fn check_strict<F: Fold<State: PartialEq>>(
    fold: &F,
    history: impl IntoIterator<Item = impl IntoEvent>,
) -> Result<(), Violation> {
    let records = check_events(fold, history, F::State::eq)?;
    match (1..=records.len()).any(|len| !records_for(fold, &records[..len]).is_empty()) {
        true => Ok(()),
        false => Err(Violation::NothingFolded),
    }
}

/// Says whether two states that have the same snapshot are equal.
type IsEqual<F> = fn(&<F as Fold>::State, &<F as Fold>::State) -> bool;

/// Returns the records that the events became.
fn check_events<F: Fold>(
    fold: &F,
    history: impl IntoIterator<Item = impl IntoEvent>,
    is_equal: IsEqual<F>,
) -> Result<Vec<Record>, Violation> {
    let events: Vec<_> = history.into_iter().map(IntoEvent::into_event).collect();
    let records = stamp(events.iter().cloned())?;
    check_paths(fold, &records, is_equal)?;

    let is_ours = |record: &&Record| record.branch() == fold.branch();
    let middle = records[..records.len() / 2].iter().rfind(is_ours);
    let rewind = AgentEvent::rewind(middle.map_or(Offset::ZERO, Record::offset));
    let again = events[events.len() * 3 / 4..].iter().cloned();
    let rewind = rewind.branch(fold.branch()).into_event();
    match check_path(fold, &stamp(events.iter().cloned().chain([rewind]).chain(again))?, is_equal) {
        // This history is made up, and a strict fold may refuse it.
        Ok(()) | Err(Violation::Failed(_)) => Ok(records),
        Err(violation) => Err(violation),
    }
}

/// Like [`check`], for all the records of a real session, and with no rewind of its own.
pub fn check_records<F: Fold>(fold: &F, records: &[Record]) -> Result<(), Violation> {
    check_paths(fold, records, |_, _| true)
}

fn check_paths<F: Fold>(
    fold: &F,
    records: &[Record],
    is_equal: IsEqual<F>,
) -> Result<(), Violation> {
    for (index, record) in records.iter().enumerate() {
        if record.rewind().is_some() && record.branch() == fold.branch() {
            check_path(fold, &records[..index], is_equal)?;
        }
    }
    check_path(fold, records, is_equal)
}

/// Checks the law on the records that a restore at the end of `history` would give the fold.
fn check_path<F: Fold>(
    fold: &F,
    history: &[Record],
    is_equal: IsEqual<F>,
) -> Result<(), Violation> {
    let records = records_for(fold, history);
    let Some(last) = records.last().map(|record| record.offset()) else { return Ok(()) };
    let apply = |mut state: F::State, records: &[&Record]| {
        let applied = records.iter().try_for_each(|record| folds::apply(fold, &mut state, record));
        applied.map(|()| state).map_err(Violation::Failed)
    };
    let restore = |state: &F::State, tip| {
        let loaded =
            snapshot::encode(fold, state).and_then(|json| folds::load(fold, json.as_json()));
        loaded.map_err(|why| Violation::Unrestorable { tip, why })
    };
    let compare = |restored: &F::State, full: &F::State, tip, at| {
        let sort = Normalizer::new(folds::rules(fold.name()).max_depth);
        let sorted = |state| {
            let json =
                snapshot::encode(fold, state).and_then(|json| Ok(sort.run(json.text())?.json));
            json.map_err(|why| Violation::Unrestorable { tip: at, why })
        };
        match (sorted(restored)?, sorted(full)?) {
            (restored, full) if restored != full => {
                Err(Violation::Diverged { tip, at, restored, full })
            }
            _ if !is_equal(restored, full) => Err(Violation::StateDiffers { tip, at }),
            _ => Ok(()),
        }
    };

    let at_end = apply(fold.init(), &records)?;
    let (mut full, mut always_restored, mut previous) = (fold.init(), fold.init(), Offset::ZERO);
    for (index, record) in records.iter().enumerate() {
        let tip = record.offset();
        full = apply(full, &[record])?;
        always_restored = apply(always_restored, &[record])?;
        compare(&always_restored, &full, previous, tip)?;
        (always_restored, previous) = (restore(&always_restored, tip)?, tip);

        let restored = restore(&full, tip)?;
        compare(&restored, &full, tip, tip)?;
        compare(&apply(restored, &records[index + 1..])?, &at_end, tip, last)?;
    }
    Ok(())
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
