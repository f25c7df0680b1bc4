//! The tests of `journal-fs`, on a database. `needs_files.txt` lists those that look at files.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, dead_code)]

mod fs;
mod server;
mod tables;

#[path = "../../../../journal-fs/tests/storage/contract.rs"]
mod contract;
#[path = "../../../../journal-fs/tests/storage/fixture.rs"]
mod fixture;
#[path = "../../../../journal-fs/tests/storage/keys.rs"]
mod keys;
#[path = "../../../../journal-fs/tests/storage/opens.rs"]
mod opens;
#[path = "../../../../journal-fs/tests/storage/props.rs"]
mod props;
#[path = "../../../../journal-fs/tests/storage/reading.rs"]
mod reading;
#[path = "../../../../journal-fs/tests/storage/rewinds.rs"]
mod rewinds;
#[path = "../../../../journal-fs/tests/storage/skimming.rs"]
mod skimming;
#[path = "../../../../journal-fs/tests/storage/writing.rs"]
mod writing;

use server::store;
