//! The live items of one session, and where each lies among its records.

use journal_core::{Body, Digest, JsonBuf, Offset, Record};
use journal_fs::Reader;

use super::{format, values};
use crate::error::Result;
use crate::host::Host;
use crate::salvage;
use crate::sessions::State;

/// Makes the caller's objects of stored items. An item is made once, and each caller is given a copy.
pub trait Items: Host {
    /// The caller's form of an item.
    type Item: Send + 'static;

    /// The item that this [exact JSON](crate::exact) spells.
    fn make(&self, json: &str) -> Result<Self::Item>;

    /// A copy of `item`, which shares nothing with it that could be changed.
    fn copy(&self, item: &Self::Item) -> Result<Self::Item>;
}

/// Gives each item as its JSON text.
#[derive(Clone, Copy, Debug)]
pub struct JsonItems;

impl Host for JsonItems {}

impl Items for JsonItems {
    type Item = String;

    fn make(&self, json: &str) -> Result<String> {
        Ok(json.to_owned())
    }

    fn copy(&self, item: &String) -> Result<String> {
        Ok(item.clone())
    }
}

/// Where a session's items ended at some moment. A compaction uses it to tell what has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    newest: Option<Identity>,
}

impl End {
    /// Whether there were no items.
    pub fn is_empty(self) -> bool {
        self.newest.is_none()
    }
}

/// Tells an item from an equal one that was stored at another time, or after other items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Identity {
    Hash(Digest),
    Unchained(Offset, Option<i64>),
}

/// A place between two records of the conversation.
#[derive(Clone, Default)]
pub(super) struct Position {
    /// The conversation's last record before this place.
    pub after: Offset,
    pub open_turn: Option<String>,
}

enum Content<T> {
    /// The payload of the item's event.
    Stored(JsonBuf),
    Made(T),
}

struct LiveItem<T> {
    identity: Identity,
    content: Content<T>,
    /// The place that popping the item goes back to.
    before: Position,
}

/// The items from some turn on. Most calls need only the last few, so older ones are read on demand.
pub(super) struct History<I: Items> {
    items: Vec<LiveItem<I::Item>>,
    last: Position,
    /// Whether there may be older items.
    is_partial: bool,
    /// Whether no turn has started or ended yet in a partial history, so that `last` is not known.
    is_lost: bool,
}

impl<I: Items> Default for History<I> {
    fn default() -> Self {
        Self { items: Vec::new(), last: Position::default(), is_partial: false, is_lost: false }
    }
}

impl<I: Items> State for History<I> {
    type Host = I;

    const FIRST_RECORDS: Option<usize> = Some(64);

    fn start_in_the_middle(&mut self) {
        (self.is_partial, self.is_lost) = (true, true);
    }

    fn apply(&mut self, records: Vec<Record>, _: &Reader, _: &I) -> Result<()> {
        salvage::refuse_losses(&records)?;
        for record in records.iter().filter(|record| record.family().is_some_and(|it| it == "loop"))
        {
            if let Some(payload) = format::item_payload(record).filter(|_| !self.is_lost) {
                let unchained = Identity::Unchained(record.offset(), record.ts());
                self.items.push(LiveItem {
                    identity: record.hash().map_or(unchained, Identity::Hash),
                    content: Content::Stored(payload.into()),
                    before: self.last.clone(),
                });
            }
            if let Body::TurnStarted { .. } = record.body() {
                self.last.open_turn = record.turn_id().map(|id| id.to_text().into_owned());
                self.is_lost = false;
            } else if record.ends_turn() {
                (self.last.open_turn, self.is_lost) = (None, false);
            }
            self.last.after = record.offset();
        }
        Ok(())
    }
}

impl<I: Items> History<I> {
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// Whether it has all the items, or else more than the newest `count`.
    pub fn has(&self, count: Option<usize>) -> bool {
        !self.is_partial || count.is_some_and(|count| count < self.count())
    }

    pub fn end(&self) -> End {
        End { newest: self.items.last().map(|item| item.identity) }
    }

    /// How many items there were at `end`, if they are all still there.
    pub fn count_at(&self, end: End) -> Option<usize> {
        let Some(newest) = end.newest else { return Some(0) };
        self.items.iter().rposition(|item| item.identity == newest).map(|index| index + 1)
    }

    /// The place before the item at `index`. Past the last item, that is the conversation's end.
    pub fn before(&self, index: usize) -> &Position {
        self.items.get(index).map_or(&self.last, |item| &item.before)
    }

    /// The turn that is open now, if going back to before the item at `index` would undo its start.
    pub fn turn_undone_at(&self, index: usize) -> Option<&str> {
        self.last
            .open_turn
            .as_deref()
            .filter(|_| self.before(index).open_turn != self.last.open_turn)
    }

    /// A new object for the item at `index`. The caller must be attached to the host.
    pub fn item(&mut self, index: usize, reader: &Reader, host: &I) -> Result<I::Item> {
        let content = &mut self.items[index].content;
        let payload = match content {
            Content::Made(item) => return host.copy(item),
            Content::Stored(payload) => payload.as_json(),
        };
        // What comes from a blob is read again each time, since the cache's bound counts only records.
        if payload.members().any(|(_, value)| values::is_blob(value)) {
            return host.make(&I::detached(|| format::item_of(reader, payload))?);
        }
        let item = host.make(&format::item_of(reader, payload)?)?;
        let copy = host.copy(&item);
        *content = Content::Made(item);
        copy
    }

    /// Drops the newest item, which a rewind has undone.
    pub fn pop(&mut self) {
        if let Some(popped) = self.items.pop() {
            self.last = popped.before;
            I::attached(|| drop(popped.content));
        }
    }
}
