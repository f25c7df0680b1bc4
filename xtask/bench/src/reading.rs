//! Replaying and verifying, from the page cache.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use journal_chain::Verdict;
use journal_fs::{Chain, Options, Reader};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::bench::Bench;
use crate::peers;
use crate::report::{Report, Target, interleave, time};
use crate::workload::Workload;

const BYTES: usize = 200_000_000;

/// What a record's index gives, for SQLite's rows. The payload is checked but not parsed.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    family: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    event_type: Cow<'a, str>,
    turn_id: &'a RawValue,
    ts: i64,
    payload: &'a RawValue,
}

fn stored(dir: &TempDir, events: &[&str], chain: Chain) -> Result<Reader> {
    let store = journal_chain::store(dir);
    let journal = store.open("s", Options::default().chain(chain))?;
    events
        .chunks(1000)
        .try_for_each(|batch| journal.append_many(batch.iter().copied()).map(drop))?;
    journal.close()?;
    Ok(store.reader("s")?)
}

pub fn replay(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let (dir, events) = (bench.scratch()?, workload.take_bytes(BYTES));
    let reader = stored(&dir, &events, Chain::Plain)?;
    let database = peers::sqlite(dir.path())?;
    events.chunks(1000).try_for_each(|batch| database.append(batch))?;
    database.close()?;
    bench.settle()?;

    // Both sides add up the same fields, and must agree.
    let weigh = |family: &str, kind: &str, turn: &str, ts: i64, payload: &str| {
        (family.len() + kind.len() + turn.len()) as u64
            + ts as u64 % 7
            + u64::from(!payload.is_empty())
    };
    let mut sums = [0; 2];
    let ours = || -> Result<u64> {
        let mut sum = 0;
        for record in reader.records(..)? {
            let record = record?;
            let (turn, payload) = (
                record.turn_id().map_or("", |it| it.text()),
                record.payload().map_or("", |it| it.text()),
            );
            let (family, kind) =
                (record.family().unwrap_or_default(), record.event_type().unwrap_or_default());
            sum += weigh(&family, &kind, turn, record.ts().unwrap_or(0), payload);
        }
        Ok(sum)
    };
    let theirs = || -> Result<u64> {
        let connection = peers::connect(dir.path())?;
        connection.pragma_update(None, "mmap_size", 1 << 30)?;
        let mut select = connection.prepare("SELECT body FROM events ORDER BY id")?;
        let (mut rows, mut sum) = (select.query([])?, 0);
        while let Some(row) = rows.next()? {
            let it: Envelope<'_> = serde_json::from_str(row.get_ref(0)?.as_str()?)?;
            sum += weigh(&it.family, &it.event_type, it.turn_id.get(), it.ts, it.payload.get());
        }
        Ok(sum)
    };
    let seconds = interleave(bench.repeats, |side| {
        time(|| if side == 0 { ours() } else { theirs() }.map(|sum| sums[side] = sum))
    })?;
    ensure!(sums[0] == sums[1], "the two replays saw different events");
    let [ours, sqlite] = seconds.map(|seconds| seconds.rate(events.len() as f64));
    report.compare(
        ("Replay, plain", workload.name, "/s"),
        &ours,
        "SQLite",
        &sqlite,
        Target::AtLeast(1.0),
    );
    Ok(())
}

/// The limit of verifying, which is hashing alone: the bytes are in the processor's cache, and in one message.
pub fn time_hashing(bytes: usize) -> Result<f64> {
    let block = vec![b'x'; 64 << 10];
    let blocks = 0..bytes / block.len();
    time(|| Ok(blocks.fold(Sha256::new(), |hash, _| hash.chain_update(&block)).finalize()))
}

pub fn verify(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let (dir, events) = (bench.scratch()?, workload.take_bytes(BYTES));
    let reader = stored(&dir, &events, Chain::Required)?;
    bench.settle()?;
    let bytes = reader.size()? as usize;
    let seconds = interleave(bench.repeats, |side| match side {
        0 => time(|| {
            let verdict = journal_chain::verify(&reader)?;
            ensure!(
                matches!(verdict, Verdict::Ok(head) if head.offset == events.len() as u64),
                "{verdict:?}"
            );
            Ok(())
        }),
        _ => time_hashing(bytes),
    })?;
    let [ours, hashing] = seconds.map(|seconds| seconds.rate(bytes as f64 / 1e6));
    report.compare(
        ("`verify`", workload.name, "MB/s"),
        &ours,
        "SHA-256, one core",
        &hashing,
        Target::AtLeast(0.7),
    );
    Ok(())
}
