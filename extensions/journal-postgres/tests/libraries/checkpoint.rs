//! The tests of `journal-checkpoint`, on a database. `needs_files.txt` lists those that look at files.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, dead_code)]

mod fs;
mod server;

#[path = "../../../../journal-checkpoint/tests/checkpoint/copies.rs"]
mod copies;
#[path = "../../../../journal-checkpoint/tests/checkpoint/fixture.rs"]
mod fixture;
#[path = "../../../../journal-checkpoint/tests/checkpoint/folds.rs"]
mod folds;
#[path = "../../../../journal-checkpoint/tests/checkpoint/model.rs"]
mod model;
#[path = "../../../../journal-checkpoint/tests/checkpoint/props.rs"]
mod props;
#[path = "../../../../journal-checkpoint/tests/checkpoint/races.rs"]
mod races;
#[path = "../../../../journal-checkpoint/tests/checkpoint/recovering.rs"]
mod recovering;
#[path = "../../../../journal-checkpoint/tests/checkpoint/restoring.rs"]
mod restoring;
#[path = "../../../../journal-checkpoint/tests/checkpoint/savepoints.rs"]
mod savepoints;
#[path = "../../../../journal-checkpoint/tests/checkpoint/serving.rs"]
mod serving;
#[path = "../../../../journal-checkpoint/tests/checkpoint/undoing.rs"]
mod undoing;
#[path = "../../../../journal-checkpoint/tests/checkpoint/verifying.rs"]
mod verifying;
#[path = "../../../../journal-checkpoint/tests/checkpoint/writing.rs"]
mod writing;

use server::store;
