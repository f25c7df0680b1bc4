//! Remotes, through the public API: in folders, and on a mock of S3. `cargo xtask remote` has MinIO.

#![allow(clippy::unwrap_used, clippy::panic)]

mod blobs;
mod conflict;
mod cost;
mod embedding;
mod fixture;
mod follow;
mod histories;
mod hostile;
mod mock_s3;
mod other_store;
mod removing;
mod replacing;
mod s3;
mod savepoints;
mod snapshots;
mod subagents;
mod transfer;
mod whole_store;
mod writers;
