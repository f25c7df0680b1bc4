//! Importing and exporting, through the public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod archive;
mod beside;
mod cases;
mod comparing;
mod context;
mod fixture;
mod growing;
mod home;
mod input;
mod large_lines;
mod mappings;
mod mending;
mod reading;
mod removing;
mod restore;
mod round_trip;
mod several_files;
