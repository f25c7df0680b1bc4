//! The process's background threads: one timer and a few workers, however many journals are open.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};

use super::Job;
use crate::per_process::PerProcess;

/// Workers spend their time waiting for syncs, so their number doesn't follow the cores.
const WORKERS: usize = 4;

/// Its threads end when it is dropped.
struct Pool {
    now: Sender<Job>,
    later: Sender<(Instant, Job)>,
}

/// A forked child has none of its parent's threads, so it starts a pool of its own.
static POOL: PerProcess<OnceLock<Pool>> = PerProcess::new();

impl Pool {
    fn new() -> io::Result<Self> {
        let builder = || thread::Builder::new().name("journal".to_owned());
        let (now, jobs) = unbounded::<Job>();
        let (later, timed) = unbounded();
        for _ in 0..WORKERS {
            let jobs = jobs.clone();
            // A job may drop a caller's values, and a panic there must not cost a worker.
            builder().spawn(move || {
                jobs.iter().for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))))
            })?;
        }
        let due = now.clone();
        builder().spawn(move || keep_time(&timed, &due))?;
        Ok(Self { now, later })
    }
}

/// Starts this process's pool, unless it is running. After a failure, the next call tries again.
pub(super) fn start() -> io::Result<()> {
    let pool = POOL.get_or_init(OnceLock::new);
    if pool.get().is_none() {
        // If another thread was quicker, this pool is dropped.
        let _ = pool.set(Pool::new()?);
    }
    Ok(())
}

/// Every writer has called [`start`], so there is a pool.
pub(super) fn defer(delay: Duration, job: Job) {
    let Some(pool) = POOL.get_or_init(OnceLock::new).get() else { return };
    if delay.is_zero() {
        let _ = pool.now.send(job);
    } else {
        let _ = pool.later.send((Instant::now() + delay, job));
    }
}

/// Hands each timed job to the workers when it is due.
fn keep_time(timed: &Receiver<(Instant, Job)>, due: &Sender<Job>) {
    let mut waiting = BTreeMap::new();
    for serial in 0_u64.. {
        let received = match waiting.first_key_value() {
            Some((&(deadline, _), _)) => timed.recv_deadline(deadline),
            None => timed.recv().map_err(RecvTimeoutError::from),
        };
        match received {
            Ok((deadline, job)) => drop(waiting.insert((deadline, serial), job)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        while let Some(first) = waiting.first_entry().filter(|it| it.key().0 <= Instant::now()) {
            let _ = due.send(first.remove());
        }
    }
}
