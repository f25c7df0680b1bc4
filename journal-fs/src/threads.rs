//! Spreading independent pieces of reading over the cores.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Each thread holds a record in memory, and beyond a few the disk is the limit.
const MAX_THREADS: usize = 8;

/// How many quick looks at a session are worth starting a thread for.
pub const SESSIONS_PER_THREAD: usize = 32;

/// What `work` gives for each of `items`, in their order. The items are begun in their order too.
///
/// It uses one thread for each `items_per_thread`, up to one for each core. The caller's thread is one
/// of them, so the work gets done even if no other can be started.
pub fn map_on_all_cores<T: Sync, R: Send>(
    items: &[T],
    items_per_thread: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let wanted = items.len() / items_per_thread.max(1);
    if wanted < 2 {
        return items.iter().map(work).collect();
    }
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    map_on_threads(items, wanted.min(cores).min(MAX_THREADS), work)
}

/// Like [`map_on_all_cores`], on at most this many threads.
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
