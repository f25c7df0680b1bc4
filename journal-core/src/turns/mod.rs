//! Turns, calls, approvals and reserves: which are open, which record closes which, and how to end
//! them after an interruption.

mod closing;
mod entry;
mod interrupted;
mod open_work;
mod pairing;

pub use closing::{Keep, closers, missing_result};
pub use entry::Mark;
pub use interrupted::{Interrupted, OpenApproval, OpenCall, OpenReserve, OpenTurn};
pub use open_work::OpenWork;
pub use pairing::Relation;
