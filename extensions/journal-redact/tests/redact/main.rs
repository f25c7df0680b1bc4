//! Forking without a secret.

#![allow(clippy::unwrap_used, clippy::panic)]

mod agreement;
mod fixture;
mod ids;
mod imports;
mod records;
mod rules;
mod words;
