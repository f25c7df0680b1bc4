//! Checkpoints, folds, and sessions made from sessions.

#![allow(clippy::unwrap_used, clippy::panic)]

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
mod verifying;
mod writing;
