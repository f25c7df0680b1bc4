//! Turns, calls, approvals and reserves: which are open, and which record closes which.

mod interrupted;
mod pairing;
mod waiting;

pub use interrupted::{Interrupted, OpenApproval, OpenCall, OpenReserve, OpenTurn};
pub use pairing::{OpenWork, Relation};
