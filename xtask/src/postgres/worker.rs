//! The processes that stand for other machines. Each says on its standard output what happened.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use journal_fs::{ErrorKind, Journal, Options, Store, View};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::site::{event, write};

/// How many sessions the workers of a storm share.
pub const SHARED_SESSIONS: usize = 6;

#[derive(Debug, clap::Args)]
pub struct Args {
    job: Job,
    url: String,
    #[arg(default_value = "")]
    name: String,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Job {
    /// List the sessions
    Connect,
    /// Wait for the end of the input, and then write one record
    Write,
    /// Open a session and append, wait for the end of the input, and append again
    Hold,
    /// Write to the shared sessions for ever, under their locks
    Lock,
    /// Write to the shared sessions for ever, in transactions
    Transact,
}

/// What became of one batch, whose two records have the tags `TAG/0` and `TAG/1`.
#[derive(Debug, Deserialize, Serialize)]
pub enum Outcome {
    Stored {
        tag: String,
        session: String,
        last: u64,
    },
    /// The error promised that nothing was stored.
    Refused {
        tag: String,
    },
    InDoubt {
        code: String,
        message: String,
    },
}

pub fn run(args: &Args) -> Result<()> {
    let store = journal_postgres::store(&args.url);
    let await_input = || io::copy(&mut io::stdin(), &mut io::sink());
    match args.job {
        Job::Connect => report(store.and_then(|store| store.sessions())),
        Job::Write => {
            await_input()?;
            report(write(&store?, &args.name, &args.name));
        }
        Job::Hold => {
            let journal = store?.open(&args.name, Options::default())?;
            report(journal.append(event("before")));
            await_input()?;
            report(journal.append(event("after")));
        }
        Job::Lock | Job::Transact => write_for_ever(&store?, args)?,
    }
    Ok(())
}

fn report<T>(result: journal_fs::Result<T>) {
    match result {
        Ok(_) => println!("ok"),
        Err(error) => println!("{} {error}", error.code()),
    }
}

fn write_for_ever(store: &Store, args: &Args) -> Result<()> {
    let takes_lock = matches!(args.job, Job::Lock);
    // A killed holder blocks its session until the lock lapses, so half of them are never locked.
    let sessions = if takes_lock { SHARED_SESSIONS / 2 } else { SHARED_SESSIONS };
    let mut known = HashMap::new();
    for number in 0.. {
        let (session, tag) =
            (format!("s{}", fastrand::usize(..sessions)), format!("{}-{number}", args.name));
        let result = if takes_lock {
            append_under_lock(store, &session, &tag)
        } else {
            append_in_transaction(store, &session, &tag, &mut known)
        };
        let outcome = match result.map_err(anyhow::Error::downcast::<journal_fs::Error>) {
            Ok(last) => Outcome::Stored { tag, session, last },
            Err(Ok(error)) if error.kind() == ErrorKind::Locked => Outcome::Refused { tag },
            Err(Ok(error)) => {
                Outcome::InDoubt { code: error.code().into(), message: error.to_string() }
            }
            Err(Err(error)) => match error.downcast::<journal_fs::BlobError>()? {
                error if error.kind() == ErrorKind::Locked => Outcome::Refused { tag },
                error => Outcome::InDoubt { code: error.code().into(), message: error.to_string() },
            },
        };
        // One write, so that a kill never leaves half a line.
        io::stdout().write_all(format!("{}\n", serde_json::to_string(&outcome)?).as_bytes())?;
        if !matches!(outcome, Outcome::Stored { .. }) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(())
}

fn append_under_lock(store: &Store, session: &str, tag: &str) -> Result<u64> {
    let journal = store.open(session, Options::default())?;
    let last = append_batch(&journal, tag)?;
    // The batch has been acknowledged, whatever becomes of the lock.
    let _ = journal.close();
    Ok(last)
}

fn append_in_transaction(
    store: &Store,
    session: &str,
    tag: &str,
    known: &mut HashMap<String, View>,
) -> Result<u64> {
    let transaction = store.begin(session, known.remove(session).as_ref(), Options::default())?;
    let last = append_batch(&transaction, tag)?;
    transaction.commit()?;
    known.extend(transaction.latest().ok().map(|view| (session.to_owned(), view)));
    Ok(last)
}

/// Some batches name a blob, whose content is their tag.
fn append_batch(journal: &Journal, tag: &str) -> Result<u64> {
    let mut events = [0, 1].map(|index| event(&format!("{tag}/{index}")));
    if fastrand::u8(..8) == 0 {
        events[0]["payload"]["blob"] = json!(journal.put_blob(tag.as_bytes(), None)?);
    }
    journal.append_many(events)?;
    Ok(journal.last_offset().get())
}
