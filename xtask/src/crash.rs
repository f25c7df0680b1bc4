//! Real faults on the real binary: SIGKILL, with readers running beside the writer.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use journal_checkpoint::folds::Summary;
use journal_checkpoint::{fold_all, restore_checkpoint};
use journal_core::{Offset, Record};
use journal_fs::{Reader, State};

use crate::binary::{self, Cli};
use crate::media;

const KILLS_A_SESSION: u64 = 25;
const CHECKPOINT: &str = r#"["checkpoint",{"fold":"summary"}]"#;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many writers to kill
    #[arg(long, default_value_t = 2000)]
    kills: u64,
    /// Decides the input; the moments of the kills depend on the machine too
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Default)]
struct Counts {
    kills: u64,
    torn: u64,
    acknowledged: u64,
    stored: u64,
    checkpoints: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = binary::build(&[])?;
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(args.seed), Counts::default());
    while counts.kills < args.kills {
        session(&binary, &mut rng, &mut counts).with_context(|| {
            format!("after {} kills, with the seed {}", counts.kills, args.seed)
        })?;
    }
    let Counts { kills, torn, acknowledged, stored, checkpoints } = counts;
    println!(
        "ok      {kills} kills, {torn} of which left a torn tail; {acknowledged} records acknowledged, \
         {stored} stored, {checkpoints} checkpoints restored"
    );
    media::run(&binary)
}

/// Ends a child that a failed check leaves behind.
struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn session(binary: &Path, rng: &mut fastrand::Rng, counts: &mut Counts) -> Result<()> {
    let scratch = tempfile::tempdir_in(binary::root().join("target"))?;
    let cli = Cli::new(binary, scratch.path());
    let (mode, cap) =
        (["--chain", "--plain"][rng.usize(..2)], ["20KiB", "300KiB", "8MiB"][rng.usize(..3)]);
    cli.json(&["append", "s", mode, "--segment-cap", cap], message("first", 0).as_bytes())?;
    let reader = journal_chain::store(&scratch).reader("s")?;

    let mut follower =
        Reaped(cli.command(&["tail", "s", "-f", "--from", "1"]).stdout(Stdio::piped()).spawn()?);
    let followed = BufReader::new(follower.0.stdout.take().context("no pipe")?).lines();
    let done = AtomicBool::new(false);
    let followed = thread::scope(|scope| {
        // It stops at the record that marks the end.
        let following = scope.spawn(|| {
            followed.map_while(Result::ok).take_while(|line| !line.contains("the end")).collect()
        });
        let watching = scope.spawn(|| watch(&reader, &done));
        let killed =
            (0..KILLS_A_SESSION).try_for_each(|_| kill_a_writer(&cli, &reader, rng, counts));
        done.store(true, Relaxed);
        if let Err(error) =
            killed.and_then(|()| cli.json(&["append", "s"], message("the end", 0).as_bytes()))
        {
            drop(follower);
            return Err(error);
        }
        watching.join().map_err(|_| anyhow!("the reader panicked"))??;
        following.join().map_err(|_| anyhow!("the follower panicked"))
    });
    let followed: Vec<String> = followed?;

    let status = reader.status()?;
    let stored =
        status.view.records(..status.view.last_offset()).map(|record| Ok(record?.into_line()));
    ensure!(
        followed == stored.collect::<Result<Vec<_>>>()?,
        "`tail -f` did not give the journal's records, once each"
    );
    let full = fold_all(&reader, &Summary)?.state;
    // Every checkpoint must have its snapshot; the newest few are also restored.
    for record in status.view.records(..) {
        let file = journal_core::Checkpoint::file_of(&record?);
        ensure!(
            file.is_none_or(|file| reader.dir().join(file.to_string()).is_file()),
            "a snapshot is missing"
        );
    }
    for &offset in status.checkpoints.iter().rev().take(5) {
        ensure!(
            restore_checkpoint(&reader, &Summary, offset)?.state == full,
            "checkpoint {offset} is not the full fold"
        );
        counts.checkpoints += 1;
    }
    Ok(())
}

/// Looks at the journal again and again. It must never seem damaged, nor get shorter.
fn watch(reader: &Reader, done: &AtomicBool) -> Result<()> {
    let mut last: Option<Record> = None;
    while !done.load(Relaxed) {
        let view = reader.survey(journal_fs::Depth::Glance)?.intact()?;
        if let Some(last) = &last {
            ensure!(
                view.get(last.offset())?.as_ref() == Some(last),
                "record {} was taken back",
                last.offset()
            );
        }
        last = view.backward().next().transpose()?;
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn message(tag: &str, padding: usize) -> String {
    let payload = format!(
        r#"{{"content":"{}","item_id":"{tag}","item_type":"message"}}"#,
        "x".repeat(padding)
    );
    format!(r#"{{"family":"loop","payload":{payload},"type":"item_completed"}}"#)
}

fn kill_a_writer(
    cli: &Cli,
    reader: &Reader,
    rng: &mut fastrand::Rng,
    counts: &mut Counts,
) -> Result<()> {
    let before = reader.high_watermark()?;
    let atomic = rng.u8(..4) == 0;
    let line = |index| match rng.u8(..100) {
        0 if !atomic => CHECKPOINT.to_owned(),
        1..3 => message(&format!("{before}/{index}"), rng.usize(..400_000)),
        _ => message(&format!("{before}/{index}"), rng.usize(..600)),
    };
    let sent: Vec<String> = (0..if atomic { 400 } else { 1000 }).map(line).collect();

    let flags =
        if atomic { &["append", "s", "--ack", "--atomic"][..] } else { &["append", "s", "--ack"] };
    let mut writer = cli.command(flags);
    let mut writer =
        Reaped(writer.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?);
    let mut input = writer.0.stdin.take().context("no pipe")?;
    let mut output = writer.0.stdout.take().context("no pipe")?;
    let (lines, delay) = (&sent, Duration::from_micros(rng.u64(..4000)));
    let (moment, grown) =
        (rng.u8(..8), reader.size()? + rng.u64(..if atomic { 1 << 19 } else { 1 << 20 }));
    let (mut acks, was_killed) = thread::scope(|scope| {
        scope.spawn(move || {
            lines.iter().try_for_each(|line| input.write_all(format!("{line}\n").as_bytes()))
        });
        let acks = scope.spawn(move || {
            let mut acks = String::new();
            output.read_to_string(&mut acks).map(|_| acks)
        });
        // Some kills come while it opens and recovers, some as a write is under way, and the rest
        // a moment after that.
        while moment > 0 && reader.size()? <= grown && writer.0.try_wait()?.is_none() {}
        if !(1..5).contains(&moment) {
            thread::sleep(delay);
        }
        writer.0.kill()?;
        let status = writer.0.wait()?;
        if status.code().is_some_and(|code| code != 0) {
            let mut said = String::new();
            writer.0.stderr.take().context("no pipe")?.read_to_string(&mut said)?;
            bail!("the writer failed: {said}");
        }
        Ok((acks.join().map_err(|_| anyhow!("no acks"))??, status.code().is_none()))
    })?;
    acks.truncate(acks.rfind('\n').map_or(0, |end| end + 1));

    let view = reader.view()?;
    let stored = view.records(before.next()..).collect::<Result<Vec<_>, _>>()?;
    ensure!(
        stored.len() <= sent.len() && (!atomic || stored.is_empty() || stored.len() == sent.len()),
        "part of a batch is stored"
    );
    for (record, line) in stored.iter().zip(&sent) {
        let is_it =
            record.payload().map_or(record.is_checkpoint() && line == CHECKPOINT, |payload| {
                line.contains(payload.text())
            });
        ensure!(is_it, "record {} is not what was sent", record.offset());
    }
    for (ack, offset) in acks.lines().zip(before.get() + 1..) {
        let ack: serde_json::Value = serde_json::from_str(ack)?;
        ensure!(
            ack == offset || ack["offset"] == offset,
            "offset {offset} was acknowledged as {ack}"
        );
        ensure!(
            Offset::new(offset) <= view.last_offset(),
            "offset {offset} was acknowledged and is lost"
        );
        counts.acknowledged += 1;
    }
    counts.kills += u64::from(was_killed);
    counts.torn += u64::from(view.state() == State::Torn);
    counts.stored += stored.len() as u64;
    Ok(())
}
