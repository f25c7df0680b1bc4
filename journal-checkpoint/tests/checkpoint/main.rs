//! Checkpoints, folds, and sessions made from sessions.

#![allow(clippy::unwrap_used, clippy::panic)]

mod copies;
mod cost;
mod fixture;
mod folds;
mod model;
mod props;
mod recovering;
mod restoring;
mod savepoints;
mod undoing;
mod verifying;
mod writing;
