//! The cache file that spares a listing from reading transcripts.

use std::sync::atomic::{AtomicI64, Ordering};

use journal_core::{JsonBuf, Offset, now_micros};
use journal_fs::{Cache, Journal, Reader};
use serde::Deserialize;

const FILE: &str = "claude-listing";
const VERSION: &str = "1";

#[derive(Deserialize)]
struct Content {
    /// The time of the append, in milliseconds since the Unix epoch.
    mtime: i64,
    /// The SDK's summary.
    data: JsonBuf,
    /// Only a file of version 0.1.0, which has no header, names here the last record that it covers.
    through: Option<u64>,
}

/// What the last append to a main transcript noted.
pub struct Listing {
    cache: Cache,
    content: Content,
}

impl Listing {
    /// Notes an append that has just ended, and the summary after it.
    pub fn write(journal: &Journal, summary: &JsonBuf) -> journal_fs::Result<()> {
        let content = JsonBuf::object([("mtime", next_mtime().into()), ("data", summary.clone())]);
        Cache::write(&journal.latest()?, FILE, VERSION, content.text().as_bytes())
    }

    /// It is `None` if a pull has added records since the last append. A copy of the session lacks the
    /// file, and a crash may spoil it.
    pub fn read(reader: &Reader) -> Option<Self> {
        let cache = reader.read_cache(FILE)?;
        let listing = Self { content: serde_json::from_slice(cache.unchecked()).ok()?, cache };
        reader.durable_offset().is_ok_and(|offset| offset <= listing.through()).then_some(listing)
    }

    /// When the transcript was last written. Without a listing, that is the time of its last entry.
    pub fn mtime(listing: Option<&Self>, reader: &Reader) -> i64 {
        listing.map_or_else(|| reader.last_activity().unwrap_or(0) / 1000, |it| it.content.mtime)
    }

    /// The summary, if it covers all of the session, which ends at `last`.
    pub fn summary_at(self, last: Offset) -> Option<JsonBuf> {
        let is_fresh = || self.content.through.is_some() || self.cache.if_fresh(VERSION).is_some();
        (self.through() == last && is_fresh()).then_some(self.content.data)
    }

    fn through(&self) -> Offset {
        self.content.through.map_or(self.cache.through(), Offset::new)
    }
}

/// The time now. No two appends of a process get the same, so that the SDK can tell which session is newest.
fn next_mtime() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(now_micros() / 1000, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}
