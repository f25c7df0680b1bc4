//! Putting a transcript's steps into turns, as agent events.

mod branch;
mod early;
mod events;
mod marks;

use std::collections::BTreeMap;
use std::sync::Arc;

use journal_core::{AgentEvent, MAIN_BRANCH, Offset};
use serde::{Deserialize, Serialize};

use self::branch::Branch;
use self::events::LineEvents;
pub(crate) use self::events::with_source_time;
use self::marks::{Mark, Marks};
use crate::heading::Heading;
use crate::step::{ParsedLine, Step};

/// Side branches are dropped when the main turn ends. This bounds them if it never does.
const MAX_SIDE_BRANCHES: usize = 1024;

/// The ids of open turns, by branch.
pub(crate) type OpenTurns = BTreeMap<String, String>;

/// The state of the conversation after some lines.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Turns {
    main: Branch,
    sides: BTreeMap<Arc<str>, Branch>,
    marks: Marks,
}

impl Turns {
    /// The events for line number `line`, whose `source_line` is at `at`, and how many turns they
    /// start. The prompts among them are offered to `heading` as titles.
    pub fn events_for(
        &mut self,
        parsed: ParsedLine,
        line: u64,
        at: Offset,
        heading: &mut Heading,
    ) -> (Vec<AgentEvent>, u64) {
        let Self { main, sides, marks } = self;
        if parsed.steps.is_empty() {
            return (Vec::new(), 0);
        }
        let open = main.unended();
        let mut out = LineEvents::new(&parsed, line, heading);
        let branch = match parsed.branch {
            Some(side) => sides.entry(side).or_default(),
            None => &mut *main,
        };
        for step in parsed.steps {
            branch.step(step, marks, &mut out);
        }
        // Subagents' turns end with the main turn. A subagent's last line often doesn't say that it
        // is the last, and a turn that is open on any branch bars checkpoints.
        if out.main_ended || sides.len() > MAX_SIDE_BRANCHES {
            for (name, mut side) in std::mem::take(sides) {
                out.branch = Some(name);
                side.step(Step::UnmarkedEnd, marks, &mut out);
            }
        }
        if !out.events.is_empty() {
            marks.push(Mark { line, at, open, starts_with_end: out.starts_with_end });
        }
        (out.events, out.turns)
    }

    /// Notes that an earlier version read the lines so far. It stored at once some things that this
    /// version holds back, and those must not be stored twice.
    pub fn after_earlier_reading(&mut self) {
        self.sides.values_mut().chain([&mut self.main]).for_each(Branch::mark_held_as_stored);
    }

    /// Notes that an earlier version gave events for the newest line, whose `source_line` is at `at`.
    /// A rewind to that line must undo them, even if the line gives none today.
    pub fn mark_line(&mut self, line: u64, at: Offset) {
        if self.marks.newest_line() != Some(line) {
            self.marks.push(Mark { line, at, open: self.main.unended(), starts_with_end: false });
        }
    }

    /// Has the model named again, since the record that named it may have been undone.
    pub fn forget_model(&mut self) {
        self.main.model = None;
    }

    /// The id of each branch's open turn.
    pub fn open(&self) -> OpenTurns {
        let sides = self.sides.iter().map(|(name, side)| (&**name, side));
        let branches = sides.chain([(MAIN_BRANCH, &self.main)]);
        branches.filter_map(|(name, it)| Some((name.to_owned(), it.unended()?.id))).collect()
    }

    /// Goes on from the turns that are open in the session. They differ from ours if another
    /// program has ended one, or if an earlier version read the lines. The rest of a turn that the
    /// session has closed goes in a new one.
    pub fn adopt(&mut self, open: &OpenTurns) {
        self.marks.doubt_newest();
        for name in open.keys().filter(|name| *name != MAIN_BRANCH) {
            self.sides.entry(name.as_str().into()).or_default();
        }
        let sides = self.sides.iter_mut().map(|(name, side)| (&**name, side));
        for (name, branch) in sides.chain([(MAIN_BRANCH, &mut self.main)]) {
            branch.adopt(open.get(name).cloned());
        }
    }
}
