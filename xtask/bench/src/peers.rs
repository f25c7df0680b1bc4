//! The contenders, each as a place to append to that is durable on return.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use journal_fs::{Journal, Options};
use okaywal::{Configuration, Entry, EntryId, LogManager, SegmentReader, WriteAheadLog};
use rusqlite::Connection;

pub trait Log: Sync {
    /// Stores the events as one unit.
    fn append(&self, events: &[&str]) -> Result<()>;
    /// Finishes what appends put off.
    fn close(self: Box<Self>) -> Result<()>;
}

pub type Open = fn(&Path) -> Result<Box<dyn Log>>;

pub fn journal(dir: &Path) -> Result<Box<dyn Log>> {
    Ok(Box::new(journal_chain::store(dir).open("s", Options::default())?))
}

impl Log for Journal {
    fn append(&self, events: &[&str]) -> Result<()> {
        Ok(self.append_many(events.iter().copied()).map(drop)?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(Journal::close(*self)?)
    }
}

/// The limit for a file that grows: one `write` and one `fdatasync`.
pub fn bare(dir: &Path) -> Result<Box<dyn Log>> {
    Ok(Box::new(File::options().create_new(true).append(true).open(dir.join("log"))?))
}

impl Log for File {
    fn append(&self, events: &[&str]) -> Result<()> {
        let mut file = self;
        file.write_all((events.join("\n") + "\n").as_bytes())?;
        Ok(self.sync_data()?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub fn connect(dir: &Path) -> Result<Connection> {
    let connection = Connection::open(dir.join("db"))?;
    let mode: String = connection.query_row("PRAGMA journal_mode=WAL", [], |row| row.get(0))?;
    ensure!(mode == "wal", "SQLite is in {mode} mode");
    connection.execute_batch("PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, body TEXT NOT NULL)")?;
    Ok(connection)
}

/// SQLite has one writer at a time, so threads share a connection: a mutex hands over sooner than
/// its busy handler, which sleeps. It stores the text without parsing or hashing it.
pub fn sqlite(dir: &Path) -> Result<Box<dyn Log>> {
    Ok(Box::new(Mutex::new(connect(dir)?)))
}

impl Log for Mutex<Connection> {
    fn append(&self, events: &[&str]) -> Result<()> {
        let connection = self.lock().map_err(|_| anyhow!("a thread panicked"))?;
        let batch = (events.len() > 1).then(|| connection.unchecked_transaction()).transpose()?;
        let mut insert = connection.prepare_cached("INSERT INTO events (body) VALUES (?1)")?;
        events.iter().try_for_each(|event| insert.execute([event]).map(drop))?;
        Ok(batch.map_or(Ok(()), |batch| batch.commit())?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        let connection = self.into_inner().map_err(|_| anyhow!("a thread panicked"))?;
        Ok(connection.close().map_err(|(_, error)| error)?)
    }
}

/// With its defaults, okaywal recycles its preallocated files once this manager has been shown
/// them. This one keeps nothing, which is the best case for okaywal: a real one would store the
/// entries a second time.
#[derive(Debug)]
struct Forgetful;

impl LogManager for Forgetful {
    fn recover(&mut self, _: &mut Entry<'_>) -> std::io::Result<()> {
        Ok(())
    }

    fn checkpoint_to(
        &mut self,
        _: EntryId,
        _: &mut SegmentReader,
        _: &WriteAheadLog,
    ) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn okaywal(dir: &Path) -> Result<Box<dyn Log>> {
    Ok(Box::new(Configuration::default_for(dir).open(Forgetful)?))
}

impl Log for WriteAheadLog {
    fn append(&self, events: &[&str]) -> Result<()> {
        let mut entry = self.begin_entry()?;
        events.iter().try_for_each(|event| entry.write_chunk(event.as_bytes()).map(drop))?;
        Ok(entry.commit().map(drop)?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.shutdown()?)
    }
}
