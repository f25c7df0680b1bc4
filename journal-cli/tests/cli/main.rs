//! The command, driven as its users drive it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod accidents;
mod append;
mod archive;
mod auditing;
mod blobs;
mod checkpoints;
mod field_cases;
mod finding;
mod guides;
mod import;
mod large_store;
mod looking;
mod managing;
mod packing;
mod pipe;
mod reading;
mod released;
mod released_4499cd4;
#[cfg(feature = "remote")]
mod remote;
mod sandbox;
mod secrets;
mod sharing;
mod undoing;
