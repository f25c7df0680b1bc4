//! Importing every transcript below some folders, each into the session that has its tool's id.
//!
//! A `run` has four steps. `find` lists the files, and `index` tells which of them have changed.
//! `upkeep` checks the stored sessions, and `repair` puts lost blobs back. Each changed file then becomes
//! a `job`, for which `choose` makes an `attempt` on one session after another. Last, idle sessions are
//! packed.

// A run keeps some notes that only a watch reads.
#![cfg_attr(not(feature = "watch"), allow(dead_code))]

mod attempt;
mod cache;
mod choose;
mod find;
mod health;
mod index;
mod job;
mod packing;
mod policy;
mod poll;
mod removal;
mod repair;
mod resume;
mod run;
mod settings;
mod strays;
mod tally;
mod upkeep;
#[cfg(feature = "watch")]
mod watch;
mod workers;

pub use cache::archived_from;
pub use removal::{remove, remove_with};
pub use run::Archive;
pub use tally::Archived;
