//! Statements to a PostgreSQL server and their answers. This module knows nothing about journals.
//!
//! A call does all its work on the caller's thread, and waits in `poll(2)`. There is no runtime and
//! no background thread, so a call works inside any async runtime and in a forked child. Nothing
//! outlives a statement on the server, so a pooler in transaction mode changes nothing.

mod certificate;
mod database;
mod failure;
mod link;
mod password_file;
mod pool;
mod settings;
mod socket;
mod tls;
mod url;

pub(crate) use database::Database;
pub(crate) use failure::Failure;
