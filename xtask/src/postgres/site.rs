//! What each check starts with: a new server, PgBouncer before it, and a role for the application.

use std::fmt::Debug;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use journal_core::Classify;
use journal_fs::{Options, Store};
use serde_json::{Value, json};

use super::pooler::Pooler;
use super::server::{PASSWORD, Programs, Server, output, url};
use crate::process::bare;

#[derive(Debug)]
pub struct Site {
    pub pooler: Pooler,
    pub server: Server,
    pub is_short: bool,
}

impl Site {
    pub fn start(programs: &Programs, is_short: bool) -> Result<Self> {
        // With these settings, a crash loses every commit that did not ask to be durable.
        let server = Server::start(programs, "synchronous_commit = off\nwal_writer_delay = 10s")?;
        server.sql(&format!(
            "SET synchronous_commit = on; CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'; \
             GRANT CREATE ON DATABASE postgres TO app"
        ))?;
        // The checks connect thousands of times, and SCRAM is slow on purpose.
        server.admit("host all app 127.0.0.1/32 trust")?;
        server.sql("SELECT pg_reload_conf()")?;
        Ok(Self { pooler: Pooler::start(&server)?, server, is_short })
    }

    /// The ports of the server and of PgBouncer.
    pub fn ports(&self) -> [u16; 2] {
        [self.server.port, self.pooler.port]
    }

    /// The application's store, straight on the server.
    pub fn store(&self) -> Result<Store> {
        store(self.server.port, "")
    }

    /// A worker process, which has an empty home directory and none of our variables.
    pub fn worker(&self, job: &str, url: &str) -> Result<Command> {
        let mut command = bare(&std::env::current_exe()?);
        command.env("HOME", self.server.dir()).args(["postgres", "worker", job, url]);
        Ok(command)
    }

    /// Connects with `url` and these variables, and gives `ok` or the code of the error. It fails
    /// unless `psql` agrees on whether one can connect.
    pub fn connect_like_psql(&self, url: &str, variables: &[(&str, &str)]) -> Result<String> {
        let ours = output(self.worker("connect", url)?.envs(variables.iter().copied()))?;
        let mut psql = bare(&self.server.programs.0.join("psql"));
        psql.env("HOME", self.server.dir()).envs(variables.iter().copied());
        let theirs = output(psql.args(["-Xw", "--command=SELECT", url]));
        ensure!((ours == "ok") == theirs.is_ok(), "{url}: we say {ours}, and psql {theirs:?}");
        ensure!(!ours.contains(PASSWORD), "the password is in: {ours}");
        Ok(ours.split(' ').next().unwrap_or_default().to_owned())
    }
}

/// The application's store through a port, with more options for its URL.
pub fn store(port: u16, options: &str) -> Result<Store> {
    Ok(journal_postgres::store(&format!("{}&{options}", url("app", port)))?)
}

/// An event that its tag tells from all others.
pub fn event(tag: &str) -> Value {
    json!({"type": "note", "payload": {"tag": tag}})
}

/// Appends one event in a transaction.
pub fn write(store: &Store, session: &str, tag: &str) -> journal_fs::Result<()> {
    let transaction = store.begin(session, None, Options::default())?;
    transaction.append(event(tag))?;
    transaction.commit()
}

/// The tags of a session with their offsets. Its chain and its blobs must verify.
pub fn tags(store: &Store, session: &str) -> Result<Vec<(u64, String)>> {
    let reader = store.reader(session)?;
    journal_checkpoint::verify(&reader)?;
    let mut tags = Vec::new();
    for record in reader.read_all(..)? {
        let line: Value = serde_json::from_str(record.line())?;
        if line["type"] != "blob_stored" {
            let tag = line["payload"]["tag"].as_str().context("a record has no tag")?;
            tags.push((record.offset().get(), tag.to_owned()));
        }
    }
    Ok(tags)
}

pub fn ensure_tags(store: &Store, session: &str, expected: &[impl AsRef<str>]) -> Result<()> {
    let found = Vec::from_iter(tags(store, session)?.into_iter().map(|(_, tag)| tag));
    let expected = Vec::from_iter(expected.iter().map(AsRef::as_ref));
    ensure!(found == expected, "{session} holds {found:?}, and not {expected:?}");
    Ok(())
}

/// Fails unless `result` is the error `code`, with no password in it.
pub fn ensure_error<T>(result: Result<T, impl Classify + Debug>, code: &str) -> Result<()> {
    let Err(error) = result else { bail!("a call worked that should be {code}") };
    ensure!(error.class().code == code, "expected {code}, not {}: {error}", error.class().code);
    ensure!(!format!("{error} {error:?}").contains(PASSWORD), "the password is in: {error:?}");
    Ok(())
}
