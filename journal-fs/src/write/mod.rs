//! Writing.
//!
//! A [`Journal`] is a handle on the session's one [`Writer`]. Appends join a queue; whichever
//! thread leads writes the whole queue to the [`log`] and syncs once for all of it.
//!
//! Locks are taken in this order: a registry slot, the snapshot guard, the log, the anchor, the
//! sync lock, the commit state.

mod commit;
mod draft;
mod durable;
mod journal;
mod log;
mod pending;
mod recovery;
mod registry;
mod sweep;
mod writer;

pub use draft::Draft;
pub use journal::{Appended, Journal, Partial};
pub use pending::Pending;
pub use sweep::{Removed, Sweeper};

pub(crate) use draft::{remove, sweep_base};
pub(crate) use registry::{Registry, open};
pub(crate) use writer::Writer;
