//! An append on its way from its caller to the segment.

use std::sync::{Arc, OnceLock};

use journal_core::{Event, EventError};

use super::append_options::AppendOptions;
use super::appended::{Appended, Partial};
use super::owners::OpenId;
use crate::sync::mpsc;

/// About how many bytes a record has beyond its event's text: its offset, hashes and version.
const STAMP_BYTES: usize = 224;

pub(crate) type Outcome = Result<Appended, Partial>;

/// Where the caller learns how its append went.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// The open through which the append came.
    pub open: OpenId,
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
    pub events: Events,
    /// If it has a key, the first event has that too.
    pub options: AppendOptions,
    pub ticket: Arc<Ticket>,
}

impl Request {
    pub fn new(open: OpenId, events: Events, synced: bool) -> Self {
        let ticket = Arc::new(Ticket { open, synced, written: OnceLock::new() });
        Self { events, options: AppendOptions::default(), ticket }
    }

    /// About how many bytes it takes, in memory and then in the segment.
    pub fn size(&self) -> usize {
        let sizes =
            self.events.checked().iter().map(|event| event.json().text().len() + STAMP_BYTES);
        size_of::<Self>() + sizes.sum::<usize>()
    }
}

#[derive(Debug)]
pub(crate) enum Events {
    /// Independent events. Those before a failure stay.
    Each(Vec<Event>),
    /// An atomic batch.
    Batch(Vec<Event>),
    /// An atomic batch of this many events, which its caller is still checking and sends in parts.
    Arriving(usize, mpsc::Receiver<Vec<Result<Event, EventError>>>),
}

impl Events {
    pub fn len(&self) -> usize {
        match self {
            Self::Each(events) | Self::Batch(events) => events.len(),
            Self::Arriving(len, _) => *len,
        }
    }

    /// The events, unless they are still arriving.
    pub fn checked(&self) -> &[Event] {
        match self {
            Self::Each(events) | Self::Batch(events) => events,
            Self::Arriving(..) => &[],
        }
    }
}
