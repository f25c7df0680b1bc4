//! What the adapters for frameworks share. `python/agent_journal/_sessions.py` puts it together.

mod cursor;
mod names;
mod parking;
mod values;

pub use cursor::{Cursor, Records};
pub use names::session_name;
pub use parking::{parking, release_locks};
