//! Checkpoints, folds, and sessions made from sessions.

#![allow(clippy::unwrap_used, clippy::panic)]

mod copies;
mod cost;
mod fixture;
mod folds;
mod props;
mod redaction;
mod restoring;
mod verifying;
mod writing;
