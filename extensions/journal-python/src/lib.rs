//! `agent_journal._native`: the libraries, as the Python package in `python/` needs them.
//!
//! Nothing here is public API. The package wraps it, with the docstrings and the `async` forms, and
//! `python/agent_journal/_native.pyi` has its types.
//!
//! | Module | Its part |
//! |---|---|
//! | `store`, `reader`, `journal` | The three handles |
//! | `turns` | Deciding, starting, canceling, undoing and recovering |
//! | `fold` | Folds written in Python, and the built-in ones by name |
//! | `search`, `secrets`, `usage`, `transcripts`, `remote` | The extensions |
//! | `audit` | Checking a whole store |
//! | `adapters` | The calls of `journal-adapters`, with the frameworks' objects |
//! | `json` | Python objects to JSON text and back |
//! | `callbacks` | Running Python code from Rust |
//! | `error`, `many`, `waiting` | Exceptions; the failures of a call on many sessions; long waits that Ctrl-C can end |
//!
//! The GIL is released for all I/O. No thread that Rust starts ever calls into Python, so none can
//! be caught doing so by a `fork()` or by the interpreter's exit.

mod adapters;
mod audit;
mod background;
mod callbacks;
mod error;
mod fold;
mod journal;
mod json;
mod many;
mod reader;
#[cfg(feature = "command")]
mod remote;
mod search;
mod secrets;
mod store;
mod transcripts;
mod turns;
mod usage;
mod waiting;

/// Runs the `journal` command, and returns its exit code.
#[cfg(feature = "command")]
#[pyo3::pyfunction]
fn run_command(py: pyo3::Python<'_>, args: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| journal_cli::run(args))
}

// The locks that a `fork()` must never find held are taken only under the GIL, and a caller's lists and
// dicts are read with no lock of their own. So a free-threaded Python must turn the GIL on.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::adapters::{Conversation, End, Saver, Sessions, Transcripts, finish_writes};
    #[pymodule_export]
    use crate::audit::{Evidence, verify};
    #[pymodule_export]
    use crate::background::Results;
    #[pymodule_export]
    use crate::callbacks::end_callbacks;
    #[pymodule_export]
    use crate::fold::{Projection, check_law, resume};
    #[pymodule_export]
    use crate::journal::Journal;
    #[pymodule_export]
    use crate::json::{copy, decode, decode_exact, encode, encode_exact};
    #[pymodule_export]
    use crate::reader::{Reader, Stream};
    #[cfg(feature = "command")]
    #[pymodule_export]
    use crate::remote::Remote;
    #[cfg(feature = "command")]
    #[pymodule_export]
    use crate::run_command;
    #[pymodule_export]
    use crate::search::{find, search};
    #[pymodule_export]
    use crate::secrets::{mask, redact, secrets};
    #[pymodule_export]
    use crate::store::Store;
    #[pymodule_export]
    use crate::transcripts::{archive, export, import_transcript};
    #[pymodule_export]
    use crate::turns::Turns;
    #[pymodule_export]
    use crate::usage::usage;
    #[pymodule_export]
    use crate::waiting::check_wait;
}
