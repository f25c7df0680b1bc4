//! Making the record of a checkpoint or a savepoint.

use crate::turns::OpenWork;
use crate::{Checkpoint, Event, EventError, Json, JsonBuf, Offset, SessionId, now_micros};

impl Checkpoint {
    /// The event that stores this checkpoint or savepoint in `session`. An ordinary event can't be
    /// one. It is for an engine that saves states, as `journal-checkpoint` does.
    ///
    /// `open` is what is open at the checkpoint. `run_from` is the offset from which all records are
    /// of its branch, and none is permanent.
    ///
    /// Nothing is checked here, and a restore believes what the record says. So append the event only
    /// once the snapshot is durable, and in the same exclusive step in which you find what is open.
    pub fn to_event(
        &self,
        session: &SessionId,
        open: &OpenWork,
        run_from: Offset,
    ) -> Result<Event, EventError> {
        let file = self.file();
        let marks = serde_json::to_string(&open.marks()).or(Err(EventError::Unserializable))?;
        let mut members: Vec<(&str, JsonBuf)> = vec![
            ("kind", if self.is_savepoint { "savepoint" } else { "checkpoint" }.into()),
            ("session_id", session.as_str().into()),
            ("branch_id", self.branch.as_str().into()),
            ("ts", now_micros().into()),
            ("tip_offset", Some(self.tip).filter(|tip| *tip > Offset::ZERO).into()),
            ("through", self.reaches().into()),
            ("run_from", run_from.into()),
            ("open", JsonBuf::new(marks)),
            ("snapshot_ref", file.map(|file| file.to_string()).into()),
            ("snapshot_hash", file.map(|file| file.hash().to_string()).into()),
            ("reason", self.reason.unwrap_or_default().as_str().into()),
        ];
        if let Some(snapshot) = &self.snapshot {
            members.push(("fold", snapshot.fold.to_string().into()));
        }
        Event::trusted(JsonBuf::object(members).text())
    }

    /// The event that stores a checkpoint or savepoint again, for a program that rewrites a session and keeps
    /// every offset. `record` has the record's keys, which may have been changed. Its stamps are left out.
    ///
    /// As with [`to_event`](Self::to_event), nothing is checked, and the snapshot must be stored first.
    pub fn event_from(record: Json<'_>) -> Result<Event, EventError> {
        let is_stamp = |key: &str| matches!(key, "batch_size" | "hash" | "id" | "prev_hash");
        Event::trusted(JsonBuf::object(record.members().filter(|(key, _)| !is_stamp(key))).text())
    }
}
