//! Giving an imported transcript back.

pub(crate) mod files;
pub(crate) mod lines;
pub(crate) mod mirror;
pub(crate) mod target;
