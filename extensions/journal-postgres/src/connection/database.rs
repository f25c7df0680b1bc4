//! Runs a statement on a pooled connection, and again on another if the first is lost.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use journal_fs::PerProcess;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use super::failure::{Cause, Failure};
use super::pool::{Pool, PooledLink};
use super::settings::{self, Settings};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A schema in a database, and the way to reach it.
pub(crate) struct Database {
    settings: Settings,
    schema: String,
    location: String,
    pool: PerProcess<OnceLock<Pool>>,
}

/// What the earlier tries of one call have come to.
#[derive(Default)]
struct Tries {
    /// A connection was lost, so the server may be restarting and is worth waiting for.
    lost_connection: bool,
    may_have_happened: bool,
}

impl Database {
    /// Reads the URL and the `PG*` variables, and connects to nothing. Equal URLs give the same
    /// value, and URLs that differ only in their schema share a pool.
    pub fn for_url(url: &str) -> Result<Arc<Self>, Failure> {
        type Databases = HashMap<(Settings, String), Arc<Database>>;
        static DATABASES: PerProcess<Mutex<Databases>> = PerProcess::new();
        let key = settings::parse(url, &|name| std::env::var_os(name))?;
        let databases = DATABASES.get_or_init(Mutex::default);
        let mut databases = databases.lock().unwrap_or_else(PoisonError::into_inner);
        let database = databases.entry(key).or_insert_with_key(|key| {
            let (settings, schema) = key.clone();
            let location = settings.location(&schema);
            Arc::new(Self { settings, schema, location, pool: PerProcess::new() })
        });
        Ok(database.clone())
    }

    /// A URL that names the database and the schema. It never holds a password.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The name of the schema, unquoted.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// Runs one statement in one round trip. The statement must be safe to repeat, because it is
    /// sent again if its connection is lost. `params` is told whether an earlier try may have
    /// committed. The server may be silent for `extra_time` beyond the URL's `timeout`.
    pub fn query<'a>(
        &self,
        sql: &str,
        params: impl Fn(bool) -> Vec<(&'a (dyn ToSql + Sync), Type)>,
        extra_time: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let query = async |client: &Client, again| client.query_typed(sql, &params(again)).await;
        self.repeat(self.settings.timeout + extra_time, false, query)
    }

    /// Runs several statements as one simple query. They must be safe to repeat.
    pub fn script(&self, sql: &str) -> Result<(), Failure> {
        self.repeat(self.settings.timeout, true, async |client, _| client.batch_execute(sql).await)
    }

    fn repeat<T>(
        &self,
        silence: Duration,
        is_script: bool,
        work: impl AsyncFn(&Client, bool) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + self.settings.timeout;
        let (mut tries, mut pause) = (Tries::default(), Duration::ZERO);
        loop {
            let result = self.open_link(deadline, &mut tries).and_then(|mut link| {
                let again = tries.may_have_happened;
                let result = link.run(silence, async |client| work(client, again).await);
                result.inspect_err(|failure| self.settle(link, failure, is_script, &mut tries))
            });
            let failure = match result {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            tries.lost_connection |= failure.cause == Cause::Lost;
            if !tries.is_worth_another(failure.cause) || Instant::now() + pause >= deadline {
                return Err(failure.with_doubt(tries.may_have_happened).at(&self.location));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// Takes a connection from the pool, and passes over those that the server has closed.
    fn open_link(&self, deadline: Instant, tries: &mut Tries) -> Result<PooledLink, Failure> {
        let slot = self.pool.get_or_init(OnceLock::new);
        let pool = match slot.get() {
            Some(pool) => pool,
            None => Pool::shared(&self.settings).map(|pool| slot.get_or_init(|| pool))?,
        };
        for _ in 0..=self.settings.pool_size {
            let mut link = pool.get(deadline)?;
            if !link.is_closed() {
                return Ok(link);
            }
            tries.lost_connection = true;
            drop(PooledLink::take(link));
        }
        Err(Failure::lost("the server closed it"))
    }

    /// Notes what a failed try may have done, and closes its connection unless that is sound.
    fn settle(&self, link: PooledLink, failure: &Failure, is_script: bool, tries: &mut Tries) {
        let was_rolled_back = failure.sql_state().is_some() && failure.cause != Cause::Lost;
        tries.may_have_happened |= !was_rolled_back;
        if failure.cause == Cause::Timeout && !was_rolled_back {
            link.cancel(&self.settings);
        }
        // A script may have left a transaction open. A read-only server may be a former primary,
        // and a new connection can find the present one.
        if !was_rolled_back || is_script || failure.cause == Cause::ReadOnly {
            drop(PooledLink::take(link));
        }
    }
}

impl Tries {
    fn is_worth_another(&self, cause: Cause) -> bool {
        match cause {
            Cause::Lost | Cause::Contention | Cause::NotReady | Cause::ServerFull => true,
            Cause::Unreachable | Cause::WrongServer => self.lost_connection,
            _ => false,
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Database").field(&self.location).finish()
    }
}

#[cfg(test)]
mod tests;
