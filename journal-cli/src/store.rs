//! Which store a command works on: a directory or a database.

use std::path::PathBuf;

use journal_fs::Store;

use crate::failure::{Failure, Result};
use crate::output::visible;

#[derive(Debug, clap::Args)]
pub struct StoreArgs {
    /// Where the sessions are [default: $RAXOL_SESSIONS_DIR, else ~/.raxol/sessions]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    dir: Option<PathBuf>,
    /// Use the sessions in this PostgreSQL database instead [default: $JOURNAL_DB]
    #[arg(long, global = true, value_name = "URL", help_heading = "Global options")]
    db: Option<String>,
}

impl StoreArgs {
    /// The flag that was given, after a space. A URL may hold a password, so only a word stands for it.
    pub fn flag(&self) -> String {
        match (&self.dir, &self.db) {
            (Some(dir), _) => {
                let dir = dir.to_string_lossy();
                format!(" --dir {}", visible(&shlex::try_quote(&dir).unwrap_or_default()))
            }
            (_, Some(_)) => " --db URL".to_owned(),
            (None, None) => String::new(),
        }
    }

    pub fn store(self) -> Result<Store> {
        match (self.dir, self.db) {
            (Some(_), Some(_)) => Err(Failure::usage("give either --dir or --db, not both")),
            (Some(dir), None) => Ok(journal_chain::store(dir).checked()?),
            (None, url) => database_or_default(url.as_deref()),
        }
    }
}

#[cfg(feature = "postgres")]
fn database_or_default(url: Option<&str>) -> Result<Store> {
    match url {
        Some(url) => Ok(journal_postgres::store(url)?),
        None => Ok(journal_postgres::store_at(journal_postgres::default_base()?)?),
    }
}

#[cfg(not(feature = "postgres"))]
fn database_or_default(url: Option<&str>) -> Result<Store> {
    if url.is_some() || std::env::var_os("JOURNAL_DB").is_some_and(|url| !url.is_empty()) {
        return Err(Failure::usage(
            "this build can't use a database; build it with the feature `postgres`",
        ));
    }
    Ok(journal_chain::store(journal_fs::default_base()?))
}
