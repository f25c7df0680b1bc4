//! The command, driven as its users drive it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod import;
mod remote;
mod sandbox;
