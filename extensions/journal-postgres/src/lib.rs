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
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex, PoisonError};

use journal_fs::{Error, PerProcess, Result, Store};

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
/// `invalid_database_url`, and `unsupported_database_option` for an option that can't be honoured.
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

/// The store at `base`, which is the URL of a database or the path of a directory. It is for a program that
/// leaves that choice to its user.
///
/// # Errors
///
/// Those of [`store`], and `unsupported_base` for a URL of another kind.
pub fn store_at(base: impl AsRef<OsStr>) -> Result<Store> {
    // Settings in `psql`'s other form may hold a password, so they must not become a folder's name.
    let is_settings = |text: &str| {
        let key = text.split_once('=').map(|(key, _)| key.trim());
        matches!(
            key,
            Some("host" | "hostaddr" | "port" | "dbname" | "user" | "password" | "sslmode")
        )
    };
    match base.as_ref().to_str().filter(|text| is_url(text.trim()) || is_settings(text)) {
        Some(url) => store(url.trim()),
        None => journal_chain::store(base.as_ref()).checked(),
    }
}

/// The base for [`store_at`] when a user names none: `$JOURNAL_DB`, or else [`journal_fs::default_base`].
///
/// # Errors
///
/// `invalid_option` if `$RAXOL_SESSIONS_DIR` is set too, and those of [`store`] and of the other function.
pub fn default_base() -> Result<OsString> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    match (variable("JOURNAL_DB"), variable("RAXOL_SESSIONS_DIR")) {
        (Some(_), Some(_)) => {
            Err(Error::InvalidOption("set either JOURNAL_DB or RAXOL_SESSIONS_DIR, not both"))
        }
        (Some(url), None) => store(url.to_string_lossy().trim()).map(|_| url),
        (None, _) => Ok(journal_fs::default_base()?.into()),
    }
}
