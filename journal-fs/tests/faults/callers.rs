//! A caller's code that panics, calls back into the journal, or never waits.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use journal_chain::ChainSeal;
use journal_core::{Digest, Event, EventError, Line, SnapshotRef, Stamp};
use journal_fs::{Error, Flaw, Options, Seal};

use crate::{Bench, EVENT};

#[derive(Debug)]
struct PanicsOnBoom;

impl Seal for PanicsOnBoom {
    fn seal(
        &self,
        event: &Event,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Digest, EventError> {
        assert!(event.json().get("boom").is_none());
        ChainSeal.seal(event, stamp, out)
    }

    fn check<'a>(&self, line: &'a str) -> Result<Line<&'a str>, Flaw> {
        ChainSeal.check(line)
    }
}

#[test]
fn a_seal_that_panics_stops_the_writer_and_every_waiter_hears_of_it() {
    let bench = Bench::new();
    let store = bench.store.clone().with_seal(PanicsOnBoom);
    let journal = store.open("s", Options::default()).unwrap();
    journal.append(EVENT).unwrap();
    let waiters = [EVENT, r#"{"boom":1}"#, EVENT].map(|event| journal.submit([event]));
    bench.rig.run_jobs();
    for waiter in waiters {
        assert_eq!(waiter.wait().unwrap_err().code(), "writer_panicked");
    }
    assert!(journal.append(EVENT).unwrap_err().needs_reopen());
    assert_eq!(store.open("s", Options::default()).unwrap().append(EVENT).unwrap(), 2);
}

#[derive(Default)]
struct PanicsWhenWoken(AtomicBool);

impl Wake for PanicsWhenWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
        panic!("a runtime's fault");
    }
}

#[test]
fn a_waker_that_panics_costs_no_other_its_wake_up() {
    let bench = Bench::new();
    let journal = bench.open();
    let mut tasks: [_; 3] =
        std::array::from_fn(|_| (journal.submit([EVENT]), Arc::<PanicsWhenWoken>::default()));
    let mut poll_all = || {
        tasks.each_mut().map(|(pending, waker)| {
            let polled =
                Pin::new(pending).poll(&mut Context::from_waker(&Waker::from(waker.clone())));
            (waker.0.load(Ordering::Relaxed), matches!(polled, Poll::Ready(Ok(_))))
        })
    };
    assert_eq!(poll_all(), [(false, false); 3]);
    assert_eq!(journal.append(EVENT).unwrap(), 4);
    assert_eq!(poll_all(), [(true, true); 3]);
}

#[test]
fn submitting_faster_than_the_disk_keeps_a_bounded_queue_and_loses_nothing() {
    // The rig runs no background job, like a pool that is stuck on a slow disk.
    let bench = Bench::new();
    let journal = bench.open();
    let mebibyte = Event::from_json(&format!(r#"{{"text":"{}"}}"#, "x".repeat(1 << 20))).unwrap();
    for submitted in 1..=70 {
        drop(journal.submit([mebibyte.clone()]));
        assert!(submitted - journal.last_offset().get() <= 32);
    }
    journal.sync().unwrap();
    assert_eq!(journal.high_watermark().unwrap(), 70);
}

#[test]
fn storing_a_snapshot_and_sweeping_inside_each_other_is_refused_and_never_hangs() {
    let bench = Bench::new();
    let journal = bench.open();
    let file = SnapshotRef::new(Digest::GENESIS);
    let store =
        |inside: &dyn Fn() -> Result<(), Error>| journal.with_snapshot(&file, b"{}", inside);
    let sweep = |inside: &dyn Fn() -> Result<(), Error>| journal.sweep(|_| inside());
    let nested =
        [sweep(&|| store(&|| Ok(()))), sweep(&|| sweep(&|| Ok(()))), store(&|| sweep(&|| Ok(())))];
    assert!(nested.iter().all(|it| matches!(it, Err(Error::Reentrant))), "{nested:?}");
    store(&|| store(&|| Ok(()))).unwrap();

    let keep_after_a_tick = |_: &SnapshotRef| {
        journal.append(EVENT).unwrap();
        bench.rig.run_jobs();
        false
    };
    assert_eq!(
        journal.sweep(|sweeper| sweeper.retain(keep_after_a_tick, |_| true)).unwrap().len(),
        1
    );
}
