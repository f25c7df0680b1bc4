//! A session that has been checked, and the conversation of one of its branches.

use std::ops::ControlFlow::{self, Continue};
use std::ops::RangeInclusive;

use journal_adapters::langgraph::timeline::{self, Timeline, TimelineBuilder};
use journal_checkpoint::LivePath;
use journal_core::{MAIN_BRANCH, Offset};
use journal_fs::{Meta, Reader, View};
use journal_import::Rewrite;
use serde::Serialize;

use super::entries::{Entries, Entry};
use super::parts::Part;
use super::{events, thread};
use crate::failure::Result;
use crate::output::Output;

pub struct Session {
    pub reader: Reader,
    pub view: View,
    pub meta: Option<Meta>,
    has_rewinds: bool,
    rewrites: Vec<Rewrite>,
}

pub struct Conversation<'a> {
    session: &'a Session,
    pub branch: &'a str,
    /// What a reader must know to be missing.
    pub gaps: Vec<String>,
    form: Form,
}

enum Form {
    /// Agent events. There is a path if the session has rewinds.
    Events(Option<LivePath>),
    Thread(Timeline),
}

/// A part of a conversation as it is stored.
pub enum Stored<'a> {
    Entry(&'a Entry, &'a [Rewrite]),
    ThreadTurn(&'a timeline::Turn),
}

impl Session {
    /// Checks every byte. It fails if the session is damaged.
    pub fn read(reader: Reader) -> Result<Self> {
        let status = reader.status()?;
        let (view, meta, has_rewinds) = (status.view.intact()?, status.meta, status.rewinds > 0);
        let is_transcript =
            meta.as_ref().map_or(Ok(true), |it| journal_import::is_transcript(&reader, it))?;
        let rewrites = if is_transcript { journal_import::rewrites(&view)? } else { Vec::new() };
        Ok(Self { reader, view, meta, has_rewinds, rewrites })
    }

    pub fn conversation<'a>(&'a self, branch: &'a str) -> Result<Conversation<'a>> {
        let (mut gaps, first) = (Vec::new(), self.view.first_offset());
        if first > Offset::FIRST {
            gaps.push(format!("the records before offset {first} were pruned"));
        }
        let thread = TimelineBuilder::if_thread(&self.reader, self.meta.as_ref());
        if let Some(mut timeline) = thread.filter(|_| branch == MAIN_BRANCH) {
            for record in self.view.records(..) {
                timeline.add(&record?);
            }
            let timeline = timeline.finish();
            if timeline.is_encrypted {
                gaps.push(
                    "this thread has encrypted records, which only its saver can read".into(),
                );
            }
            if timeline.is_incomplete {
                gaps.push(
                    "this thread lacks some records or values, so messages may be missing".into(),
                );
            }
            if !timeline.turns.is_empty() || timeline.is_encrypted {
                return Ok(Conversation {
                    session: self,
                    branch,
                    gaps,
                    form: Form::Thread(timeline),
                });
            }
        }
        let path = self.has_rewinds.then(|| LivePath::of(&self.view, branch)).transpose()?;
        Ok(Conversation { session: self, branch, gaps, form: Form::Events(path) })
    }

    /// A sentence for each time that the transcript's file was rewritten after it had been stored.
    pub fn rewrite_notices(&self) -> impl Iterator<Item = String> {
        self.rewrites.iter().map(|Rewrite { line, offset, .. }| {
            format!(
                "the source was rewritten from line {line}; the earlier version lies before offset {offset}"
            )
        })
    }
}

impl Conversation<'_> {
    /// Whether, if it has no turn, that is because none of the session's records is conversational.
    pub fn lacks_events(&self) -> bool {
        matches!(self.form, Form::Events(None)) && !self.session.view.is_empty()
    }

    /// Shows `visit` each part until it breaks, and returns how many live turns were reached. With each part
    /// goes a number: that of a live turn, counting from 1, or else that of the next live turn.
    pub fn visit(
        &self,
        mut visit: impl FnMut(u64, Stored<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<u64> {
        let Session { view, rewrites, .. } = self.session;
        match &self.form {
            Form::Events(path) => Entries { view, branch: self.branch, path: path.as_ref() }
                .visit(|number, entry| visit(number, Stored::Entry(entry, rewrites))),
            Form::Thread(timeline) => {
                let mut turns = 0;
                for turn in &timeline.turns {
                    let number = turns + 1;
                    turns += u64::from(!turn.undone);
                    if visit(number, Stored::ThreadTurn(turn))?.is_break() {
                        break;
                    }
                }
                Ok(turns)
            }
        }
    }

    /// The numbers of the last `count` turns.
    pub fn last_turns(&self, count: u64) -> Result<RangeInclusive<u64>> {
        Ok(self.visit(|_, _| Ok(Continue(())))?.saturating_sub(count) + 1..=u64::MAX)
    }
}

impl Stored<'_> {
    /// `number` is the one that came with it.
    pub fn to_part(&self, number: u64) -> Part {
        match self {
            Self::Entry(entry, rewrites) => events::part(number, entry, rewrites),
            Self::ThreadTurn(turn) => thread::part(number, turn),
        }
    }

    /// Prints a turn as a line of JSON, and nothing for any other part.
    pub fn print_json(&self, out: &mut Output) -> Result<()> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            turn: &'a journal_checkpoint::folds::Turn,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            undone: bool,
        }
        match self {
            Self::Entry(Entry::Turn { turn, is_undone, .. }, _) => {
                out.json(&Shown { turn, undone: *is_undone })
            }
            Self::Entry(..) => Ok(()),
            Self::ThreadTurn(turn) => out.json(turn),
        }
    }
}
