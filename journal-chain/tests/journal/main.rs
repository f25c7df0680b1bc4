//! Writing, reading and recovery, over plain and chained journals alike, and then the chain.

#![allow(clippy::unwrap_used, clippy::panic)]

mod chain;
mod fixture;
mod props;
mod reading;
mod recovery;
mod writing;
