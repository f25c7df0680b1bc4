//! Following the `parentUuid` links, to tell where the conversation went back or was compacted.
//!
//! Not every fork in the links is a rewind. The results of parallel calls each hang from their own
//! call, and hooks and retries hang from wherever the turn was when they began. So a line goes back
//! only if its parent lies before the present turn or, for a prompt, before the last response.

use std::collections::BTreeMap;

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::formats::content::{has_key, is_true, text};
use crate::recent_map::{CAPACITY, RecentMap};
use crate::step::{Keep, MAX_EARLY_LINES, Step};

/// The part that a line plays in the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Something that the model may answer in a new turn.
    Prompt,
    /// Any other text in the user's name.
    Injected,
    /// The first line of a response.
    Response,
    RestOfResponse,
    /// A result, an attachment or bookkeeping.
    Other,
}

/// The lines that a compaction kept beside its summary. They still link to what came before it.
#[derive(Debug, Serialize, Deserialize)]
struct Kept {
    first: u64,
    last: u64,
    /// A line that hangs from this one or a later one goes on from the end of them.
    last_exchange: u64,
    summary: String,
    summary_line: u64,
}

/// Its positions are the numbers of lines. Position 0 is the start.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tree {
    /// The position of each `uuid`.
    lines: RecentMap<u64>,
    /// For a line that is no message and hangs from an earlier turn, the position that it leads to.
    /// The conversation goes there only if a prompt follows it.
    detours: RecentMap<u64>,
    /// For a line that was written before its parent, as a result may be, the parent's line. The lines
    /// from the one up to the other all have the parent's position.
    early: BTreeMap<u64, u64>,
    /// Whether any line has had a parent. If not, the lack of one means nothing.
    is_linked: bool,
    /// Where the present turn starts.
    turn: u64,
    /// Where the last prompt or response starts.
    exchange: u64,
    awaits_summary: bool,
    kept: Option<Kept>,
    /// The position that a `last-prompt` line went back to, and that line.
    chosen: Option<(u64, u64)>,
}

impl Tree {
    /// Notes a line of any chain, and says whether it is new.
    pub fn add(&mut self, uuid: &str, number: u64) -> bool {
        let is_new = self.lines.add(uuid, number);
        if is_new
            && let Some(before_child) = self.detours.remove(uuid)
            && self.turn <= before_child
            && number.saturating_sub(before_child) <= MAX_EARLY_LINES + 1
        {
            self.early.insert(before_child + 1, number);
            if self.early.len() > CAPACITY {
                self.early.pop_first();
            }
        }
        is_new
    }

    pub fn awaits_summary(&self) -> bool {
        self.awaits_summary
    }

    /// The steps that take the conversation to where `line` goes on from.
    pub fn follow(&mut self, line: &Line<'_>, role: Role, number: u64) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.awaits_summary && matches!(role, Role::Prompt | Role::Response) {
            steps.push(self.compact(String::new(), number - 1));
        }
        let limit = if role == Role::Prompt { self.exchange } else { self.turn };
        if let Some((parent, is_detour)) = self.parent(line, number).filter(|it| it.0 < limit) {
            match (role, &line.uuid) {
                (Role::Other, Some(uuid)) => _ = self.detours.add(uuid, parent),
                (Role::Other | Role::RestOfResponse, _) => {}
                (Role::Response, _) if is_detour => {}
                _ => self.go_back(parent, number, &mut steps),
            }
        }
        match role {
            Role::Prompt => (self.turn, self.exchange) = (number, number),
            Role::Response => self.exchange = number,
            _ => {}
        }
        steps
    }

    /// The steps for a `last-prompt` line. One that is `explicit` says where the session goes on
    /// from, before any line has.
    pub fn choose_leaf(&mut self, line: Json<'_>, number: u64) -> Vec<Step> {
        let ([is_explicit, leaf], mut steps) = (line.pick(["explicit", "leafUuid"]), Vec::new());
        if !is_true(is_explicit) {
            return steps;
        }
        let position = match leaf {
            Some(uuid) => self.position(&uuid.to_text()).map(|(position, _)| position),
            None => Some(self.resumed(0)),
        };
        if let Some(position) = position.filter(|position| *position < self.exchange) {
            self.go_back(position, number, &mut steps);
            self.chosen = Some((position, number));
        }
        steps
    }

    fn go_back(&mut self, position: u64, number: u64, steps: &mut Vec<Step>) {
        steps.push(Step::Rewind(position + 1));
        // Claude Code puts the summary in front of kept lines, whichever of them is last.
        let kept = self.kept.as_ref().filter(|it| (it.first..=it.last).contains(&position));
        steps.extend(kept.map(Kept::compaction));
        (self.turn, self.exchange) = (number, number);
    }

    /// The position that a line hangs from, and whether a detour leads there.
    fn parent(&mut self, line: &Line<'_>, number: u64) -> Option<(u64, bool)> {
        let Some(uuid) = &line.parent else {
            let is_root = self.is_linked && line.uuid.is_some() && has_key(line.json, "parentUuid");
            return is_root.then_some((self.resumed(0), false));
        };
        self.is_linked = true;
        let found = self.position(uuid);
        if found.is_none() {
            // It is in another file or was never written. A second child would still be a rewind.
            self.detours.add(uuid, number - 1);
        }
        found
    }

    fn position(&self, uuid: &str) -> Option<(u64, bool)> {
        match self.detours.get(uuid) {
            Some(position) => Some((self.resumed(*position), true)),
            None => Some((self.resumed(self.after_parent(*self.lines.get(uuid)?)), false)),
        }
    }

    /// The position of `line`, which is later if the line came before its parent.
    fn after_parent(&self, line: u64) -> u64 {
        let earlier = self.early.range(line.saturating_sub(MAX_EARLY_LINES)..=line);
        earlier.map(|(_, parent)| *parent).fold(line, u64::max)
    }

    /// The later line that has put the conversation at `position`, if one has, or else `position`.
    fn resumed(&self, position: u64) -> u64 {
        match (&self.kept, self.chosen) {
            (_, Some((chosen, line))) if chosen == position => line,
            (Some(kept), _) if (kept.last_exchange..=kept.last).contains(&position) => {
                kept.summary_line
            }
            _ => position,
        }
    }

    /// Takes in the line that comes before a compaction's summary.
    pub fn boundary(&mut self, line: &Line<'_>, number: u64) -> Option<Step> {
        let (exchange, mut rewind) = (self.exchange, None);
        (self.turn, self.exchange, self.awaits_summary, self.kept) = (number, number, true, None);
        let [anchor, head, tail] = preserved(line.json)?.map(text);
        let (first, mut last) = (*self.lines.get(&head)?, number - 1);
        let mut last_exchange = exchange.max(first);
        // If the kept lines hang from the boundary itself, it is the later ones that are summarised.
        if line.uuid.as_ref() == Some(&anchor) {
            last = *self.lines.get(&tail)?;
            (last_exchange, rewind) = (last, Some(Step::Rewind(last + 1)));
        }
        let summary = String::new();
        self.kept = Some(Kept { first, last, last_exchange, summary, summary_line: number });
        rewind
    }

    /// The compaction whose summary is on line `number`.
    pub fn compact(&mut self, summary: String, number: u64) -> Step {
        if !std::mem::take(&mut self.awaits_summary) {
            (self.turn, self.exchange, self.kept) = (number, number, None);
        }
        let Some(kept) = &mut self.kept else {
            return Step::Compaction { summary, keep: Keep::Nothing };
        };
        (kept.summary, kept.summary_line) = (summary, number);
        kept.compaction()
    }
}

impl Kept {
    fn compaction(&self) -> Step {
        Step::Compaction { summary: self.summary.clone(), keep: Keep::FromLine(self.first) }
    }
}

/// The uuids of the line that a boundary's kept lines go after, and of the first and last of them.
fn preserved(boundary: Json<'_>) -> Option<[Option<Json<'_>>; 3]> {
    let [stored, streamed] = boundary.pick(["compactMetadata", "compact_metadata"]);
    let [segment, list, streamed] =
        stored.or(streamed)?.pick(["preservedSegment", "preservedMessages", "preserved_segment"]);
    if let Some(segment) = segment {
        return Some(segment.pick(["anchorUuid", "headUuid", "tailUuid"]));
    }
    if let Some([anchor, Some(uuids)]) = list.map(|list| list.pick(["anchorUuid", "uuids"])) {
        return Some([anchor, uuids.elements().next(), uuids.elements().last()]);
    }
    Some(streamed?.pick(["anchor_uuid", "head_uuid", "tail_uuid"]))
}
