//! Importing and exporting, through the public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod fixture;
mod growing;
mod input;
mod mappings;
mod round_trip;
