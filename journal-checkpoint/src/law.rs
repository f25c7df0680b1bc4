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
    Event, EventError, Fold, IntoEvent, JsonBuf, Offset, Record, SCHEMA_VERSION, Stamp,
};

use crate::{SnapshotFault, folds, snapshot};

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

/// Snapshots the fold after each conversational event of `history`, restores it, folds the rest,
/// and compares the last snapshot with that of the full fold. Keys may come in any order, but list
/// elements may not, so save a set as a sorted list.
///
/// It touches no disk, and its time grows with the square of the history.
///
/// # Errors
///
/// The first [`Violation`] that it finds.
pub fn check<F: Fold>(
    fold: &F,
    history: impl IntoIterator<Item = impl IntoEvent>,
) -> Result<(), Violation> {
    let mut records = stamp(history)?;
    records.retain(|record| record.is_conversational(fold.branch()));
    let Some(last) = records.last().map(Record::offset) else { return Ok(()) };
    let reload = |state: &F::State| {
        let json = snapshot::encode(fold, state)?;
        folds::load(fold, json.as_json())
    };
    // Folds the rest, and gives the last snapshot with its keys sorted.
    let finish = |mut state: F::State, rest: &[Record]| {
        rest.iter().for_each(|record| fold.apply(&mut state, record));
        let sort = Normalizer::new(folds::rules(fold.name()).max_depth);
        let sorted =
            snapshot::encode(fold, &state).and_then(|json| Ok(sort.run(json.text())?.json));
        sorted.map_err(|why| Violation::Unrestorable { tip: last, why })
    };

    let full = finish(fold.init(), &records)?;
    let mut state = fold.init();
    for (index, record) in records.iter().enumerate() {
        let tip = record.offset();
        fold.apply(&mut state, record);
        let loaded = reload(&state).map_err(|why| Violation::Unrestorable { tip, why })?;
        let restored = finish(loaded, &records[index + 1..])?;
        if restored != full {
            return Err(Violation::Diverged { tip, restored, full });
        }
    }
    Ok(())
}

/// The records that appending `history` to a new journal would give.
fn stamp(history: impl IntoIterator<Item = impl IntoEvent>) -> Result<Vec<Record>, Violation> {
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
    history.into_iter().map(IntoEvent::into_event).zip(1..).map(record).collect()
}
