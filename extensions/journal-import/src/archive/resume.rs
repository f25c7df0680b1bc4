//! Going on with a large file that has grown, without parsing again what was stored.

use std::io::Read;

use journal_core::Offset;
use journal_fs::{Journal, View};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::import::feed::Feed;
use crate::input::lines::Place;
use journal_transcript::READING;

/// A smaller file is compared line by line, which is quick enough.
const MIN_BYTES: u64 = 1 << 20;

const FEED_CACHE: &str = "import";

/// The place at which the stored lines of a file end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Resume {
    pub place: Place,
    /// The session's last line then.
    pub last_line: u64,
}

impl Resume {
    pub fn new(place: Place, last_line: u64) -> Option<Self> {
        (place.bytes >= MIN_BYTES).then_some(Self { place, last_line })
    }
}

/// Says which program saved a feed, and after which record.
fn label(view: &View, seen: Offset) -> Option<String> {
    let head = view.up_to(seen).ok().filter(|view| view.last_offset() == seen)?.head();
    Some(format!("{} {READING} {head:?}", env!("CARGO_PKG_VERSION")))
}

/// Saves where the conversion stands. The records so far must be durable.
pub(super) fn save_feed(journal: &Journal, feed: &Feed) -> Result<()> {
    let pack = |label: Option<String>| {
        let mut packer = zstd::Encoder::new(Vec::new(), 1).ok()?;
        packer.include_checksum(true).ok()?;
        std::io::Write::write_all(&mut packer, &serde_json::to_vec(&(label?, feed)).ok()?).ok()?;
        packer.finish().ok()
    };
    let packed = pack(label(&journal.latest()?, feed.sources.last_offset));
    Ok(journal.put_cache(FEED_CACHE, &packed.unwrap_or_default())?)
}

/// The feed that was saved, if it is whole and is of this session.
pub(super) fn load_feed(journal: &Journal) -> Option<Feed> {
    let (packed, mut text) = (journal.cache(FEED_CACHE)?, Vec::new());
    crate::input::unpack::Unpacker::new(&*packed).ok()?.read_to_end(&mut text).ok()?;
    let (saved, feed): (String, Feed) = serde_json::from_slice(&text).ok()?;
    (saved == label(&journal.latest().ok()?, feed.sources.last_offset)?).then_some(feed)
}
