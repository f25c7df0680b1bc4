//! Running independent pieces of work on several threads, with the results in order.
//!
//! Use [`map_on_all_cores`] for a job on each of many sessions. To go through the records of large
//! sessions on several threads, use [`skim_all`](crate::skim_all) or
//! [`View::read_all`](crate::View::read_all).
//!
//! Every thread has ended when a call returns. If the system refuses to start a thread, the work is
//! done by the other threads, or by the caller's.

use std::num::NonZero;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{iter, mem, thread};

/// Each thread holds a record in memory, and beyond a few threads the disk is the limit.
const MAX_THREADS: usize = 8;

/// How many quick looks at a session are worth starting a thread for.
pub const SESSIONS_PER_THREAD: usize = 32;

/// How many outputs a thread sends at a time, since each send may wake the receiver.
const BATCH_LEN: usize = 256;

/// How many batches a thread may get ahead of the receiver.
const BACKLOG: usize = 16;

/// How many threads can read at once: one for each core, up to eight.
pub(crate) fn reading_threads() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
}

/// Calls `work` for each of `items`, and returns the results in the order of the items. The items are
/// begun in that order too.
///
/// It uses one thread for each `items_per_thread` items, up to one for each core and at most eight.
/// The caller's thread is one of them.
pub fn map_on_all_cores<T: Sync, R: Send>(
    items: &[T],
    items_per_thread: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let wanted = items.len() / items_per_thread.max(1);
    if wanted < 2 {
        return items.iter().map(work).collect();
    }
    map_on_threads(items, wanted.min(reading_threads()), work)
}

/// Like [`map_on_all_cores`], with the number of threads chosen by the caller.
pub fn map_on_threads<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { return done };
            done.push((index, work(item)));
        }
    };
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, take_items).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut done = take_items();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Hands one output to the caller's thread. It returns `Break` once that thread wants no more.
pub type Emit<'a, T> = &'a mut dyn FnMut(T) -> ControlFlow<()>;

/// Runs `work` for each of `items` on `threads` new threads, and gives `consume` all that it emits, in
/// the order of the items. Each thread has its own clone of `work`.
///
/// A thread waits when it is far ahead of `consume`, so memory stays bounded. The threads stop when
/// `consume` returns. With no threads, each item is worked on when `consume` asks for its first output.
pub(crate) fn stream_in_order<T, M: Send, R>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    mut work: impl FnMut(T, Emit<'_, M>) + Clone + Send,
    consume: impl FnOnce(&mut dyn Iterator<Item = M>) -> R,
) -> R {
    let items = &Mutex::new(items);
    thread::scope(|scope| {
        // For each item in turn, this channel tells which thread has taken it.
        let (claim, claims) = mpsc::channel();
        let mut receivers = Vec::new();
        for number in 0..threads {
            let (sender, receiver) = mpsc::sync_channel(BACKLOG);
            let (claim, work) = (claim.clone(), work.clone());
            let take_item = move || {
                let mut items = items.lock().ok()?;
                items.next().filter(|_| claim.send(number).is_ok())
            };
            let run = move || send_outputs(iter::from_fn(take_item), work, &sender);
            if thread::Builder::new().spawn_scoped(scope, run).is_err() {
                break;
            }
            receivers.push(receiver);
        }
        drop(claim);
        if !receivers.is_empty() {
            return consume(&mut receive_outputs(claims, receivers));
        }
        consume(&mut iter::from_fn(|| items.lock().ok()?.next()).flat_map(|item| {
            let mut outputs = Vec::new();
            work(item, &mut |output| {
                outputs.push(output);
                Continue(())
            });
            outputs
        }))
    })
}

/// Some consecutive outputs of one item.
struct Batch<M> {
    outputs: Vec<M>,
    ends_item: bool,
}

/// Works on items until none is left, or nobody receives.
fn send_outputs<T, M>(
    items: impl Iterator<Item = T>,
    mut work: impl FnMut(T, Emit<'_, M>),
    sender: &SyncSender<Batch<M>>,
) -> ControlFlow<()> {
    let send = |outputs, ends_item| match sender.send(Batch { outputs, ends_item }) {
        Ok(()) => Continue(()),
        Err(_) => Break(()),
    };
    for item in items {
        let mut outputs = Vec::new();
        work(item, &mut |output| {
            outputs.push(output);
            if outputs.len() < BATCH_LEN {
                return Continue(());
            }
            send(mem::take(&mut outputs), false)
        });
        send(outputs, true)?;
    }
    Continue(())
}

/// The outputs of all the items, in order. They end early if a thread has panicked.
fn receive_outputs<M>(
    claims: Receiver<usize>,
    receivers: Vec<Receiver<Batch<M>>>,
) -> impl Iterator<Item = M> {
    let mut unfinished = None;
    let next_batch = move || {
        let thread = unfinished.or_else(|| claims.recv().ok())?;
        let batch = receivers[thread].recv().ok()?;
        unfinished = (!batch.ends_item).then_some(thread);
        Some(batch.outputs)
    };
    iter::from_fn(next_batch).fuse().flatten()
}
