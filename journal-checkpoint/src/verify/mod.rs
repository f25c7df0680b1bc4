//! Checking all of a session: its chain, and the snapshots that its checkpoints point at.

#[cfg(feature = "chain")]
mod session;
mod snapshots;

#[cfg(feature = "chain")]
pub use session::{Verified, verify, verify_against};
pub use snapshots::{CorruptSnapshot, Snapshots, check_snapshots};
