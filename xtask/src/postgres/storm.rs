//! Processes that share sessions while they are killed, stalled and cut off, and the server crashes.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use journal_fs::{Options, Store};
use rustix::process::{Pid, Signal, kill_process};

use super::proxy::{Cut, Proxy};
use super::server::url;
use super::site::{Site, ensure_error, ensure_tags, event, tags, write};
use super::worker::{Outcome, SHARED_SESSIONS};
use crate::process::Process;

const WORKERS: usize = 6;

/// A process that has a session open.
struct Holder {
    process: Process,
    output: Lines<BufReader<ChildStdout>>,
}

impl Holder {
    fn start(site: &Site, session: &str) -> Result<Self> {
        let mut worker = site.worker("hold", &url("app", site.pooler.port))?;
        let mut child = worker.arg(session).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let said = output.next().transpose()?;
        ensure!(said.as_deref() == Some("ok"), "a holder said {said:?}");
        Ok(Self { process: Process(child), output })
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.process.0), signal)?)
    }

    /// Lets it try its second append, and gives what it says of that.
    fn finish(mut self) -> Result<String> {
        self.signal(Signal::CONT)?;
        drop(self.process.0.stdin.take());
        Ok(self.output.next().context("a holder said nothing")??)
    }
}

pub fn stalled_holders(site: &mut Site) -> Result<String> {
    let store = site.store()?;
    let [idle, killed, reopened, written] =
        ["idle", "killed", "reopened", "written"].map(|session| Holder::start(site, session));
    let (idle, reopened, written) = (idle?, reopened?, written?);
    reopened.signal(Signal::STOP)?;
    written.signal(Signal::STOP)?;
    drop(killed?);
    let stopped = Instant::now();
    ensure_error(store.open("killed", Options::default()), "journal_locked")?;
    ensure_error(write(&store, "written", "too early"), "journal_locked")?;

    let patient = || Options::default().wait(Duration::from_secs(60));
    store.open("killed", patient())?.append(event("successor"))?;
    let lapse = stopped.elapsed();
    // Here the head stays as the stalled holder knows it, so only the lock's epoch can stop that holder.
    store.open("reopened", patient())?.close()?;
    crate::process::await_some("a lock to lapse", || {
        Ok(write(&store, "written", "successor").ok())
    })?;
    for holder in [reopened, written] {
        let said = holder.finish()?;
        ensure!(said.starts_with("journal_locked"), "a stalled holder said: {said}");
    }
    ensure_error(store.open("idle", Options::default()), "journal_locked")?;
    ensure!(idle.finish()? == "ok", "an idle holder lost its lock");
    ensure_tags(&store, "idle", &["before", "after"])?;
    ensure_tags(&store, "killed", &["before", "successor"])?;
    ensure_tags(&store, "reopened", &["before"])?;
    ensure_tags(&store, "written", &["before", "successor"])?;
    Ok(format!("they are fenced off, and a dead one's lock lapsed in {:.1} s", lapse.as_secs_f64()))
}

pub fn storm(site: &mut Site) -> Result<String> {
    let rounds = if site.is_short { 150 } else { 1500 };
    let proxies = [Proxy::start(site.server.port)?, Proxy::start(site.pooler.port)?];
    let log_path = site.server.dir().join("outcomes");
    let log = File::options().create(true).append(true).open(&log_path)?;
    let mut started = 0;
    let mut start = |site: &Site, slot: usize| -> Result<Process> {
        let job = if slot < 2 { "lock" } else { "transact" };
        let mut worker = site.worker(job, &url("app", proxies[slot % 2].port))?;
        started += 1;
        Ok(Process(worker.arg(format!("w{started}")).stdout(log.try_clone()?).spawn()?))
    };
    let mut workers = (0..WORKERS).map(|slot| start(site, slot)).collect::<Result<Vec<_>>>()?;
    let (mut kills, mut crashes) = (0, 0);
    for round in 1..=rounds {
        // The holders of locks are killed less often, or their sessions would always be blocked.
        let slot = fastrand::usize(if round % 10 == 0 { 0 } else { 2 }..WORKERS);
        let stalled = Pid::from_child(&workers[fastrand::usize(..WORKERS)].0);
        kill_process(stalled, Signal::STOP)?;
        for _ in 0..10 {
            let lost_bytes = [0, 5, 6, fastrand::usize(..500)][fastrand::usize(..4)];
            let cut = Cut { after_packets: fastrand::usize(..20), lost_bytes, is_late: false };
            proxies[fastrand::usize(..2)].state().cut = Some(cut);
            std::thread::sleep(Duration::from_millis(10));
        }
        kill_process(stalled, Signal::CONT)?;
        ensure!(workers[slot].0.try_wait()?.is_none(), "a worker ended by itself");
        workers[slot] = start(site, slot)?;
        kills += 1;
        if round % 50 == 0 {
            site.server.restart()?;
            crashes += 1;
        }
    }
    drop(workers);
    site.server.restart()?;
    let found = audit(&site.store()?, &fs::read_to_string(log_path)?)?;
    Ok(format!("{kills} kills and {crashes} crashes; {found}"))
}

/// Compares what the workers were told with what is stored.
fn audit(store: &Store, log: &str) -> Result<String> {
    let mut places = HashMap::new();
    for session in (0..SHARED_SESSIONS).map(|number| format!("s{number}")) {
        for batch in tags(store, &session)?.chunks(2) {
            let (last, tag) = (batch[0].0 + 1, batch[0].1.strip_suffix("/0"));
            let tag = tag.context("a batch has lost its start")?;
            ensure!(batch.get(1) == Some(&(last, format!("{tag}/1"))), "{tag} is not whole");
            let earlier = places.insert(tag.to_owned(), (session.clone(), last));
            ensure!(earlier.is_none(), "{tag} is stored twice");
        }
    }
    let (mut stored, mut refused, mut doubts) = (0, 0, BTreeMap::<_, u64>::new());
    for line in log.lines() {
        match serde_json::from_str(line)? {
            Outcome::Stored { tag, session, last } => {
                ensure!(
                    places.get(&tag) == Some(&(session, last)),
                    "{line} is at {:?}",
                    places.get(&tag)
                );
                stored += 1;
            }
            Outcome::Refused { tag } => {
                ensure!(!places.contains_key(&tag), "{tag} was refused, and is stored");
                refused += 1;
            }
            Outcome::InDoubt { code, message } => {
                let caused = ["database_unreachable", "database_connection_lost"];
                ensure!(caused.contains(&code.as_str()), "a worker got {code}: {message}");
                *doubts.entry(code).or_default() += 1;
            }
        }
    }
    ensure!(stored > 0 && refused > 0, "the workers never raced");
    Ok(format!(
        "{stored} acknowledged batches are stored once, and {refused} refused ones never; other errors: {doubts:?}"
    ))
}
