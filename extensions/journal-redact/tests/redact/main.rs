//! Finding secrets, and taking them out.

#![allow(clippy::unwrap_used, clippy::panic)]

mod agreement;
mod archives;
mod fixture;
mod ids;
mod imports;
mod in_place;
mod kills;
mod records;
mod rules;
mod scan;
mod words;
