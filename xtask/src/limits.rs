//! Outsized and odd files, under a memory cap. Every command must end, with a result or a named
//! error, and those that need the file must refuse it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::binary::{self, Cli, sample};

const MEMORY_CAP_MIB: u64 = 256;
/// Not a measure of speed: only what tells a hang from an end.
const HANG: Duration = Duration::from_secs(60);

const SEGMENT: &str = "journal/000001.jsonl";
/// Those that change the session come last.
const COMMANDS: [&str; 15] = [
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
    "rm s --yes",
];

type Make = fn(&Path) -> Result<()>;
/// The commands that must refuse, by their first word, and the error.
type Refusal = (&'static str, &'static str);

const ALL: Refusal =
    ("status verify read tail show search restore resume fork checkpoint append", "damaged");
const SNAPSHOT: Refusal = ("restore", "snapshot_corrupt");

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

pub fn run() -> Result<()> {
    let binary = binary::build(&[])?;
    let mut stored: Vec<(&str, Make, &str, Refusal)> = vec![
        ("a 1 GB line with no newline", endless_line, SEGMENT, ALL),
        ("100,000 levels of nesting", deep_line, SEGMENT, ALL),
        ("a 10 GB sparse file", sparse, "snapshots/*", SNAPSHOT),
        ("a 10 GB sparse file", sparse, "HEAD", ALL),
        ("a 10 GB sparse file", sparse, "meta.json", ALL),
    ];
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
        report(
            &format!("{what} as input"),
            &cli,
            commands.map(|(command, error)| (command, Some(error))),
        )?;
        ensure!(cli.json(&["verify", "s"], b"")?["offset"] == 13, "{what} changed the journal");
    }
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
        let error = capped(cli, command).with_context(|| format!("{case}: `{command}`"))?;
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

/// Runs a command under the cap, and returns the name of its error, if it has one.
fn capped(cli: &Cli, command: &str) -> Result<Option<String>> {
    let script = format!(
        "ulimit -d {} && exec \"$0\" --json --dir . {command} 2>stderr",
        MEMORY_CAP_MIB << 10
    );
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
