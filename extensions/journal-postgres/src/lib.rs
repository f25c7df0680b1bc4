//! The same journal on Postgres, for sessions that many machines share.
//!
//! [`store`] gives a [`Store`], and all that works on a directory works on it: appends, folds, checkpoints,
//! rewinds, blobs, forks and followers. A record is stored as the text of its line, with the hash that it
//! would have in a directory. The first writer creates the tables.
//!
//! ```no_run
//! use journal_fs::{AgentEvent, Options};
//!
//! let store = journal_postgres::store("postgresql://app@db.example.com/app")?;
//! let journal = store.open("run-42", Options::default())?;
//! journal.append(AgentEvent::turn_started("t1", "Fix the failing test"))?;
//! # Ok::<(), journal_fs::Error>(())
//! ```
//!
//! Every call blocks, as it does on a directory. The caller needs no async runtime, and may be inside one.

mod backend;
mod connection;
mod locks;
mod tables;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use journal_fs::{PerProcess, Result, Store};

use crate::backend::Postgres;
use crate::connection::Database;

/// Whether `text` is a URL that [`store`] takes: one that starts with `postgresql://` or `postgres://`.
pub fn is_url(text: &str) -> bool {
    ["postgresql://", "postgres://"].iter().any(|scheme| text.starts_with(scheme))
}

/// The store in the database at `url`, which means what it means to `psql`. Its new sessions are hash-chained.
///
/// This connects to nothing yet. All the stores of a process that have the same URL share one pool.
///
/// # Errors
///
/// `invalid_option` if the URL is malformed, or has an option that can't be honoured.
pub fn store(url: &str) -> Result<Store> {
    static BACKENDS: PerProcess<Mutex<HashMap<usize, Arc<Postgres>>>> = PerProcess::new();
    let database = Database::for_url(url).map_err(tables::to_error)?;
    let mut backends =
        BACKENDS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
    let backend = backends
        .entry(Arc::as_ptr(&database).addr())
        .or_insert_with(|| Arc::new(Postgres::new(database)));
    Ok(Store::on_backend(backend.clone()).with_seal(journal_chain::ChainSeal))
}
