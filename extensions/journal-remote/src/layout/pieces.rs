//! How a blob is stored: in pieces, so that no request has to hold all of it.

use journal_core::BlobRef;
use serde::{Deserialize, Serialize};

use super::object::{Object, Sha};

/// The most bytes in a piece.
pub const PIECE_BYTES: u64 = 8 << 20;

/// A blob's pieces, in order. This list is stored after them, so the remote has the blob if it has
/// the list. Its name follows from the blob's hash, and so no index has to be searched for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pieces {
    pub pieces: Vec<Object>,
}

impl Pieces {
    /// The key of a blob's list, below its session's.
    pub fn name(Sha(blob): Sha) -> String {
        format!("blobs/{blob}/pieces.json")
    }

    /// `None` unless it is a list of pieces that a blob could have.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let list: Self = serde_json::from_slice(body).ok()?;
        let fits = list.pieces.len() as u64 <= BlobRef::MAX_BYTES / PIECE_BYTES
            && list.pieces.iter().all(|piece| piece.bytes <= PIECE_BYTES);
        fits.then_some(list)
    }
}
