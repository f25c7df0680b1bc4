//! Pushing and pulling every session of a store.

mod follow;
mod outcome;
mod pull;
mod push;
mod settled;
mod workers;

pub use follow::follow;
pub use pull::pull;
pub use push::push;
