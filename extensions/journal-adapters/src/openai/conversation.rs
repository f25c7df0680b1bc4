//! The calls of the OpenAI adapter.

use std::ops::Range;

use journal_core::{AgentEvent, JsonBuf, Offset};
use journal_fs::{Journal, Options};

use super::compaction;
use super::format::{events_of, item_of, item_payload, parse_items};
use super::history::{End, History, Items, Position};
use crate::error::{Error, Result};
use crate::framework::Framework;
use crate::id::Id;
use crate::sessions::{Session, Sessions, live_records};

type Cached<I> = Session<History<I>>;

/// The newest items of a conversation.
#[derive(Debug)]
pub struct Newest<T> {
    /// The items, oldest first.
    pub items: Vec<T>,
    /// Whether there are no older ones.
    pub is_all: bool,
    /// Where they end.
    pub end: End,
}

/// The items of one session of the OpenAI Agents SDK. Making one touches nothing.
///
/// Every call fails if the session is damaged or the disk fails. A write also fails, and changes nothing, if
/// another process is writing the session.
#[derive(Debug)]
pub struct Conversation<I> {
    sessions: Sessions,
    id: Id,
    name: String,
    host: I,
}

impl<I: Items> Conversation<I> {
    /// The session for `id`, whose items `host` makes.
    pub fn new(sessions: Sessions, id: Id, host: I) -> Self {
        Self { sessions, name: id.session_name(Framework::OpenAi), id, host }
    }

    /// The session's name in the store.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The newest `limit` items or all of them. With a limit, it reads only the session's end.
    pub fn items(&self, limit: Option<usize>) -> Result<Newest<I::Item>> {
        self.sessions.read(&self.name, &self.host, |session: &mut Cached<I>| {
            self.reach_back(session, None, limit)?;
            let (count, end) = (session.state.count(), session.state.end());
            let first = limit.map_or(0, |limit| count.saturating_sub(limit));
            let items =
                || (first..count).map(|index| self.item(session, index)).collect::<Result<_>>();
            Ok(Newest { items: I::attached(items)?, is_all: first == 0, end })
        })
    }

    /// Appends items, all or none.
    pub fn append(&self, items: &[impl AsRef<str>]) -> Result<()> {
        let items = parse_items(items)?;
        self.sessions.write(
            &self.name,
            || self.options(),
            &self.host,
            |session: &mut Cached<I>, journal| {
                self.reach_back(session, Some(journal), Some(0))?;
                let open_turn = session.state.before(session.state.count()).open_turn.clone();
                journal.append_many(events_of(journal, &items, open_turn)?)?;
                Ok(())
            },
        )
    }

    /// Undoes the newest item with a rewind, and returns it. If `validate` fails, nothing changes.
    pub fn pop(&self, validate: impl Fn(&I::Item) -> Result<()>) -> Result<Option<I::Item>> {
        let popped = self.sessions.write_existing(
            &self.name,
            &self.host,
            |session: &mut Cached<I>, journal| {
                self.reach_back(session, Some(journal), Some(1))?;
                let Some(newest) = session.state.count().checked_sub(1) else { return Ok(None) };
                let item = I::attached(|| {
                    self.item(session, newest).and_then(|it| validate(&it).map(|()| it))
                })?;
                // The history knows which turn this undoes, so a pop need not read the session to find out.
                let cancel = session
                    .state
                    .turn_undone_at(newest)
                    .map(|it| AgentEvent::turn_canceled(it, "rewound"));
                let events = cancel
                    .into_iter()
                    .chain([AgentEvent::rewind(session.state.before(newest).after)]);
                journal.append_many(events.map(|event| event.session(journal.id())))?;
                session.state.pop();
                session.cursor.skip_to_end(journal);
                Ok(Some(item))
            },
        )?;
        Ok(popped.flatten())
    }

    /// Replaces the newest `count` items with `items`, in one step. It also drops the oldest
    /// items for as long as `is_expired` is true of them.
    ///
    /// It changes nothing, and returns `false`, unless the items still end at `expected`.
    pub fn replace_newest(
        &self,
        expected: End,
        count: usize,
        items: &[impl AsRef<str>],
        is_expired: Option<impl Fn(&I::Item) -> Result<bool>>,
    ) -> Result<bool> {
        let items = parse_items(items)?;
        let replaced = self.sessions.write_existing(
            &self.name,
            &self.host,
            |session: &mut Cached<I>, journal| {
                self.reach_back(session, Some(journal), None)?;
                if session.state.end() != expected {
                    return Ok(false);
                }
                let mut kept = 0..session.state.count().saturating_sub(count);
                if let Some(is_expired) = &is_expired {
                    I::attached(|| {
                        while !kept.is_empty() && is_expired(&self.item(session, kept.start)?)? {
                            kept.start += 1;
                        }
                        Ok::<_, Error>(())
                    })?;
                }
                self.compact(session, journal, kept, &items).map(|()| true)
            },
        )?;
        Ok(replaced.unwrap_or(false))
    }

    /// Replaces the items up to `covered`, or all of them, with `items`, in one step. Items that were added
    /// after `covered` stay, and follow `items`.
    ///
    /// # Errors
    ///
    /// [`Error::ItemsRemoved`] if some of the items up to `covered` are gone.
    pub fn replace_all(&self, covered: Option<End>, items: &[impl AsRef<str>]) -> Result<()> {
        let items = parse_items(items)?;
        let replace = |session: &mut Cached<I>, journal: &Journal| {
            let mut items = items.clone();
            if let Some(covered) = covered {
                self.reach_back(session, Some(journal), None)?;
                let count = session.state.count_at(covered).ok_or(Error::ItemsRemoved)?;
                items.extend(items_after(journal, session.state.before(count).after)?);
            }
            self.compact(session, journal, 0..0, &items)
        };
        match covered.is_some_and(|covered| !covered.is_empty()) {
            true => self
                .sessions
                .write_existing(&self.name, &self.host, replace)?
                .ok_or(Error::ItemsRemoved),
            false => self.sessions.write(&self.name, || self.options(), &self.host, replace),
        }
    }

    /// Deletes the session from the disk, even if it is damaged.
    pub fn clear(&self) -> Result<()> {
        self.sessions.remove(&self.name)
    }

    /// Reads back until the history has more than the newest `count` items, or has all.
    fn reach_back(
        &self,
        session: &mut Cached<I>,
        journal: Option<&Journal>,
        count: Option<usize>,
    ) -> Result<()> {
        while !session.state.has(count) {
            session.read_further_back(&self.host, journal, count.is_none())?;
        }
        Ok(())
    }

    fn options(&self) -> Options {
        self.id.options(Framework::OpenAi)
    }

    fn item(&self, session: &mut Cached<I>, index: usize) -> Result<I::Item> {
        session.state.item(index, session.cursor.reader(), &self.host)
    }

    /// Leaves the stored items with the indexes `kept`, and then `items`.
    fn compact(
        &self,
        session: &mut Cached<I>,
        journal: &Journal,
        kept: Range<usize>,
        items: &[JsonBuf],
    ) -> Result<()> {
        session.forget();
        let history = &session.state;
        let end =
            if kept.is_empty() { Position::default() } else { history.before(kept.end).clone() };
        let after = if kept.is_empty() || kept.start == 0 {
            Offset::ZERO
        } else {
            history.before(kept.start).after
        };
        let events = events_of(journal, items, end.open_turn)?;
        compaction::compact(self.sessions.store(), journal, after.next()..=end.after, &events)
    }
}

/// The live items that are stored after `offset`.
fn items_after(journal: &Journal, offset: Offset) -> Result<Vec<JsonBuf>> {
    let view = journal.latest()?;
    let records = if offset < view.last_offset() { live_records(&view)? } else { Vec::new() };
    let payloads =
        records.iter().filter(|record| record.offset() > offset).filter_map(item_payload);
    parse_items(&payloads.map(|payload| item_of(journal, payload)).collect::<Result<Vec<_>>>()?)
}
