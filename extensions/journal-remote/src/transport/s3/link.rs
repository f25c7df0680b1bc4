//! When to give up on a request, and when to try it again.
//!
//! A request has no deadline. It is given up only when nothing has moved for a while, on any of the
//! call's requests, since they share the link. So a slow link is never taken for a dead one.

use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::RwLock;

use crate::error::RequestError;

/// The pause before each retry.
const PAUSES_MS: [u64; 5] = [0, 50, 150, 400, 1000];
/// How often a request may meet silence before it fails.
const MAX_STALLS: u32 = 3;
/// A request of this size can crowd out the others on a slow link.
const LARGE_BYTES: u64 = 128 << 10;

/// What an upload hands to the network waits in buffers that we can't see into. It is given the
/// time to leave them at this many bytes a second, up to `MAX_DRAIN`.
const DRAIN_RATE: u64 = 1 << 10;
const MAX_DRAIN: Duration = Duration::from_secs(300);

/// What one call's requests are doing on the network.
#[derive(Debug, Default)]
pub struct Link {
    activity: Mutex<Activity>,
    /// Large requests share this at first. One that has failed takes it for itself.
    turn: RwLock<()>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Activity {
    bytes_moved: u64,
    last_moved_at: Option<Instant>,
    /// The bytes that were sent for requests which have no reply yet.
    bytes_unanswered: u64,
}

impl Activity {
    /// How much longer to wait, at `now`, for an attempt that began at `started` after `stalls`
    /// earlier ones met silence.
    fn time_left(
        &self,
        now: Instant,
        started: Instant,
        timeout: Duration,
        stalls: u32,
    ) -> Duration {
        let silent_since = self.last_moved_at.map_or(started, |moved| moved.max(started));
        let drain = MAX_DRAIN.min(Duration::from_secs(self.bytes_unanswered / DRAIN_RATE));
        // If the buffers were slower than that, the next attempt must not fail the same way.
        let allowed = timeout.saturating_add(drain * 4_u32.pow(stalls));
        allowed.saturating_sub(now.saturating_duration_since(silent_since))
    }
}

impl Link {
    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bytes_moved(&self) -> u64 {
        self.activity().bytes_moved
    }

    /// Makes a request that moves up to `bytes` and is safe to repeat. If it is large and fails, it
    /// is repeated with the link to itself.
    pub async fn request<T, F: Future<Output = Result<T, RequestError>>>(
        self: &Arc<Self>,
        bytes: u64,
        timeout: Duration,
        send: impl Fn(Arc<Attempt>) -> F,
    ) -> Result<T, RequestError> {
        let is_large = bytes >= LARGE_BYTES;
        let mut shared = if is_large { Some(self.turn.read().await) } else { None };
        let mut _alone = None;
        let (mut pauses, mut stalls) = (PAUSES_MS.into_iter(), 0);
        loop {
            let attempt = Arc::new(Attempt { link: self.clone(), sent: AtomicU64::new(0) });
            let error = match self.unless_silent(send(attempt), timeout, stalls).await {
                Some(Err(error @ RequestError::Unavailable(_))) => error,
                Some(outcome) => return outcome,
                None => {
                    stalls += 1;
                    let message = "the server did not answer in time; try again";
                    RequestError::Unavailable(message.to_owned())
                }
            };
            let Some(pause) = pauses.next().filter(|_| stalls < MAX_STALLS) else {
                return Err(error);
            };
            if shared.take().is_some() {
                _alone = Some(self.turn.write().await);
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    /// The output of `attempt`, or `None` if the link was silent for too long.
    async fn unless_silent<T>(
        &self,
        attempt: impl Future<Output = T>,
        timeout: Duration,
        stalls: u32,
    ) -> Option<T> {
        let (mut attempt, started) = (pin!(attempt), Instant::now());
        loop {
            let left = self.activity().time_left(Instant::now(), started, timeout, stalls);
            if left.is_zero() {
                return None;
            }
            // The time left shrinks when other uploads are answered, so look again before it is up.
            if let Ok(output) = tokio::time::timeout(left.min(timeout), &mut attempt).await {
                return Some(output);
            }
        }
    }
}

/// One try at a request, through which the link hears of its bytes.
#[derive(Debug)]
pub struct Attempt {
    link: Arc<Link>,
    sent: AtomicU64,
}

impl Attempt {
    pub fn sent(&self, bytes: usize) {
        self.sent.fetch_add(bytes as u64, Relaxed);
        self.moved(bytes).bytes_unanswered += bytes as u64;
    }

    pub fn received(&self, bytes: usize) {
        drop(self.moved(bytes));
    }

    fn moved(&self, bytes: usize) -> MutexGuard<'_, Activity> {
        let mut activity = self.link.activity();
        activity.bytes_moved += bytes as u64;
        activity.last_moved_at = Some(Instant::now());
        activity
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.link.activity().bytes_unanswered -= self.sent.load(Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_uses_up_a_request_s_time() {
        // Seconds since the start, when something last moved, KiB unanswered, stalls, seconds left.
        let table = [
            (14, None, 0, 0, 1),
            (15, None, 0, 2, 0),
            (86_400, Some(86_399), 0, 0, 14),
            (20, Some(0), 40, 0, 35),
            (20, Some(0), 40, 1, 155),
            (314, Some(0), 40 << 10, 0, 1),
            (315, Some(0), 40 << 10, 0, 0),
        ];
        let (started, seconds) = (Instant::now(), Duration::from_secs);
        for (now, moved, kib, stalls, left) in table {
            let last_moved_at = moved.map(|moved| started + seconds(moved));
            let activity = Activity { bytes_moved: 0, last_moved_at, bytes_unanswered: kib << 10 };
            let found = activity.time_left(started + seconds(now), started, seconds(15), stalls);
            assert_eq!(found, seconds(left), "{now} {moved:?} {kib} {stalls}");
        }
    }
}
