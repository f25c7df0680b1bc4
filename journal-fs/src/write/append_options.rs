//! What must hold for a batch to be appended.

use journal_core::Offset;

/// The conditions of an [`append_with`](crate::Journal::append_with) or a
/// [`submit_with`](crate::Journal::submit_with). The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct AppendOptions {
    pub(crate) key: Option<String>,
    pub(crate) expect: Option<Offset>,
}

impl AppendOptions {
    /// The most bytes that a key may have.
    pub const MAX_KEY_BYTES: usize = 256;
    /// A key is remembered for at least this many records after its batch.
    pub const KEY_WINDOW_RECORDS: u64 = 1000;
    /// A key is also remembered for at least this many bytes of records after its batch.
    pub const KEY_WINDOW_BYTES: u64 = 8 << 20;

    /// Makes the append safe to retry, even after a restart. The key is stored as `append_key` on
    /// the batch's first record. Take it from what asked for the append, such as a request's id.
    ///
    /// If a batch with this key and the same events is stored already, nothing is appended: the
    /// answer has that batch's offsets, [is marked](crate::Appended::is_repeated), and is given only
    /// once the batch is durable. If its events are others, the error is `conflict`. Events that
    /// differ only in their top-level `ts` are the same, since a retry may have built them anew.
    ///
    /// A key is forgotten once both [1,000 records](Self::KEY_WINDOW_RECORDS) and
    /// [8 MiB](Self::KEY_WINDOW_BYTES) have followed its batch. A rewind doesn't undo it.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Appends only if the journal ends at `last`. Otherwise the error is `conflict`. The key is
    /// checked first, so a retry is not refused for the records of its own first try.
    pub fn expect(self, last: Offset) -> Self {
        Self { expect: Some(last), ..self }
    }

    /// Fails with `invalid_option` if the key is empty or too long, as the append would.
    pub fn validate(&self) -> crate::Result<()> {
        match &self.key {
            Some(key) if key.is_empty() || key.len() > Self::MAX_KEY_BYTES => {
                Err(crate::Error::InvalidOption("an append's key must have from 1 to 256 bytes"))
            }
            _ => Ok(()),
        }
    }
}
