//! All that a shared copy says, read into memory.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow::Continue;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use journal_core::{MAIN_BRANCH, Offset, SessionId};
use journal_fs::{Meta, Parent, Relation, Store};
use journal_import::Format;

use super::subagents::{self, Child};
use crate::commands::show::parts::{Item, Kind, Part};
use crate::commands::show::pictures::Picture;
use crate::commands::show::source::{Conversation, Session};
use crate::failure::{Failure, Result};
use crate::text;

/// Subagents further down than this are only named.
const MAX_DEPTH: usize = 16;

/// What the name of a branch starts with, if an import has put a subagent's lines on it.
const SUBAGENT_BRANCH: &str = "agent-";

pub struct Document {
    pub title: String,
    /// Such as its tool, its date and its directory.
    pub facts: Vec<String>,
    /// What a reader must know, such as that some records are gone.
    pub notices: Vec<String>,
    pub parts: Vec<Part>,
}

impl Document {
    /// Reads these `turns` with their subagents. It also gives the errors of the subagents that are left out.
    pub fn read(
        store: &Store,
        session: &Session,
        conversation: &Conversation<'_>,
        turns: &RangeInclusive<u64>,
    ) -> Result<(Self, Vec<Failure>)> {
        let id = session.reader.id();
        let with_parents = |id: SessionId| Some((store.read_meta(&id).ok()?.parents(), id));
        let descendants = store.subagents()?.of(id).into_iter().filter_map(with_parents).collect();
        let seen = HashSet::from([id.clone()]);
        let mut family = Family { store, descendants, seen, failures: Vec::new() };
        let parts = family.parts(session, conversation, turns, 0)?;

        let meta = session.meta.as_ref();
        let field = |read: fn(&Meta) -> Option<Cow<'_, str>>| meta.and_then(read).map(String::from);
        let tool = journal_adapters::tool_of(&session.reader, meta);
        let start = parts.iter().find_map(|it| if let Part::Turn(it) = it { it.ts } else { None });
        let zone =
            TimeZone::system().iana_name().map(|zone| format!(" {zone}")).unwrap_or_default();
        let facts = [
            tool.map(|name| Format::from_name(name).map_or(name, Format::tool).to_owned()),
            start.and_then(text::local_time).map(|time| time + &zone),
            field(Meta::cwd),
            field(Meta::git_branch).map(|branch| format!("branch {branch}")),
            Some(format!("session {id}")),
        ];
        let document = Self {
            title: field(Meta::title).unwrap_or_else(|| format!("Session {id}")),
            facts: facts.into_iter().flatten().collect(),
            notices: conversation.gaps.iter().cloned().chain(session.rewrite_notices()).collect(),
            parts,
        };
        Ok((document, family.failures))
    }
}

/// A session's subagents, at any depth.
struct Family<'a> {
    store: &'a Store,
    descendants: Vec<(Vec<Parent>, SessionId)>,
    /// Each session is shown once, even if several have started it.
    seen: HashSet<SessionId>,
    failures: Vec<Failure>,
}

impl Family<'_> {
    /// These `turns` of a conversation, with the subagents that they started.
    fn parts(
        &mut self,
        session: &Session,
        conversation: &Conversation<'_>,
        turns: &RangeInclusive<u64>,
        depth: usize,
    ) -> Result<Vec<Part>> {
        let (numbers, mut parts) = own_parts(session, conversation)?;
        if conversation.branch == MAIN_BRANCH {
            let mut children = on_branches(session)?;
            children.extend(self.in_sessions(session.reader.id(), depth + 1));
            subagents::place(children, &mut parts, &session.view)?;
        }
        // A part that only holds a subagent has no number, and counts as the first turn's.
        let numbered = numbers.into_iter().chain(std::iter::repeat(1)).zip(parts);
        Ok(numbered.filter(|(number, _)| turns.contains(number)).map(|(_, part)| part).collect())
    }

    /// The subagents of `parent` that are sessions of their own.
    fn in_sessions(&mut self, parent: &SessionId, depth: usize) -> Vec<Child> {
        let is_it = |it: &&Parent| it.relation == Relation::Spawn && it.session_id == *parent;
        let link = |(parents, id): &(Vec<Parent>, SessionId)| {
            Some((id.clone(), parents.iter().find(is_it)?.offset))
        };
        let mut links = Vec::from_iter(self.descendants.iter().filter_map(link));
        links.retain(|(id, _)| self.seen.insert(id.clone()));
        let child = |(id, offset): (SessionId, Offset)| {
            let parts = match depth <= MAX_DEPTH {
                true => self.of_subagent(&id, depth).unwrap_or_else(|failure| {
                    let notice = notice(format!("it is left out, with the error {}", failure.code));
                    self.failures.push(failure);
                    vec![notice]
                }),
                false => vec![notice(format!("it lies too deep; see session {id}"))],
            };
            let name = id.as_str().strip_prefix(&format!("{parent}.")).unwrap_or(id.as_str());
            Child {
                name: name.to_owned(),
                parts,
                started_at: Some(offset).filter(|it| it.get() > 0),
            }
        };
        links.into_iter().map(child).collect()
    }

    fn of_subagent(&mut self, id: &SessionId, depth: usize) -> Result<Vec<Part>> {
        let session = Session::read(self.store.reader(id)?)?;
        let conversation = session.conversation(MAIN_BRANCH)?;
        let notices =
            conversation.gaps.iter().cloned().chain(session.rewrite_notices()).map(notice);
        Ok(notices.chain(self.parts(&session, &conversation, &(1..=u64::MAX), depth)?).collect())
    }
}

/// The parts of a conversation without its subagents, and the number that goes with each.
fn own_parts(session: &Session, conversation: &Conversation<'_>) -> Result<(Vec<u64>, Vec<Part>)> {
    let (mut numbers, mut parts) = (Vec::new(), Vec::new());
    conversation.visit(|number, stored| {
        let mut part = stored.to_part(number);
        for picture in part.items_mut().iter_mut().flat_map(|item| &mut item.pictures) {
            if let Picture::Blob(_, holder) = picture {
                *holder = Some(session.reader.clone());
            }
        }
        numbers.push(number);
        parts.push(part);
        Ok(Continue(()))
    })?;
    Ok((numbers, parts))
}

/// The subagents whose lines were in their parent's file.
fn on_branches(session: &Session) -> Result<Vec<Child>> {
    let mut branches = BTreeSet::new();
    session.view.records(..).visit::<journal_fs::Error>(|record| {
        if record.branch().starts_with(SUBAGENT_BRANCH) {
            branches.insert(record.branch().into_owned());
        }
        Ok(())
    })?;
    let child = |name: String| {
        let (_, parts) = own_parts(session, &session.conversation(&name)?)?;
        Ok(Child { name, parts, started_at: None })
    };
    branches.into_iter().map(child).collect()
}

fn notice(text: String) -> Part {
    Part::Item(Item { text, ..Item::new(Offset::ZERO, Kind::Aside('!', ""), None) })
}
