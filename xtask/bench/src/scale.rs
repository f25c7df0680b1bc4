//! What must stay flat as a session, or a store, grows.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use journal_checkpoint::folds::Summary;
use journal_checkpoint::{Projection, Reason, restore};
use journal_core::{AgentEvent, Event};
use journal_fs::{Options, Store};
use serde_json::{Value, json};
use wait4::Wait4;

use crate::bench::Bench;
use crate::child;
use crate::report::{Report, Samples, Target, interleave, time};
use crate::workload::Workload;

const MEMORY_MIB: f64 = 64.0;
const LISTED_SESSIONS: usize = 3000;

impl Bench {
    fn command(&self, base: &Path, args: &str) -> Command {
        let mut command = Command::new(&self.journal);
        command.arg("--dir").arg(base).args(args.split(' '));
        command
    }

    pub fn time_command(&self, base: &Path, args: &str) -> Result<f64> {
        time(|| {
            let status = self.command(base, args).stdout(Stdio::null()).status()?;
            ensure!(status.success(), "`journal {args}` ended with {status}");
            Ok(())
        })
    }
}

/// A session of this many stored bytes, with a late `summary` checkpoint.
fn build(store: &Store, session: &str, workload: &Workload, bytes: u64) -> Result<()> {
    let journal = store.open(session, Options::default())?;
    let mut events = workload.cycle();
    while let Some(left) = bytes.checked_sub(journal.size()?).filter(|&left| left > 0) {
        let (mut room, mut part) = (left.min(4 << 20) as usize, Vec::new());
        while room > 0
            && let Some(event) = events.next()
        {
            // The stamps add about this much.
            room = room.saturating_sub(event.len() + 190);
            part.push(Event::from_json(event)?);
        }
        journal.append_each(part)?;
    }
    journal.append(AgentEvent::message("t", "a test"))?;
    Projection::resume(&journal, Summary)?.checkpoint(Reason::Manual)?;
    journal.append_many(workload.take(10))?;
    Ok(journal.close()?)
}

pub fn one_session(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let dir = bench.scratch()?;
    let (base, store) = (dir.path(), journal_chain::store(&dir));
    for (session, bytes) in [("10MB", 10_000_000), ("100MB", 100_000_000), ("1GB", 1_000_000_000)] {
        build(&store, session, workload, bytes)?;
    }
    bench.settle()?;
    let events = workload.take(10);
    let open_and_append =
        |session: &str| time(|| Ok(store.open(session, Options::default())?.append(events[0])?));
    let checkpoint_and_restore = |session: &str| {
        let journal = store.open(session, Options::default())?;
        journal.append_many(events.iter().copied())?;
        time(|| {
            Projection::resume(&journal, Summary)?.checkpoint(Reason::Manual)?;
            Ok(restore(&store.reader(session)?, &Summary)?)
        })
    };
    type Work<'a> = &'a dyn Fn(&str) -> Result<f64>;
    let rows: [(&str, &str, Work<'_>); 4] = [
        ("`tail` of 1 GB", "10MB", &|session| bench.time_command(base, &format!("tail {session}"))),
        ("`resume` of 1 GB", "100MB", &|session| {
            bench.time_command(base, &format!("resume {session}"))
        }),
        ("Open and append, 1 GB", "100MB", &open_and_append),
        ("Checkpoint and restore, 1 GB", "100MB", &checkpoint_and_restore),
    ];
    for (work, smaller, run) in rows {
        let [large, small] = interleave(bench.repeats * 3, |side| run(["1GB", smaller][side]))?;
        let against = format!("the same, {}", smaller.replace("MB", " MB"));
        report.compare((work, workload.name, "ms"), &large, &against, &small, Target::AtMost(1.5));
    }

    let input = base.join("input");
    let mut file = BufWriter::new(File::create(&input)?);
    workload.take_bytes(1_000_000_000).iter().try_for_each(|event| writeln!(file, "{event}"))?;
    file.flush()?;
    let append = format!("append new {}", input.display());
    let peaks = [&append, "read 1GB", "status 1GB", "verify 1GB", "search test 1GB"].map(|args| {
        let peak = child::peak(&bench.command(base, args))?;
        Ok((
            format!("`{}` {peak:.0}", args.split(' ').next().unwrap_or_default()),
            peak <= MEMORY_MIB,
        ))
    });
    let (peaks, met): (Vec<_>, Vec<_>) = peaks.into_iter().collect::<Result<_>>()?;
    let verdict = if met.contains(&false) { "**missed**" } else { "met" };
    report.fact(
        &format!("Peak MiB on 1 GB, {} events", workload.name),
        format!("{}; ≤ {MEMORY_MIB}: {verdict}", peaks.join(", ")),
    );
    Ok(())
}

pub fn many_sessions(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let dir = bench.scratch()?;
    let store = journal_chain::store(&dir);
    let bases = ["100MB", "1MB"].map(|name| dir.path().join(format!("base-{name}")));
    for ((session, bytes), base) in
        [("large", 100_000_000), ("small", 1_000_000)].into_iter().zip(&bases)
    {
        build(&store, session, workload, bytes)?;
        // Hard links, or the large ones would take 300 GB.
        fs::create_dir(base)?;
        (0..LISTED_SESSIONS).try_for_each(|number| {
            link_tree(&store.session_dir(session)?, &base.join(format!("s{number}")))
        })?;
    }
    bench.settle()?;
    let [large, small] = interleave(bench.repeats, |side| bench.time_command(&bases[side], "ls"))?;
    report.compare(
        ("`ls` of 3,000 sessions of 100 MB", workload.name, "ms"),
        &large,
        "the same, 1 MB",
        &small,
        Target::AtMost(1.5),
    );
    let read = bases.map(|base| {
        let store = journal_chain::store(base);
        store.list().map(|list| store.bytes_read() / list.len() as u64 / 1024)
    });
    let [large, small] = read;
    report.fact(
        "`ls` reads, for each session",
        format!("{} KiB of 100 MB, {} KiB of 1 MB", large?, small?),
    );

    let growth = child::growth(bench.scratch()?.path())?;
    let each = |index: usize| growth[index] / child::OPEN_SESSIONS as f64;
    let cost = format!(
        "{:.1} KiB and {:.0} descriptors each; {} threads for all",
        each(0),
        each(1),
        growth[2]
    );
    report.fact("1,000 open sessions", cost);
    follow(bench, &store, report)
}

fn link_tree(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return Ok(fs::hard_link(from, to)?);
    }
    fs::create_dir(to)?;
    from.read_dir()?.try_for_each(|entry| {
        entry.map_err(Into::into).and_then(|it| link_tree(&it.path(), &to.join(it.file_name())))
    })
}

fn follow(bench: &Bench, store: &Store, report: &mut Report) -> Result<()> {
    let journal = store.open("followed", Options::default())?;
    let start = || bench.command(store.base(), "tail followed -f").stdout(Stdio::piped()).spawn();
    let mut tail = start()?;
    let mut lines = BufReader::new(tail.stdout.take().context("no pipe")?).lines();
    let delay = |_| {
        std::thread::sleep(Duration::from_micros(fastrand::u64(..50_000)));
        time(|| Ok((journal.append("{}")?, lines.next().context("`tail -f` ended")??)))
    };
    let delays = (0..100).map(delay).collect::<Result<_>>();
    tail.kill()?;
    tail.wait()?;
    let [_, median, worst] = Samples(delays?).spread().map(|seconds| seconds * 1e3);

    let (mut idle, seconds) = (start()?, 10);
    std::thread::sleep(Duration::from_secs(seconds));
    idle.kill()?;
    let used = idle.wait4()?.rusage;
    let share = (used.utime + used.stime).as_secs_f64() / seconds as f64 * 100.0;
    report.fact("`tail -f`", format!("a record shows after {median:.0} ms, at worst {worst:.0} of 100 tries; idle, {share:.2}% of a core"));
    Ok(())
}

/// One record with many matches, in each shape that a record can have them, and with ten times as
/// many.
pub fn matches_in_one_record(bench: &Bench, report: &mut Report) -> Result<()> {
    fn strings(count: usize) -> Value {
        json!(vec!["a needle"; count])
    }
    type Shape = fn(usize) -> Value;
    let shapes: [(&str, Shape); 4] = [
        ("lines of one string", |count| json!("a needle\n".repeat(count))),
        ("strings", strings),
        ("strings 100 levels deep", |count| {
            (0..100).fold(strings(count), |it, _| json!({"in": it}))
        }),
        (
            "strings under a key as long",
            |count| json!({"a long key".repeat(count): strings(count)}),
        ),
    ];
    for (shape, make) in shapes {
        let (dir, sessions) = (bench.scratch()?, [("many", 200_000), ("few", 20_000)]);
        for (session, count) in sessions {
            let journal = journal_chain::store(&dir).open(session, Options::default())?;
            journal.append(AgentEvent::message("t", make(count)))?;
        }
        let [many, few] = interleave(bench.repeats, |side| {
            bench.time_command(dir.path(), &format!("search needle {}", sessions[side].0))
        })?;
        let work = format!("`search`, 200,000 matches in one record: {shape}");
        report.compare(
            (&work, "small", "ms"),
            &many,
            "the same, 20,000",
            &few,
            Target::AtMost(12.0),
        );
    }
    Ok(())
}

/// Each transcript once, and ten times over.
pub fn import(bench: &Bench, transcripts: &[PathBuf], report: &mut Report) -> Result<()> {
    if transcripts.is_empty() {
        return Ok(());
    }
    let dir = bench.scratch()?;
    let file = |index: usize, times: usize| dir.path().join(format!("{index}x{times}"));
    for (index, path) in transcripts.iter().enumerate() {
        let text = fs::read_to_string(path)?;
        fs::write(file(index, 1), &text)?;
        // With other ids in each copy, or the import would take it for the same lines again.
        let copy = |copy| {
            ["uuid", "id", "call_id", "tool_use_id", "toolCallId"]
                .iter()
                .fold(text.clone(), |text, key| {
                    text.replace(&format!("\"{key}\":\""), &format!("\"{key}\":\"{copy}"))
                })
        };
        fs::write(file(index, 10), (0..10).map(copy).collect::<String>())?;
    }
    let args = |index, times| format!("import s{index} {}", file(index, times).display());
    let [tenfold, once] = interleave(bench.repeats, |side| {
        let base = bench.scratch()?;
        (0..transcripts.len())
            .map(|index| bench.time_command(base.path(), &args(index, [10, 1][side])))
            .sum()
    })?;
    report.compare(
        ("`import` of the transcripts ×10", "real", "ms"),
        &tenfold,
        "the same, ×1",
        &once,
        Target::AtMost(10.0),
    );
    let peak = |times| -> Result<f64> {
        let base = bench.scratch()?;
        (0..transcripts.len()).try_fold(0.0, |most, index| {
            Ok(child::peak(&bench.command(base.path(), &args(index, times)))?.max(most))
        })
    };
    report.fact("Peak MiB of `import`", format!("{:.0} at ×1, {:.0} at ×10", peak(1)?, peak(10)?));
    Ok(())
}
