//! Outsized and odd files, under a memory cap. Every command must end, with a result or a named
//! error, and those that need the file must refuse it. A large state must fit in 1.5 times its size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::binary::{self, Cli, sample};

const MEMORY_CAP_BYTES: u64 = 256 << 20;
const SNAPSHOT_BYTES: u64 = journal_checkpoint::SnapshotRef::MAX_BYTES as u64;
/// Not a measure of speed: only what tells a hang from an end.
const HANG: Duration = Duration::from_secs(180);

const PACKED: &str = "journal/000001.jsonl.zst";
const SEGMENT: &str = "journal/000001.jsonl";
/// Those that change the session come last.
const COMMANDS: [&str; 16] = [
    "status s",
    "verify s",
    "read s",
    "tail s",
    "show s",
    "search leap s",
    "ls",
    "restore s",
    "resume s",
    "gc s --dry-run",
    "fork s forked",
    "salvage s salvaged",
    "checkpoint s",
    "append s",
    "unpack s",
    "rm s --yes",
];

type Make = fn(&Path) -> Result<()>;
/// The commands that must refuse, by their first word, and the error.
type Refusal = (&'static str, &'static str);

const ALL: Refusal =
    ("status verify read tail show search restore resume fork checkpoint append", "damaged");
const SNAPSHOT: Refusal = ("verify restore", "snapshot_corrupt");

fn fifo(path: &Path) -> Result<()> {
    clear(path)?;
    binary::run(Command::new("mkfifo").arg(path))
}

fn link_to_zeros(path: &Path) -> Result<()> {
    clear(path)?;
    Ok(std::os::unix::fs::symlink("/dev/zero", path)?)
}

fn clear(path: &Path) -> Result<()> {
    binary::run(Command::new("rm").arg("-rf").arg(path))
}

fn sparse(path: &Path) -> Result<()> {
    Ok(File::create(path)?.set_len(10_000_000_000)?)
}

fn endless_line(path: &Path) -> Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    file.write_all(b"{\"text\":\"")?;
    let mut file = io::BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut io::repeat(b'x').take(1_000_000_000), &mut file)?;
    Ok(file.flush()?)
}

fn deep_line(path: &Path) -> Result<()> {
    let line = format!("{{\"a\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000));
    Ok(OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())?)
}

/// A frame that is small in the file, with a seek table that says so of its content too.
fn packed_bomb(path: &Path) -> Result<()> {
    let mut frame = zstd::Encoder::new(Vec::new(), 1)?;
    frame.set_pledged_src_size(Some(1 << 30))?;
    io::copy(&mut io::repeat(b'\n').take(1 << 30), &mut frame)?;
    let frame = frame.finish()?;
    let words = [0x184d_2a5e, 17, frame.len() as u32, 1000, 1].map(u32::to_le_bytes);
    Ok(fs::write(path, [&frame, words.as_flattened(), &[0, 0xb1, 0xea, 0x92, 0x8f]].concat())?)
}

/// Frames can be joined, so one that unpacks to 100 MB is written a thousand times.
fn zstd_bomb(path: &Path) -> Result<()> {
    let line = json!({"type": "user", "sessionId": "a", "message": {"content": "x".repeat(1000)}});
    let frame = zstd::encode_all(format!("{line}\n").repeat(100_000).as_bytes(), 1)?;
    Ok(fs::write(path, frame.repeat(1000))?)
}

pub fn run() -> Result<()> {
    let binary = binary::build(&[])?;
    let mut stored: Vec<(&str, Make, &str, Refusal)> = vec![
        ("a 1 GB line with no newline", endless_line, SEGMENT, ALL),
        ("100,000 levels of nesting", deep_line, SEGMENT, ALL),
        ("a 10 GB sparse file", sparse, "snapshots/*", SNAPSHOT),
        ("a 10 GB sparse file", sparse, "HEAD", ALL),
        ("a 10 GB sparse file", sparse, "meta.json", ALL),
    ];
    stored.extend([
        ("1 GB in one small frame", packed_bomb as Make, PACKED, ALL),
        ("a 10 GB sparse file", sparse, PACKED, ALL),
        ("a FIFO", fifo, PACKED, ALL),
    ]);
    for (what, make) in [("a FIFO", fifo as Make), ("a symlink to /dev/zero", link_to_zeros)] {
        let places = [
            ("meta.json", ALL),
            ("HEAD", ALL),
            (SEGMENT, ALL),
            ("journal/000002.jsonl", ALL),
            ("journal", ALL),
            ("snapshots/*", SNAPSHOT),
            ("snapshots", SNAPSHOT),
            ("writer.lock", ("checkpoint append", "damaged")),
            ("writer.flock", ("checkpoint append", "lock_unavailable")),
        ];
        stored.extend(places.map(|(place, refusal)| (what, make, place, refusal)));
    }
    for (what, make, place, (refusing, error)) in stored {
        let scratch = tempfile::tempdir_in(binary::root().join("target"))?;
        let cli = Cli::new(&binary, scratch.path());
        cli.json(&["append", "s"], &sample()?)?;
        let snapshot = cli.json(&["checkpoint", "s"], b"")?["snapshot_ref"].take();
        if place == PACKED {
            cli.json(&["pack", "s"], b"")?;
        }
        make(
            &cli.base
                .join("s")
                .join(place.replace("snapshots/*", snapshot.as_str().context("no snapshot")?)),
        )?;
        let expected = |command: &str| {
            refusing.split(' ').any(|word| command.starts_with(word)).then_some(error)
        };
        report(
            &format!("{what} as {place}"),
            &cli,
            COMMANDS.map(|command| (command, expected(command))),
        )?;
    }

    let given: [(&str, Make, [&str; 3]); 4] = [
        (
            "a 1 GB line with no newline",
            endless_line,
            ["too_large", "too_large", "unrestorable_snapshot"],
        ),
        (
            "100,000 levels of nesting",
            deep_line,
            ["too_deep", "unknown_format", "unrestorable_snapshot"],
        ),
        ("a 10 GB sparse file", sparse, ["too_large", "too_large", "unrestorable_snapshot"]),
        (
            "a symlink to /dev/zero",
            link_to_zeros,
            ["too_large", "too_large", "unrestorable_snapshot"],
        ),
    ];
    for (what, make, [append, import, state]) in given {
        let scratch = tempfile::tempdir_in(binary::root().join("target"))?;
        let cli = Cli::new(&binary, scratch.path());
        cli.json(&["append", "s"], &sample()?)?;
        make(&cli.base.join("input"))?;
        let commands = [
            ("append s input", append),
            ("append s input --atomic", append),
            ("import i input", import),
            ("checkpoint s --state input --tip 13", state),
        ];
        // An archive skips what is no transcript, and never opens a device.
        let is_skipped = import == "unknown_format" || !cli.base.join("input").is_file();
        let archive = ("archive input", (!is_skipped).then_some(import));
        let commands = commands.map(|(command, error)| (command, Some(error)));
        report(&format!("{what} as input"), &cli, commands.into_iter().chain([archive]))?;
        ensure!(cli.json(&["verify", "s"], b"")?["offset"] == 13, "{what} changed the journal");
    }

    let scratch = tempfile::tempdir_in(binary::root().join("target"))?;
    let cli = Cli::new(&binary, scratch.path());
    cli.json(&["append", "s"], &sample()?)?;
    zstd_bomb(&cli.base.join("input"))?;
    let commands = ["import i input", "archive input"].map(|command| (command, Some("too_large")));
    report("100 GB of a transcript's lines in zstd, as input", &cli, commands)?;

    large_state(&binary, "400 MB of large events", 400, 2, 500_000)?;
    large_state(&binary, "400 MB of small events", 230_000, 4, 20)?;
    large_state(&binary, "one turn of small events", 1, 800_000, 20)?;
    large_state(&binary, "a state that just fits in a snapshot", 60, 2, 500_000)
}

/// Makes a session of `turns` turns, each of `messages` messages of `text_bytes`, and runs the
/// commands that hold its transcript under a cap of 1.5 times that.
fn large_state(
    binary: &Path,
    case: &str,
    turns: usize,
    messages: usize,
    text_bytes: usize,
) -> Result<()> {
    let scratch = tempfile::tempdir_in(binary::root().join("target"))?;
    let cli = Cli::new(binary, scratch.path());
    let line = |event_type, payload| {
        let event =
            json!({"family": "loop", "type": event_type, "turn_id": "t", "payload": payload});
        format!("{event}\n")
    };
    let message = json!({"item_type": "message", "content": "x".repeat(text_bytes)});
    let turn = line("turn_started", json!({"prompt": "Go on"}))
        + &line("item_completed", message).repeat(messages)
        + &line("turn_completed", json!({}));
    cli.json(&["append", "s"], turn.repeat(turns).as_bytes())?;

    let state_bytes = cli.stdout(&["restore", "s", "--full"], b"")?.len() as u64;
    let fits = state_bytes <= SNAPSHOT_BYTES;
    let commands = [
        ("resume s", state_bytes, None),
        ("restore s --full", state_bytes, None),
        // It must give up on a state that can't fit before it has folded much more than can.
        (
            "checkpoint s",
            state_bytes.min(SNAPSHOT_BYTES),
            (!fits).then_some("unrestorable_snapshot"),
        ),
        ("restore s", state_bytes, (!fits).then_some("no_checkpoint")),
        ("resume s --close", state_bytes, None),
    ];
    for (command, held_bytes, expected) in commands {
        let error = capped(&cli, command, held_bytes * 3 / 2)
            .with_context(|| format!("{case}: `{command}`"))?;
        ensure!(
            error.as_deref() == expected,
            "{case}: `{command}` gave {error:?}, not {expected:?}"
        );
    }
    println!(
        "ok      {case}: a state of {} MB, under a cap of 1.5 times that",
        state_bytes / 1_000_000
    );
    Ok(())
}

fn report<'a>(
    case: &str,
    cli: &Cli,
    commands: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Result<()> {
    let mut slowest = Duration::ZERO;
    for (command, expected) in commands {
        let start = Instant::now();
        let error = capped(cli, command, MEMORY_CAP_BYTES)
            .with_context(|| format!("{case}: `{command}`"))?;
        if let Some(expected) = expected {
            ensure!(
                error.as_deref() == Some(expected),
                "{case}: `{command}` gave {error:?}, not {expected}"
            );
            slowest = slowest.max(start.elapsed());
        }
    }
    println!("ok      {case}: the slowest refusal took {} ms", slowest.as_millis());
    Ok(())
}

/// Runs a command under a cap on its memory, and returns the name of its error, if it has one.
fn capped(cli: &Cli, command: &str, cap_bytes: u64) -> Result<Option<String>> {
    let script =
        format!("ulimit -d {} && exec \"$0\" --json --dir . {command} 2>stderr", cap_bytes >> 10);
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(script).arg(&cli.binary).current_dir(&cli.base);
    let (mut child, start) =
        (shell.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if start.elapsed() > HANG {
            child.kill()?;
            child.wait()?;
            bail!("it hangs");
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let (status, stderr) = (child.wait()?, fs::read_to_string(cli.base.join("stderr"))?);
    let error = serde_json::from_str::<Value>(stderr.lines().last().unwrap_or_default()).ok();
    let error = error.and_then(|error| Some(error["error"].as_str()?.to_owned()));
    ensure!(
        status.success() || (status.code().is_some() && error.is_some()),
        "it ended with {status}: {stderr}"
    );
    Ok(error)
}
