//! Running statements on our tables, which the first writer creates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use journal_core::{Classify, ErrorKind};
use journal_fs::{Error, Result};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::connection::{Database, Failure};

/// The version of the tables that this code reads and writes.
const VERSION: i32 = 1;

/// The first server that has all that `tables.sql` uses.
const MIN_SERVER_VERSION: i32 = 14_00_00;

/// A function keeps its plans, so they must be right however much a table grows after the first call.
const ON_INDEXES: &str = "SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan SET jit = off";

pub(crate) type Param<'a> = (&'a (dyn ToSql + Sync), Type);

/// The tables in one schema of one database.
#[derive(Debug)]
pub(crate) struct Tables {
    database: Arc<Database>,
    /// The schema, as a quoted identifier.
    schema: String,
    /// Whether they have been found, and are of our version.
    is_checked: AtomicBool,
}

impl Tables {
    pub fn new(database: Arc<Database>) -> Self {
        Self {
            schema: escape_identifier(database.schema()),
            database,
            is_checked: AtomicBool::new(false),
        }
    }

    pub fn location(&self) -> &str {
        self.database.location()
    }

    /// Runs `sql`, in which `@` stands for the schema. If there are no tables, there are no rows either.
    /// `params` is told whether an earlier try may have reached the server.
    pub fn query<'a>(
        &self,
        sql: &str,
        params: impl Fn(bool) -> Vec<Param<'a>>,
        extra_time: Duration,
    ) -> Result<Vec<Row>> {
        if !self.exist()? {
            return Ok(Vec::new());
        }
        match self.database.query(&sql.replace('@', &self.schema), params, extra_time) {
            Err(failure) if is_absence(&failure) && !failure.may_have_happened() => {
                self.is_checked.store(false, Ordering::Relaxed);
                if self.exist()? { Err(to_error(failure)) } else { Ok(Vec::new()) }
            }
            rows => rows.map_err(to_error),
        }
    }

    /// Like [`query`](Self::query), for a statement that may be the first write, and that gives one row.
    pub fn query_creating<'a>(
        &self,
        sql: &str,
        params: impl Fn(bool) -> Vec<Param<'a>>,
        extra_time: Duration,
    ) -> Result<Row> {
        if let Some(row) = self.query(sql, &params, extra_time)?.pop() {
            return Ok(row);
        }
        self.create()?;
        self.query(sql, params, extra_time)?
            .pop()
            .ok_or_else(|| self.refusal("its tables were dropped as soon as they were made"))
    }

    /// Whether the tables are there. It fails if they are of a later version.
    fn exist(&self) -> Result<bool> {
        if self.is_checked.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let sql = format!("SELECT max(version) FROM {}.version", self.schema);
        let version = match self.database.query(&sql, |_| Vec::new(), Duration::ZERO) {
            Err(failure) if is_absence(&failure) => return Ok(false),
            rows => rows.map_err(to_error)?.first().and_then(|row| row.try_get::<_, i32>(0).ok()),
        };
        match version {
            Some(VERSION) => self.is_checked.store(true, Ordering::Relaxed),
            Some(later) => {
                let why = format!("its tables are of version {later}, and this program knows version {VERSION}; upgrade the program");
                return Err(self.refusal(&why));
            }
            None => return Err(self.refusal("its schema has a table `version` that is not ours; choose another with `schema=NAME`")),
        }
        Ok(true)
    }

    /// Creates the tables in one transaction. Of many workers who do so at once, one does the work.
    fn create(&self) -> Result<()> {
        let name = self.database.schema();
        let sql = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), current_setting('server_encoding'), \
            current_setting('server_version_num')::integer";
        let rows = self
            .database
            .query(sql, |_| vec![(&name, Type::TEXT)], Duration::ZERO)
            .map_err(to_error)?;
        let Some(row) = rows.first() else { return Ok(()) };
        if !matches!(column(row, 1)?, "UTF8" | "SQL_ASCII") {
            return Err(self.refusal("its encoding is not UTF8, so it can't hold every text"));
        } else if column::<i32>(row, 2)? < MIN_SERVER_VERSION {
            return Err(self.refusal("its server is older than PostgreSQL 14"));
        }
        // Asking for a schema that exists takes a privilege that its owner may lack.
        let schema = if column(row, 0)? { "" } else { "CREATE SCHEMA IF NOT EXISTS @;\n" };
        let tables = include_str!("tables.sql").replace("ON_INDEXES", ON_INDEXES);
        let script = self.fill_in(&format!(
            "SELECT pg_advisory_xact_lock(hashtext('journal tables'));\n{schema}{tables}SELECT @.commit_durably();"
        ));
        // For those who waited for the lock, the script fails at its first table.
        let created = self.database.script(&script);
        if self.exist()? { Ok(()) } else { created.map_err(to_error) }
    }

    /// Puts the schema into `sql`. Each function's body becomes a quoted string, which no name can end early.
    fn fill_in(&self, sql: &str) -> String {
        let pieces = sql.split("$$").map(|piece| piece.replace('@', &self.schema)).enumerate();
        pieces
            .map(|(index, piece)| if index % 2 == 1 { escape_literal(&piece) } else { piece })
            .collect()
    }

    fn refusal(&self, why: &str) -> Error {
        let class = ErrorKind::Invalid.named("unsupported_database");
        Error::Backend { class, message: format!("{} can't hold sessions: {why}", self.location()) }
    }
}

fn is_absence(failure: &Failure) -> bool {
    let absences =
        [SqlState::UNDEFINED_TABLE, SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_FUNCTION];
    failure.sql_state().is_some_and(|state| absences.contains(state))
}

pub(crate) fn to_error(failure: Failure) -> Error {
    if failure.sql_state() == Some(&SqlState::UNIQUE_VIOLATION) {
        let message =
            format!("the tables have a row that no writer of sessions stored there: {failure}");
        return Error::Backend { class: ErrorKind::Corrupt.named("damaged"), message };
    }
    Error::Backend {
        class: failure.class().reopen(failure.may_have_happened()),
        message: failure.to_string(),
    }
}

/// One value of a row. It fails only if someone has altered the tables.
pub(crate) fn column<'a, T: tokio_postgres::types::FromSql<'a>>(
    row: &'a Row,
    index: usize,
) -> Result<T> {
    row.try_get(index).map_err(|error| Error::Backend {
        class: ErrorKind::Corrupt.named("damaged"),
        message: format!("the tables are not as this program made them: {error}"),
    })
}
