//! An append on its way from its caller to the segment.

use std::sync::{Arc, OnceLock};

use journal_core::Event;

use super::append_options::AppendOptions;
use super::appended::{Appended, Partial};
use super::owners::Owner;

/// About how many bytes a record has beyond its event's text: its offset, hashes and version.
const STAMP_BYTES: usize = 224;

pub(crate) type Outcome = Result<Appended, Partial>;

/// Where the caller learns how its append went.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub owner: Owner,
    /// Whether the caller waits for a sync.
    pub synced: bool,
    /// Set once the events have been written, or have failed to be.
    pub written: OnceLock<Outcome>,
}

impl Ticket {
    /// Whether `appended` has to be durable before the caller hears of it.
    pub fn waits_for_sync(&self, appended: &Appended) -> bool {
        (self.synced || appended.is_repeated()) && !appended.is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct Request {
    pub events: Vec<Event>,
    pub atomicity: Atomicity,
    /// If it has a key, the first event has that too.
    pub options: AppendOptions,
    pub ticket: Arc<Ticket>,
}

impl Request {
    pub fn new(owner: Owner, events: Vec<Event>, atomicity: Atomicity, synced: bool) -> Self {
        let ticket = Arc::new(Ticket { owner, synced, written: OnceLock::new() });
        Self { events, atomicity, options: AppendOptions::default(), ticket }
    }

    /// About how many bytes it takes, in memory and then in the segment.
    pub fn size(&self) -> usize {
        let sizes = self.events.iter().map(|event| event.json().text().len() + STAMP_BYTES);
        size_of::<Self>() + sizes.sum::<usize>()
    }
}

/// How much of a request is stored whole or not at all.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Atomicity {
    /// Each event by itself. The events before a failure stay.
    EachEvent,
    /// All the events together.
    Batch,
}
