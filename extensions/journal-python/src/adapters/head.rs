//! The hash that tells a session from another copy with other records at the same offsets.

use journal_core::{Digest, Offset};
use journal_fs::{Result, View};
use sha2::{Digest as _, Sha256};

/// The hash of the view's last record. In a chain, the view knows it without reading.
pub fn head_digest(view: &View) -> Result<Digest> {
    view.head().map_or_else(|| digest_at(view, view.last_offset()), |head| Ok(head.hash))
}

/// The hash of the record that is on the disk at `offset`. Without a chain, it is that of its line.
pub fn digest_at(view: &View, offset: Offset) -> Result<Digest> {
    let record = match offset == view.last_offset() {
        true => view.backward().next().transpose()?,
        false => view.get(offset)?,
    };
    let Some(record) = record else { return Ok(Digest::GENESIS) };
    let chained = view.head().and(record.hash());
    Ok(chained.unwrap_or_else(|| Digest::from_bytes(Sha256::digest(record.line()).into())))
}
