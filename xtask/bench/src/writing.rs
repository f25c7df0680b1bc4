//! Appending, against the peers and the bare disk.

use std::thread;

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::peers::{self, Open};
use crate::report::{Report, Samples, Target, interleave, time};
use crate::workload::Workload;

/// A log, the threads that append to it, and how many events each append has.
type Contender = (Open, usize, usize);

/// Each contender's events a second. The time runs from the first append to the end of closing.
fn race<const N: usize>(
    bench: &Bench,
    contenders: [Contender; N],
    events: &[&str],
) -> Result<[Samples; N]> {
    let seconds = interleave(bench.repeats, |contender| {
        let dir = bench.scratch()?;
        let (open, threads, batch) = contenders[contender];
        let log = open(dir.path())?;
        bench.settle()?;
        time(|| {
            thread::scope(|scope| {
                let append =
                    |share: &[&str]| share.chunks(batch).try_for_each(|unit| log.append(unit));
                let shares = events.chunks(events.len() / threads);
                let threads: Vec<_> =
                    shares.map(|share| scope.spawn(move || append(share))).collect();
                threads.into_iter().try_for_each(|thread| {
                    thread.join().map_err(|_| anyhow!("a thread panicked"))?
                })
            })?;
            log.close()
        })
    });
    Ok(seconds?.map(|seconds| seconds.rate(events.len() as f64)))
}

pub fn single(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let contenders = [peers::journal, peers::bare, peers::sqlite, peers::okaywal];
    let [ours, bare, sqlite, okaywal] =
        race(bench, contenders.map(|open| (open as Open, 1, 1)), &workload.take(3720))?;
    let work = ("One at a time, 1 thread", workload.name, "/s");
    report.compare(work, &ours, "bare append", &bare, Target::AtLeast(0.9));
    report.compare(work, &ours, "SQLite", &sqlite, Target::AtLeast(1.0));
    report.compare(work, &ours, "okaywal", &okaywal, Target::None);
    Ok(())
}

pub fn threads(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    // The limit for a file that grows: every sync has all 16 events, and no thread is ever woken.
    let contenders: [Contender; 4] = [
        (peers::journal, 16, 1),
        (peers::sqlite, 16, 1),
        (peers::okaywal, 16, 1),
        (peers::bare, 1, 16),
    ];
    let [ours, sqlite, okaywal, bare] = race(bench, contenders, &workload.take(8000))?;
    let work = ("One at a time, 16 threads", workload.name, "/s");
    report.compare(work, &ours, "SQLite", &sqlite, Target::AtLeast(4.0));
    report.compare(work, &ours, "okaywal", &okaywal, Target::AtLeast(1.0));
    report.compare(work, &ours, "bare appends of 16", &bare, Target::None);
    Ok(())
}

pub fn batches(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let contenders = [peers::journal, peers::sqlite, peers::okaywal, peers::bare];
    let [ours, sqlite, okaywal, bare] = race(
        bench,
        contenders.map(|open| (open as Open, 1, 1000)),
        &workload.take_bytes(80_000_000),
    )?;
    let work = ("Batches of 1,000", workload.name, "/s");
    report.compare(work, &ours, "SQLite", &sqlite, Target::AtLeast(1.5));
    report.compare(work, &ours, "okaywal", &okaywal, Target::None);
    report.compare(work, &ours, "bare append", &bare, Target::None);
    Ok(())
}
