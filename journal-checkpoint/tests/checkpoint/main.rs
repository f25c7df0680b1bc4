//! Checkpoints, folds, and sessions made from sessions.

#![allow(clippy::unwrap_used, clippy::panic)]

mod copies;
mod fixture;
mod folds;
mod props;
mod restoring;
mod writing;
