//! Forking without a secret.

#![allow(clippy::unwrap_used, clippy::panic)]

mod fixture;
mod ids;
mod records;
