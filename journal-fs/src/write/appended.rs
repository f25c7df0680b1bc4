//! What an append reports.

use journal_core::Offset;

use crate::error::Error;

/// The consecutive offsets that one call's events were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    before: Offset,
    len: u64,
    repeated: bool,
}

impl Appended {
    pub(crate) fn after(before: Offset, len: u64) -> Self {
        Self { before, len, repeated: false }
    }

    /// The same offsets, as the answer to a retry.
    pub(crate) fn again(self) -> Self {
        Self { repeated: true, ..self }
    }

    /// The part that is at or below `offset`.
    pub(crate) fn up_to(self, offset: Offset) -> Self {
        let before = self.before.min(offset);
        Self { before, len: self.len.min(offset.get() - before.get()), ..self }
    }

    /// The first event's offset.
    pub fn first(&self) -> Offset {
        self.before.next()
    }

    /// The last event's offset or, if there were none, where the journal ended.
    pub fn last(&self) -> Offset {
        self.before.plus(self.len)
    }

    /// The number of events.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there were no events.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether an earlier call with the same [key](crate::AppendOptions::key) stored the events, so
    /// that this one appended nothing.
    pub fn is_repeated(&self) -> bool {
        self.repeated
    }

    /// Each event's offset.
    pub fn offsets(&self) -> impl Iterator<Item = Offset> + use<> {
        (self.first().get()..=self.last().get()).map(Offset::new)
    }
}

/// An [`append_each`](crate::Journal::append_each) that stopped part of the way.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Partial {
    /// The events before the failure, which are stored.
    pub appended: Appended,
    /// Why the next one is not.
    #[source]
    pub error: Error,
}

impl From<Partial> for Error {
    fn from(partial: Partial) -> Self {
        partial.error
    }
}
