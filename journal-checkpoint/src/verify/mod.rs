//! Checking all of a session, or of a store: the chains, and the snapshots and blobs that the records name.

#[cfg(feature = "chain")]
pub mod audit;
mod lookup;
#[cfg(feature = "chain")]
mod session;
mod snapshots;

#[cfg(feature = "chain")]
pub use session::{Verified, verify, verify_against};
pub use snapshots::{CorruptSnapshot, Snapshots, check_snapshots};
