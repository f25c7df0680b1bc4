//! Telling the caller how a call is going.

pub(crate) mod warning;
