//! Telling the caller how a call is going.

mod sink;
mod warning;

pub(crate) use sink::Reporter;
pub use sink::Sink;
pub use warning::{SkipReason, Warning};
