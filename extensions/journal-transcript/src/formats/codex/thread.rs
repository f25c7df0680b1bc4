//! Which thread a rollout is, and which of its lines were copied from another.

use journal_core::Json;
use serde::{Deserialize, Serialize};

use crate::formats::content::{has_key, non_blank, text};
use crate::heading::{Heading, HistoryBase, Origin};
use crate::step::{Step, whole_number};

/// The content of a line that describes a thread. The oldest rollouts have it with no wrapper.
pub(super) fn header<'a>(
    line: Json<'a>,
    kind: &str,
    payload: Option<Json<'a>>,
) -> Option<Json<'a>> {
    match kind {
        "session_meta" => payload,
        "" if ["id", "timestamp", "instructions"].iter().all(|key| has_key(line, key)) => {
            Some(line)
        }
        _ => None,
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Thread {
    id: String,
    /// The thread that this one was forked or spawned from.
    parent: Option<String>,
    /// The oldest thread whose history this one has. A fork has each of its ancestors' headers.
    ancestor: Option<String>,
    is_subagent: bool,
    /// Whether it goes on from lines in another rollout.
    has_base: bool,
    /// The first `ordinal` of a subagent's own lines.
    own_from: Option<u64>,
    is_inherited: bool,
    /// Whether the header says that the thread began as a copy of another.
    is_forked: bool,
    /// Whether an `ordinal` or a turn's id has shown that the copied lines are over.
    is_past_copy: bool,
    /// Whether a prompt has come since then.
    has_own_prompt: bool,
}

/// Whether `codex migrate-rollouts` made up the turn with this id, for lines that marked no turns.
pub(super) fn is_made_up_turn(id: &str) -> bool {
    id.starts_with("rollout-")
}

impl Thread {
    /// Takes in a header. If it is the file's own, which is its first, this returns the thread's id.
    pub fn header(
        &mut self,
        header: Json<'_>,
        heading: &mut Heading,
        steps: &mut Vec<Step>,
    ) -> Option<String> {
        #[rustfmt::skip]
        let [id, cwd, git, forked_from, spawned_by, source, own_from, base, instructions] =
            header.pick([
                "id", "cwd", "git", "forked_from_id", "parent_thread_id", "source",
                "subagent_history_start_ordinal", "history_base", "base_instructions",
            ]);
        let id = non_blank(id);
        if heading.id.is_some() {
            self.ancestor = id.filter(|id| *id != self.id).or(self.ancestor.take());
            return None;
        }
        let is_new_thread = id.as_ref() != Some(&self.id);
        heading.directory(cwd, git.and_then(|git| git.get("branch")));
        let in_source = || source?.get("subagent")?.get("thread_spawn")?.get("parent_thread_id");
        let (spawned_by, forked_from) =
            (non_blank(spawned_by.or_else(in_source)), non_blank(forked_from));
        heading.parent =
            spawned_by.clone().map(Origin::Spawn).or(forked_from.clone().map(Origin::Fork));
        heading.base = base.and_then(|base| {
            let [id, end] = base.pick(["thread_id", "end_ordinal_exclusive"]);
            Some(HistoryBase { id: non_blank(id)?, end_ordinal: whole_number(end?)? })
        });
        // The lines before this header, if there are any, are the parent's.
        if spawned_by.is_some() && is_new_thread {
            heading.forget_title();
        }
        *self = Self {
            is_forked: forked_from.is_some(),
            id: id.clone().unwrap_or_default(),
            is_subagent: spawned_by.is_some(),
            parent: spawned_by.or(forked_from),
            ancestor: None,
            has_base: base.is_some(),
            own_from: own_from.and_then(whole_number),
            is_inherited: false,
            is_past_copy: base.is_some(),
            has_own_prompt: base.is_some(),
        };
        if let Some(prompt) = non_blank(instructions.and_then(|it| it.get("text"))) {
            steps.push(Step::Setting("system_prompt".to_owned(), Some(prompt)));
        }
        id
    }

    /// Takes in the `ordinal` of the next line.
    pub fn at_ordinal(&mut self, ordinal: Option<u64>) {
        if let (Some(ordinal), Some(own_from)) = (ordinal, self.own_from) {
            self.is_inherited = ordinal < own_from;
            self.is_past_copy |= !self.is_inherited;
        }
    }

    /// Takes in the id of a turn that starts. A fork gives its copies new times, but ids begin with
    /// the time at which they were made, so a turn that is older than the thread is a copy.
    pub fn at_turn(&mut self, turn: Option<&str>) {
        let Some((turn, thread)) = turn.and_then(time_in_id).zip(time_in_id(&self.id)) else {
            return;
        };
        self.is_inherited = self.parent.is_some() && turn < thread;
        // A turn that is newer is the thread's own, whatever its ordinal.
        if turn >= thread {
            (self.own_from, self.is_past_copy) = (None, true);
        }
    }

    /// Whether the lines that the header gives to the parent may be the thread's own. `codex
    /// migrate-rollouts` gives the parent all of a subagent's lines, even if it copied none.
    pub fn may_be_migrated(&self) -> bool {
        self.own_from.is_some() && !self.is_forked
    }

    /// Takes in an item that was completed in this `turn`. A prompt with the ids that a migration makes
    /// up is the thread's own, unless the turn's id has a time that tells.
    pub fn at_completed_item(&mut self, item: Json<'_>, turn: &str) {
        if !self.may_be_migrated() || time_in_id(turn).is_some() {
            return;
        }
        let [kind, id] = item.pick(["type", "id"]).map(text);
        if kind == "UserMessage" && (is_made_up_turn(turn) || id.starts_with("item-")) {
            (self.own_from, self.is_inherited) = (None, false);
        }
    }

    /// Takes in a prompt, and says whether the earlier prompts may all be those of a subagent's parent.
    /// Old rollouts don't mark where the copy ends, and then only the newest prompt is surely not in it.
    pub fn at_prompt(&mut self) -> bool {
        let follows_copy = self.has_parents_lines() && !self.has_own_prompt;
        self.has_own_prompt |= self.is_past_copy;
        follows_copy
    }

    fn has_parents_lines(&self) -> bool {
        self.is_subagent && (self.is_forked || self.ancestor.is_some())
    }

    /// Whether the present line gives this thread a name, and not its parent. It is for the thread `id`.
    pub fn is_named_by(&self, id: Option<String>) -> bool {
        match id {
            Some(id) => !self.is_subagent || id == self.id,
            None => !self.has_parents_lines() || self.is_past_copy,
        }
    }

    /// Whether the present line is known to be a copy.
    pub fn is_inherited(&self) -> bool {
        self.is_inherited
    }

    /// Whether the present line is from the conversation of a subagent's parent.
    pub fn is_parents(&self) -> bool {
        self.is_inherited && (self.is_subagent || self.own_from.is_some())
    }

    /// Whether the thread had used tokens before this file's first response.
    pub fn has_history(&self) -> bool {
        self.has_base || self.parent.is_some()
    }

    /// A thread's id that is the same wherever the present line has been copied to.
    pub fn family(&self) -> &str {
        let parent = self.parent.as_ref().filter(|_| self.is_inherited || !self.is_subagent);
        self.ancestor.as_ref().or(parent).unwrap_or(&self.id)
    }
}

/// The digits of the time in a UUID of version 7.
fn time_in_id(id: &str) -> Option<&str> {
    id.get(..13).filter(|_| id.len() == 36 && id.get(13..15) == Some("-7"))
}
