//! The keys of a line, found in one pass over it.

use std::borrow::Cow;

use journal_core::Json;

use crate::formats::content::{content_text, is_true, text};

pub(super) struct Line<'a> {
    pub json: Json<'a>,
    pub kind: Cow<'a, str>,
    pub uuid: Option<Cow<'a, str>>,
    pub parent: Option<Cow<'a, str>>,
    pub subtype: Option<Json<'a>>,
    pub message: Option<Json<'a>>,
    pub timestamp: Option<Json<'a>>,
    pub session: Option<Json<'a>>,
    pub cwd: Option<Json<'a>>,
    pub git_branch: Option<Json<'a>>,
    pub request: Option<Json<'a>>,
    pub is_sidechain: Option<Json<'a>>,
    pub agent: Option<Json<'a>>,
    /// In a stream, the call that started the subagent whose line this is.
    pub parent_call: Option<Json<'a>>,
    pub forked_from: Option<Json<'a>>,
    pub origin: Option<Json<'a>>,
    /// Whether Claude Code wrote this message in the user's name.
    pub is_meta: bool,
    pub is_api_error: Option<Json<'a>>,
    is_synthetic: bool,
    is_summary: bool,
    attachment: Option<Json<'a>>,
}

impl<'a> Line<'a> {
    pub fn read(json: Json<'a>) -> Self {
        #[rustfmt::skip]
        let [
            kind, uuid, parent, subtype, message, timestamp, session, stream_session, cwd,
            git_branch, request, is_sidechain, agent, parent_call, forked_from, origin, is_meta,
            is_synthetic, is_api_error, is_summary, attachment,
        ] = json.pick([
            "type", "uuid", "parentUuid", "subtype", "message", "timestamp", "sessionId",
            "session_id", "cwd", "gitBranch", "requestId", "isSidechain", "agentId",
            "parent_tool_use_id", "forkedFrom", "origin", "isMeta", "isSynthetic",
            "isApiErrorMessage", "isCompactSummary", "attachment",
        ]);
        let id = |id: Option<Json<'a>>| id?.as_str().filter(|id| !id.is_empty());
        Self {
            json,
            kind: text(kind),
            uuid: id(uuid),
            parent: id(parent),
            subtype,
            message,
            timestamp,
            session: session.or(stream_session),
            cwd,
            git_branch,
            request,
            is_sidechain,
            agent,
            parent_call,
            forked_from,
            origin,
            is_meta: is_true(is_meta) || is_true(is_synthetic) || is_true(is_summary),
            is_api_error,
            is_synthetic: is_true(is_synthetic),
            is_summary: is_true(is_summary),
            attachment,
        }
    }

    /// The summary, if this line is that of a compaction. A stream marks it only by its place.
    pub fn summary(&self, follows_boundary: bool) -> Option<String> {
        let is_summary = self.is_summary || (follows_boundary && self.is_synthetic);
        Some(content_text(self.message.filter(|_| is_summary)?.get("content")).words)
    }

    /// The attachment, if it is something that was sent while the model was at work.
    pub fn queued_command(&self) -> Option<Json<'a>> {
        self.attachment.filter(|attachment| text(attachment.get("type")) == "queued_command")
    }
}
