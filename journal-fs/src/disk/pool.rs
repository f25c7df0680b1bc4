//! The process's background threads: one timer and a few workers, however many journals are open.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};

use super::Job;

/// Workers spend their time waiting for syncs, so their number doesn't follow the cores.
const WORKERS: usize = 4;

struct Pool {
    now: Sender<Job>,
    later: Sender<(Instant, Job)>,
}

static POOL: LazyLock<Pool> = LazyLock::new(|| {
    let (now, jobs) = unbounded::<Job>();
    let (later, timed) = unbounded();
    for _ in 0..WORKERS {
        let jobs = jobs.clone();
        // A job wakes futures, and a caller's waker that panics must not cost a worker.
        spawn(move || jobs.iter().for_each(|job| drop(catch_unwind(AssertUnwindSafe(job)))));
    }
    let due = now.clone();
    spawn(move || keep_time(&timed, &due));
    Pool { now, later }
});

fn spawn(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = thread::Builder::new().name("journal".to_owned()).spawn(work) {
        tracing::error!(%error, "could not start a background thread; some syncs wait for close");
    }
}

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

pub(super) fn defer(delay: Duration, job: Job) {
    if delay.is_zero() {
        let _ = POOL.now.send(job);
    } else {
        let _ = POOL.later.send((Instant::now() + delay, job));
    }
}
