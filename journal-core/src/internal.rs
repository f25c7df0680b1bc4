//! What the other `journal-*` crates need from this one. **It is not public API**: it can change in
//! any release, and it skips checks that the public API makes.

use crate::json::{JsonError, validate};
use crate::turns::OpenWork;
use crate::{Checkpoint, Event, EventError, JsonBuf, Offset, SessionId, now_micros};

/// The record for a checkpoint or savepoint, at which `open` is open. From `run_from` on, all records
/// are of its branch, and none is permanent. Appending it is right only
/// after the checks that `journal-checkpoint` makes, and once the snapshot is durable.
pub fn unchecked_pointer_event(
    pointer: &Checkpoint,
    open: &OpenWork,
    run_from: Offset,
    session: &SessionId,
) -> Result<Event, EventError> {
    let file = pointer.file();
    let marks = serde_json::to_string(&open.marks()).or(Err(EventError::Unserializable))?;
    let mut members: Vec<(&str, JsonBuf)> = vec![
        ("kind", if pointer.is_savepoint { "savepoint" } else { "checkpoint" }.into()),
        ("session_id", session.as_str().into()),
        ("branch_id", pointer.branch.as_str().into()),
        ("ts", now_micros().into()),
        ("tip_offset", Some(pointer.tip).filter(|tip| *tip > Offset::ZERO).into()),
        ("through", pointer.reaches().into()),
        ("run_from", run_from.into()),
        ("open", JsonBuf::new(marks)),
        ("snapshot_ref", file.map(|file| file.to_string()).into()),
        ("snapshot_hash", file.map(|file| file.hash().to_string()).into()),
        ("reason", pointer.reason.unwrap_or_default().as_str().into()),
    ];
    if let Some(snapshot) = &pointer.snapshot {
        members.push(("fold", snapshot.fold.to_string().into()));
    }
    Event::trusted(JsonBuf::object(members).text())
}

/// Checks that `bytes` are one JSON object, nested at most `max_depth` deep, and takes them over
/// without a copy.
pub fn json_object(bytes: Vec<u8>, max_depth: usize) -> Result<JsonBuf, JsonError> {
    let mut text = String::from_utf8(bytes)
        .map_err(|error| crate::json::Problem::NotUtf8.at(error.utf8_error().valid_up_to()))?;
    validate(&text, max_depth)?;
    text.truncate(text.trim_ascii_end().len());
    text.drain(..text.len() - text.trim_ascii_start().len());
    Ok(JsonBuf::new(text))
}
