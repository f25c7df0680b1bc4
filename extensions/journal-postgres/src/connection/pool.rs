//! The connections that a process keeps for one set of settings.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, PoolError, QueueMode, RecycleError, RecycleResult};
use journal_fs::PerProcess;

use super::failure::{Cause, Failure};
use super::link::Link;
use super::settings::Settings;

/// A connection that was idle for longer is not used again. Something on the way may have dropped
/// it without a word, as happens while a container is frozen, and a call would wait in vain.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Pool(managed::Pool<Opener>);

/// A connection that returns to its pool when it is dropped.
pub(super) type PooledLink = managed::Object<Opener>;

pub(super) struct Opener(Settings);

impl managed::Manager for Opener {
    type Type = Link;
    type Error = Failure;

    async fn create(&self) -> Result<Link, Failure> {
        Link::open(&self.0)
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> RecycleResult<Failure> {
        if link.idle_time() < MAX_IDLE_TIME { Ok(()) } else { Err(RecycleError::message("idle")) }
    }
}

impl Pool {
    /// This process's pool for these settings. Pools are never dropped, so a forked child never
    /// closes a connection of its parent.
    pub fn shared(settings: &Settings) -> Result<Self, Failure> {
        static POOLS: PerProcess<Mutex<HashMap<Settings, Pool>>> = PerProcess::new();
        let pools = POOLS.get_or_init(Mutex::default);
        let mut pools = pools.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pool) = pools.get(settings) {
            return Ok(pool.clone());
        }
        // A program whose URL holds a short-lived token leaves one pool after another behind.
        for pool in pools.values() {
            pool.0.retain(|link, _| link.idle_time() < MAX_IDLE_TIME);
        }
        let builder = managed::Pool::builder(Opener(settings.clone()));
        let pool = builder.max_size(settings.pool_size).queue_mode(QueueMode::Lifo).build();
        let pool = Self(pool.map_err(|error| Failure::new(Cause::Other, error.to_string()))?);
        pools.insert(settings.clone(), pool.clone());
        Ok(pool)
    }

    /// Takes an idle connection or opens one. If all are in use, it waits until `deadline`.
    pub fn get(&self, deadline: Instant) -> Result<PooledLink, Failure> {
        // Inside a tokio task that has used up its budget, the pool's semaphore would never be ready.
        match block_until(deadline, tokio::task::coop::unconstrained(self.0.get())) {
            Some(Ok(link)) => Ok(link),
            Some(Err(PoolError::Backend(failure))) => Err(failure),
            Some(Err(error)) => Err(Failure::new(Cause::Other, error.to_string())),
            None => {
                let Settings { pool_size, timeout, .. } = self.0.manager().0;
                let message = format!(
                    "all {pool_size} connections of the pool stayed busy for {timeout:?}; \
                     raise pool_size or timeout"
                );
                Err(Failure::new(Cause::PoolFull, message))
            }
        }
    }
}

fn block_until<T>(deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
    }
}
