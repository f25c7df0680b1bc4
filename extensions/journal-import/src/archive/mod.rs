//! Importing every transcript below some folders, each into the session that has its tool's id.

mod choose;
mod find;
mod health;
mod index;
mod job;
mod memory;
mod mend;
mod packing;
mod poll;
mod resume;
mod run;
mod side_files;
mod strays;
mod upkeep;
mod watch;
mod workers;

pub use run::{Archive, Archived};
