//! Reading what a session holds of its transcripts.

pub(crate) mod compare;
pub(crate) mod holder;
pub(crate) mod notes;
pub(crate) mod remains;
