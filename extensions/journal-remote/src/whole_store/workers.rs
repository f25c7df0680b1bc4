//! Transferring many sessions at once, on threads that report to the caller's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use journal_core::SessionId;

use crate::error::{Error, RequestError, Result};
use crate::other_side::OtherSide;
use crate::outcome::Traffic;
use crate::sink::{Sink, Warning};
use crate::storage::Shared;

/// How many threads take sessions of up to so many unpacked bytes. Small sessions mostly wait for replies, so many go
/// at once. A large one keeps the link busy by itself, and takes far more memory.
const LANES: [(usize, u64); 3] = [(2, u64::MAX), (4, 8 << 20), (10, 2 << 20)];
/// How often the sink is asked whether to stop.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
/// After this many sessions in a row have not reached the server, the rest would not either.
const MAX_UNREACHED: u32 = 8;

/// About how many times its compressed size a session has.
pub const COMPRESSION: u64 = 5;
/// The size that is assumed for a session of another store. It keeps the connections few.
pub const UNKNOWN_BYTES: u64 = 4 << 20;

pub struct Job {
    pub session: SessionId,
    /// About how large the session is, unpacked.
    pub bytes: u64,
}

/// What a thread has for one session.
pub struct Worker<'a> {
    pub remote: &'a dyn OtherSide,
    /// Whether the session has given cause for a warning.
    pub has_warned: &'a Cell<bool>,
}

enum Message<T> {
    Warning(Warning),
    Done(SessionId, Result<T>, Traffic),
}

/// The sink of a worker's thread.
struct Relay<'a, T> {
    messages: &'a SyncSender<Message<T>>,
    should_stop: &'a AtomicBool,
    has_warned: Cell<bool>,
}

impl<T> Sink for Relay<'_, T> {
    fn warning(&self, warning: Warning) {
        self.has_warned.set(true);
        let _ = self.messages.send(Message::Warning(warning));
    }

    fn should_stop(&self) -> bool {
        self.should_stop.load(Relaxed)
    }
}

/// Runs `work` for each job, and gives each result to `done` on this thread. Returns what it all cost.
///
/// It fails only if the sink asks to stop, or the remote is out of reach. Every thread has ended when it returns.
pub fn run<T: Send>(
    remote: &Shared<'_>,
    jobs: Vec<Job>,
    work: impl Fn(&Worker<'_>, &SessionId) -> Result<T> + Sync,
    done: &mut dyn FnMut(SessionId, Result<T>),
    sink: &dyn Sink,
) -> Result<Traffic> {
    let (total, groups, should_stop) =
        (jobs.len(), Mutex::new(group(jobs)), AtomicBool::new(false));
    let take_largest = |limit: u64| {
        let mut groups = groups.lock().unwrap_or_else(PoisonError::into_inner);
        let largest = groups.partition_point(|(bytes, _)| *bytes <= limit).checked_sub(1)?;
        Some(groups.remove(largest).1)
    };
    let work_through = |limit, messages: SyncSender<Message<T>>| {
        let sessions = std::iter::from_fn(|| take_largest(limit)).flatten();
        for session in sessions.take_while(|_| !should_stop.load(Relaxed)) {
            let relay = Relay {
                messages: &messages,
                should_stop: &should_stop,
                has_warned: Cell::new(false),
            };
            let side = remote.side(&relay);
            let result = work(&Worker { remote: &*side, has_warned: &relay.has_warned }, &session);
            let _ = messages.send(Message::Done(session, result, side.traffic()));
        }
    };
    thread::scope(|scope| {
        let (sender, messages) = mpsc::sync_channel(256);
        let limits =
            LANES.into_iter().flat_map(|(threads, limit)| std::iter::repeat_n(limit, threads));
        for (number, limit) in limits.take(total).enumerate() {
            let (sender, work_through) = (sender.clone(), &work_through);
            match thread::Builder::new().spawn_scoped(scope, move || work_through(limit, sender)) {
                // The first thread takes sessions of any size, so it can do without the others.
                Err(error) if number == 0 => return Err(Error::io("start a thread", error)),
                _ => {}
            }
        }
        drop(sender);
        let (mut traffic, mut finished, mut unreached, mut failure) =
            (Traffic::default(), 0, 0, None);
        loop {
            if total > 0 {
                sink.sessions_done(finished, total as u64);
            }
            if failure.is_none() && sink.should_stop() {
                failure = Some(Error::Stopped);
            }
            should_stop.store(failure.is_some(), Relaxed);
            let (session, result, cost) = match messages.recv_timeout(REPORT_INTERVAL) {
                Ok(Message::Done(session, result, cost)) => (session, result, cost),
                Ok(Message::Warning(warning)) => {
                    sink.warning(warning);
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return failure.map_or(Ok(traffic), Err),
            };
            (traffic, finished) = (traffic.plus(cost), finished + 1);
            let is_unreached =
                matches!(result, Err(Error::Request { source: RequestError::Unavailable(_), .. }));
            unreached = if is_unreached { unreached + 1 } else { 0 };
            match result {
                Err(_) if failure.is_some() => {}
                Err(error) if unreached == MAX_UNREACHED => failure = Some(error),
                result => done(session, result),
            }
        }
    })
}

/// Puts `ID`, `ID.2` and so on together, since they may be copies of one transcript that go to the same session. Each
/// group comes with its largest size, and they are in the order of those.
fn group(jobs: Vec<Job>) -> Vec<(u64, Vec<SessionId>)> {
    let mut groups = BTreeMap::<String, (u64, Vec<SessionId>)>::new();
    for Job { session, bytes } in jobs {
        let name = session.as_str();
        let stem = name
            .strip_suffix(|char: char| char.is_ascii_digit())
            .and_then(|it| it.strip_suffix('.'));
        let (largest, sessions) = groups.entry(stem.unwrap_or(name).to_owned()).or_default();
        *largest = bytes.max(*largest);
        sessions.push(session);
    }
    let mut groups = Vec::from_iter(groups.into_values().rev());
    groups.sort_by_key(|(bytes, _)| *bytes);
    groups
}
