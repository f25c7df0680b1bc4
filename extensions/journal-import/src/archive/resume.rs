//! Going on with a large file that has grown, without reading again what was stored.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use journal_core::Offset;
use journal_fs::{Journal, View};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::feed::Feed;
use crate::input::Place;
use crate::side::hash;
use crate::source_line::READING;

/// A smaller file is compared line by line, which is quick and misses nothing.
pub(super) const MIN_BYTES: u64 = 1 << 20;

/// How much of each end of the stored part must be as it was. A change of length anywhere shows in
/// the second.
const WINDOW_BYTES: u64 = 32 << 10;

const FEED_CACHE: &str = "import";

/// The place at which the stored lines of a file end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Resume {
    pub place: Place,
    /// The session's last line then.
    pub last_line: u64,
    windows: String,
}

impl Resume {
    pub fn new(path: &Path, place: Place, last_line: u64) -> Option<Self> {
        let windows = (place.bytes >= MIN_BYTES).then(|| hash_windows(path, place.bytes))??;
        Some(Self { place, last_line, windows })
    }

    /// Whether the file still seems to start with the stored lines.
    pub fn fits(&self, path: &Path) -> bool {
        hash_windows(path, self.place.bytes).is_some_and(|windows| windows == self.windows)
    }
}

fn hash_windows(path: &Path, end: u64) -> Option<String> {
    let (file, mut last) = (File::open(path).ok()?, vec![0; WINDOW_BYTES as usize]);
    file.read_exact_at(&mut last, end.checked_sub(WINDOW_BYTES)?).ok()?;
    Some(hash(file.take(WINDOW_BYTES).chain(&*last)).ok()?.to_string())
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
    let packed = pack(label(&journal.latest()?, feed.sources.seen));
    Ok(journal.put_cache(FEED_CACHE, &packed.unwrap_or_default())?)
}

/// The feed that was saved, if it is whole and is of this session.
pub(super) fn load_feed(journal: &Journal) -> Option<Feed> {
    let (packed, mut text) = (journal.cache(FEED_CACHE)?, Vec::new());
    crate::unpack::Unpacker::new(&*packed).ok()?.read_to_end(&mut text).ok()?;
    let (saved, feed): (String, Feed) = serde_json::from_slice(&text).ok()?;
    (saved == label(&journal.latest().ok()?, feed.sources.seen)?).then_some(feed)
}
