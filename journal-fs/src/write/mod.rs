//! Writing.
//!
//! A [`Journal`] is a handle on the session's one `Writer`. Appends join a queue. One of the waiting
//! threads becomes the leader: it writes the whole queue and syncs once for all of it.
//!
//! Locks are taken in this order: a registry slot, the snapshot lock, the log, the lock on `HEAD`, the sync
//! lock, the state. A draft's list of postponed syncs comes last.

mod append_options;
mod appended;
mod backend_start;
mod commit;
mod draft;
mod durable;
mod journal;
mod keys;
mod log;
mod open;
mod outbox;
mod owners;
#[cfg(feature = "zstd")]
mod pack;
mod pause;
mod pending;
mod postponed;
mod recovery;
mod registry;
mod request;
mod rewinds;
mod snapshot_lock;
mod staging;
mod state;
mod sweep;
mod transaction;
mod update_meta;
mod writer;

pub use append_options::AppendOptions;
pub use appended::{Appended, Partial};
pub use draft::Draft;
pub use journal::Journal;
#[cfg(feature = "zstd")]
pub(crate) use pack::Packer;
#[cfg(feature = "zstd")]
pub use pack::Packing;
pub use pause::Paused;
pub use pending::Pending;
pub use staging::Removal;
pub use sweep::{Removed, Sweeper};
pub use transaction::Transaction;

pub(crate) use open::open;
pub(crate) use registry::Registry;
pub(crate) use staging::{remove, remove_together, sweep_base, sweep_session};
