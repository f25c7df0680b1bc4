//! Reading what a session holds of its transcripts.

pub(crate) mod compare;
pub(crate) mod holder;
pub(crate) mod notes;
pub(crate) mod protection;
mod remains;
mod stored;

pub(crate) use notes::Notes;
pub(crate) use remains::Remains;
pub use stored::ExportedLine;
pub(crate) use stored::StoredSession;
