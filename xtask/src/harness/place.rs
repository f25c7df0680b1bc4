//! Where the example keeps its sessions: in a directory, or in a schema of a database.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use journal_checkpoint::Store;

use crate::binary;

/// One of the two builds of the example, with what it needs.
pub struct Example {
    program: PathBuf,
    /// The server's URL, and `psql`.
    database: Option<(String, PathBuf)>,
}

impl Example {
    pub fn build(on_postgres: bool) -> Result<Self> {
        let name = if on_postgres { "postgres_harness" } else { "harness" };
        // With these flags, `cargo test` has built it already.
        let program = binary::build_target(&["--workspace", "--all-features", "--example", name])?;
        if !on_postgres {
            return Ok(Self { program, database: None });
        }
        let url = std::env::var("JOURNAL_TEST_DB")
            .context("run this through `cargo xtask postgres run`")?;
        let programs = Command::new(binary::root().join(".ci/postgres")).output()?.stdout;
        Ok(Self {
            program,
            database: Some((url, Path::new(str::from_utf8(&programs)?.trim()).join("psql"))),
        })
    }

    /// The URL and the schema that belong to a scratch directory.
    fn url_for(&self, dir: &Path) -> Option<(String, String)> {
        let name = dir.file_name()?.to_str()?.bytes().map(|byte| format!("{byte:x}"));
        let schema = format!("harness_{}", String::from_iter(name));
        Some((format!("{}&schema={schema}", self.database.as_ref()?.0), schema))
    }

    /// The command of a server whose socket is in `dir`. On a database, that is all that it keeps there.
    pub fn command(&self, dir: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(dir).args(self.url_for(dir).map(|(url, _)| url));
        command
    }

    pub fn store(&self, dir: &Path) -> Result<Store> {
        Ok(match self.url_for(dir) {
            Some((url, _)) => journal_postgres::store(&url)?,
            None => journal_checkpoint::store(dir.join("sessions")),
        })
    }

    /// Spares the next server the wait for the locks of one that was killed.
    pub fn let_locks_lapse(&self, dir: &Path) -> Result<()> {
        let (Some((url, psql)), Some((_, schema))) = (&self.database, self.url_for(dir)) else {
            return Ok(());
        };
        let sql = format!(
            "DO $$ BEGIN UPDATE {schema}.sessions SET locked_until = now();
            EXCEPTION WHEN undefined_table OR invalid_schema_name THEN NULL; END $$"
        );
        let status = Command::new(psql).args(["-Xq", "--command", &sql, url]).status()?;
        ensure!(status.success(), "psql ended with {status}");
        Ok(())
    }
}
