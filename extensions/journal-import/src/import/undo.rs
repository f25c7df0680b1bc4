//! Taking a conversation back to an earlier line, when its file was rewritten from there.

use std::collections::BTreeMap;

use journal_core::{AgentEvent, Body, Json, MAIN_BRANCH, Offset};
use journal_fs::View;

use crate::error::{Error, Result};

#[derive(Default)]
struct Branch {
    /// Its last record that stays.
    last_kept: Offset,
    has_later_records: bool,
    /// Its open turn, if that starts after the records that stay.
    undone_turn: Option<String>,
}

/// The events that put every branch back as it was just after the record at `last_kept`.
pub(crate) fn undo_after(view: &View, last_kept: Offset) -> Result<Vec<AgentEvent>> {
    let mut branches = BTreeMap::<String, Branch>::new();
    view.records(..).visit::<Error>(|record| {
        let branch = branches.entry(record.branch().into_owned()).or_default();
        if record.offset() <= last_kept {
            branch.last_kept = record.offset();
            return Ok(());
        }
        branch.has_later_records = true;
        match record.body() {
            Body::TurnStarted { .. } => {
                branch.undone_turn = record.turn_id().map(Json::to_text).map(Into::into);
            }
            Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. } => {
                branch.undone_turn = None;
            }
            _ => {}
        }
        Ok(())
    })?;
    let mut events = Vec::new();
    for (name, branch) in branches.into_iter().filter(|(_, branch)| branch.has_later_records) {
        let ending = branch.undone_turn.map(|id| AgentEvent::turn_canceled(&id, "rewound"));
        for event in ending.into_iter().chain([AgentEvent::rewind(branch.last_kept)]) {
            events.push(if name == MAIN_BRANCH { event } else { event.branch(&name) });
        }
    }
    Ok(events)
}
