//! The objects that make up a session in a remote. `docs/remote-format.md` describes them.
//!
//! - An object is named by its hash, or by its blob's, and is never changed.
//! - A push takes effect by creating the next numbered manifest, which only one pusher can.
//! - Only a replacement or a removal deletes objects. It empties the older manifests, but never deletes one:
//!   a stalled push could take that number, and seem to succeed.
//! - Whatever is read from a remote is bounded in size, and checked before it is used.

mod index;
mod key;
mod manifest;
mod newest;
mod object;
mod pieces;
mod session;

pub use index::{Listing, PART_BYTES, Part, is_unbroken};
pub use key::{Key, Prefix};
pub use manifest::{Commit, Fingerprint, Holds, Manifest};
pub use newest::{Newest, NewestField, Pointer, Series};
pub use object::{Kind, Object, ObjectAt, Sha, to_json};
pub use pieces::{PIECE_BYTES, Pieces};
pub use session::RemoteSession;
