//! Checkpoints, folds, and sessions made from sessions.

#![allow(clippy::unwrap_used, clippy::panic)]

#[cfg(feature = "chain")]
mod auditing;
mod copies;
mod cost;
mod fixture;
mod folds;
mod law;
mod model;
mod props;
mod races;
mod recovering;
mod restoring;
mod savepoints;
mod serving;
mod undoing;
#[cfg(feature = "chain")]
mod verifying;
mod writing;

// `journal-postgres` runs most of these tests too, with its own in place of these two.
use std::fs;

use journal_chain::store;
