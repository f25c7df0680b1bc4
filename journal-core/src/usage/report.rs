//! The records that say what was used.

use std::borrow::Cow;

use crate::tag::Tag;
use crate::{Json, Line, MAIN_BRANCH, Offset};

/// What a record says was used. A meta event of type `usage` says it of one response of a model, and a
/// record that ends a turn or a round says it of all of that.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UsageReport<'a> {
    /// The record, or zero for an event that is not stored.
    pub offset: Offset,
    /// Its branch.
    pub branch: Cow<'a, str>,
    /// Its turn.
    pub turn_id: Option<Json<'a>>,
    /// The payload's `usage`, for [`Tokens::read`](crate::Tokens::read).
    pub usage: Option<Json<'a>>,
    /// The payload's `model`.
    pub model: Option<Json<'a>>,
    /// What names the response in every copy of it. Only a `usage` event has one.
    pub id: Option<Json<'a>>,
    /// What names the response in each version of its transcript, where an edit may change its `id`.
    /// It means nothing in another session.
    pub local_id: Option<Json<'a>>,
    /// Whether the response was taken over from another session.
    pub inherited: bool,
    pub(super) subject: Subject,
}

/// What a report is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Response,
    /// A round of tool calls, or a failed try. The turn may go on.
    Part,
    Turn,
}

impl<'a> UsageReport<'a> {
    /// The report of a `usage` event, or of a record that ends a turn or a round. Any other record is
    /// ruled out by its type, without a look at its payload.
    #[inline]
    pub fn of(record: &'a Line<impl AsRef<str>>) -> Option<Self> {
        let subject = match record.tag() {
            Tag::Usage => Subject::Response,
            Tag::TurnCompleted | Tag::TurnCanceled if record.ends_turn() => Subject::Turn,
            Tag::TurnCompleted | Tag::Error => Subject::Part,
            _ => return None,
        };
        let report = Self::new(subject, record.payload(), record.turn_id(), record.branch())?;
        Some(Self { offset: record.offset(), ..report })
    }

    /// The report of a `usage` event that is not stored.
    pub fn of_event(event: Json<'a>) -> Option<Self> {
        let [family, event_type, payload, turn_id, branch] =
            event.pick(["family", "type", "payload", "turn_id", "branch_id"]);
        if family?.as_str()? != "meta" || event_type?.as_str()? != "usage" {
            return None;
        }
        let branch = branch.map_or(MAIN_BRANCH.into(), Json::to_text);
        Self::new(Subject::Response, payload, turn_id, branch)
    }

    fn new(
        subject: Subject,
        payload: Option<Json<'a>>,
        turn_id: Option<Json<'a>>,
        branch: Cow<'a, str>,
    ) -> Option<Self> {
        let fields = payload.map(|it| it.pick(["usage", "model", "id", "local_id", "inherited"]));
        let [usage, model, id, local_id, inherited] = fields.unwrap_or_default();
        let is_response = subject == Subject::Response;
        // Any JSON can be appended, so a meta event counts only if it has the field that makes it one.
        if is_response && !usage.is_some_and(Json::is_object) {
            return None;
        }
        let [id, local_id] = [id, local_id].map(|id| id.filter(|_| is_response));
        let inherited = inherited.and_then(Json::as_bool) == Some(true);
        Some(Self {
            offset: Offset::ZERO,
            branch,
            turn_id,
            usage,
            model,
            id,
            local_id,
            inherited,
            subject,
        })
    }
}
