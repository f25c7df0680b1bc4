//! What `ls` says of one session.

use std::borrow::Cow;

use journal_adapters::FrameworkId;
use journal_core::{JsonBuf, SessionId};
use journal_fs::{Listed, Meta, State};
use serde::Serialize;

#[derive(Serialize)]
pub struct Row<'a> {
    pub session: &'a SessionId,
    pub title: Option<Cow<'a, str>>,
    pub first_prompt: Option<&'a str>,
    pub cwd: Option<Cow<'a, str>>,
    git_branch: Option<Cow<'a, str>>,
    pub records: Option<u64>,
    pub bytes: Option<u64>,
    pub last_activity: Option<i64>,
    pub writing: bool,
    pid: Option<u32>,
    pub state: &'static str,
    error: Option<&'static str>,
    message: Option<String>,
    parent: Option<&'a SessionId>,
    framework: Option<&'static str>,
    framework_id: Option<JsonBuf>,
    pub tool: Option<&'static str>,
    /// Whether its transcript's file was edited after it had been stored.
    pub rewritten: bool,
    #[serde(skip)]
    pub depth: usize,
}

impl<'a> Row<'a> {
    pub fn new(
        Listed { overview, parent, depth, .. }: &'a Listed,
        tool: Option<&'static str>,
    ) -> Self {
        let meta = overview.meta.as_ref();
        let known = FrameworkId::of(&overview.id, meta);
        Self {
            session: &overview.id,
            title: meta.and_then(Meta::title),
            first_prompt: overview.first_prompt.as_deref(),
            cwd: meta.and_then(Meta::cwd),
            git_branch: meta.and_then(Meta::git_branch),
            records: overview.records,
            bytes: overview.bytes,
            last_activity: overview.last_activity,
            writing: overview.writer_pid.is_some(),
            pid: overview.writer_pid,
            state: overview.state.map_or("unreadable", State::as_str),
            error: overview.error.as_ref().map(journal_fs::Error::code),
            message: overview.error.as_ref().map(ToString::to_string),
            parent: parent.as_ref(),
            framework: known.as_ref().map(|known| known.framework.name()),
            framework_id: known.map(|known| known.id),
            tool,
            rewritten: meta.is_some_and(journal_import::was_rewritten),
            depth: *depth,
        }
    }
}
