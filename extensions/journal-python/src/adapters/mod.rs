//! What the adapters for frameworks share. `python/agent_journal/_sessions.py` puts it together.

mod compaction;
mod cursor;
mod head;
mod names;
mod parking;
mod salvaged;
mod values;

pub use cursor::{Cursor, Records};
pub use head::head_digest;
pub use names::session_name;
pub use parking::{parking, release_locks};
pub use values::blob_error;
