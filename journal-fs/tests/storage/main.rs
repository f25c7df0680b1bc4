//! Writing, reading and recovery, over plain and chained journals alike.

#![allow(clippy::unwrap_used, clippy::panic)]

mod caches;
mod catalog;
mod contract;
mod fixture;
mod keys;
mod opens;
mod pausing;
mod presence;
mod props;
mod reading;
mod recovery;
mod rewinds;
mod skimming;
mod store;
mod writing;

// `journal-postgres` runs most of these tests too, with its own in place of these two.
use std::fs;

use journal_chain::store;
