//! Ending a command that runs until it is told to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::failure::{Failure, Result};

/// A flag that the first SIGINT or SIGTERM sets. A second one ends the process.
pub fn ask_to_stop() -> Result<Arc<AtomicBool>> {
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // The handlers run in this order, so the first looks at the flag before the second sets it.
        flag::register_conditional_default(signal, signalled.clone())
            .and_then(|_| flag::register(signal, signalled.clone()))
            .map_err(|error| Failure::io("could not handle signals", &error))?;
    }
    Ok(signalled)
}
