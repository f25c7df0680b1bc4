//! Real faults on the real binary: a file size limit, a full file system, and read-only media.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::binary::{self, Cli, sample};
use crate::tree;

#[derive(Debug, clap::Args)]
pub struct Args {
    binary: PathBuf,
    scratch: PathBuf,
    #[arg(long)]
    ext4: bool,
}

pub fn run(binary: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let input = scratch.path().join("input");
    fs::write(&input, sample()?.repeat(2000))?;
    for (session, flags) in [("each", &[][..]), ("atomic", &["--atomic"])] {
        let cli = Cli::new(binary, scratch.path());
        let mut limited = Command::new("sh");
        limited
            .args(["-c", "ulimit -f 100 && exec \"$@\"", "sh"])
            .arg(binary)
            .arg("--dir")
            .arg(&cli.base);
        let output = limited
            .args(["append", session, "--ack", "--json"])
            .arg(&input)
            .args(flags)
            .output()?;
        recovers(&cli, session, 0, &output).context("under a file size limit")?;
    }
    println!("ok      a file size limit");

    // In a namespace of its own, a mount needs no privilege and can't outlive the check. Only a
    // loop device needs root.
    let is_root = rustix::process::geteuid().is_root();
    let mut inside = Command::new("unshare");
    inside.args(if is_root { &["--mount"][..] } else { &["--mount", "--map-root-user"] });
    inside.arg(std::env::current_exe()?).arg("media").arg(binary).arg(scratch.path());
    binary::run(inside.args(is_root.then_some("--ext4")))
        .context("the checks on mounted file systems need Linux's `unshare`")
}

pub fn run_inside(Args { binary, scratch, ext4 }: &Args) -> Result<()> {
    let image = scratch.join("image");
    File::create(&image)?.set_len(6 << 20)?;
    let quietly =
        |command: &mut Command| binary::run(command.stdout(Stdio::null()).stderr(Stdio::null()));
    for kind in ["tmpfs", "ext4"] {
        let dir = scratch.join(kind);
        fs::create_dir(&dir)?;
        if kind == "tmpfs" {
            binary::run(
                Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(&dir),
            )?;
        } else if !ext4
            || quietly(Command::new("mkfs.ext4").arg(&image)).is_err()
            || quietly(Command::new("mount").args(["-o", "loop"]).arg(&image).arg(&dir)).is_err()
        {
            println!("skipped ext4, which needs root, mkfs.ext4 and a loop device");
            continue;
        }
        let cli = Cli::new(binary, &dir.join("sessions"));
        fill_up(&cli, &dir, &scratch.join("input")).with_context(|| format!("on a full {kind}"))?;
        println!("ok      {kind} that fills up and is freed");
        read_only(&cli, &dir).with_context(|| format!("on a read-only {kind}"))?;
        println!("ok      {kind} that is read-only");
    }
    Ok(())
}

/// After an append that ran out of room: it said so, all that it acknowledged is there, and with
/// room again the journal goes on.
fn recovers(cli: &Cli, session: &str, before: u64, failed: &Output) -> Result<()> {
    let said = String::from_utf8_lossy(&failed.stderr);
    ensure!(
        failed.status.code() == Some(1) && said.contains(r#""error":"io""#),
        "it ended with {}: {said}",
        failed.status
    );
    let acknowledged = String::from_utf8_lossy(&failed.stdout).lines().count() as u64;
    let status = cli.json(&["status", session], b"")?;
    ensure!(
        status["state"] == "ok" && status["last_offset"] == before + acknowledged,
        "{acknowledged} acknowledged: {status}"
    );
    cli.json(&["append", session], b"{}")?;
    ensure!(
        cli.json(&["verify", session], b"")?["offset"] == before + acknowledged + 1,
        "the chain stops early"
    );
    Ok(())
}

fn fill_up(cli: &Cli, dir: &Path, input: &Path) -> Result<()> {
    let ballast = dir.join("ballast");
    let fill = |leave: u64| -> Result<()> {
        let mut file = File::create(&ballast)?;
        while file.write_all(&[1; 1024]).is_ok() {}
        file.sync_all()?;
        file.set_len(file.metadata()?.len().saturating_sub(leave))?;
        Ok(file.sync_all()?)
    };
    let rows: [(&str, &[&str], u64); 4] = [
        ("each", &[], 300_000),
        ("atomic", &["--atomic"], 300_000),
        ("rotating", &["--segment-cap", "8KiB"], 100_000),
        ("none", &[], 0),
    ];
    for (session, flags, leave) in rows {
        cli.json(&["append", session], &sample()?)?;
        fill(leave)?;
        let output =
            cli.command(&["append", session, "--ack", "--json"]).arg(input).args(flags).output()?;
        fs::remove_file(&ballast)?;
        recovers(cli, session, 13, &output).with_context(|| format!("the session {session}"))?;
    }

    cli.json(&["append", "s"], &sample()?.repeat(20))?;
    cli.json(&["checkpoint", "s"], b"")?;
    cli.json(&["append", "s"], &sample()?)?;
    cli.json(&["checkpoint", "s"], b"")?;
    cli.json(&["append", "s"], &sample()?)?;
    let before = tree::read(&cli.base)?;
    fill(0)?;
    for args in [&["checkpoint", "s"][..], &["fork", "s", "new"], &["salvage", "s", "new"]] {
        ensure!(cli.error(args, b"")?["error"] == "io", "{args:?} gave another error");
        ensure!(tree::read(&cli.base)? == before, "{args:?} failed, and left something behind");
    }
    // The ways of making room must work when there is none.
    ensure!(cli.json(&["gc", "s", "--keep", "1"], b"")?["bytes"] != 0, "gc freed nothing");
    fill(0)?;
    cli.json(&["rm", "each", "--yes"], b"")?;
    fs::remove_file(&ballast)?;
    cli.json(&["checkpoint", "s"], b"").map(drop)
}

fn read_only(cli: &Cli, dir: &Path) -> Result<()> {
    OpenOptions::new()
        .append(true)
        .open(cli.base.join("s/journal/000001.jsonl"))?
        .write_all(b"{\"half")?;
    let reads = [
        "read s",
        "status s",
        "verify s",
        "restore s",
        "resume s",
        "ls",
        "show s",
        "tail s",
        "search leap",
        "gc --dry-run",
    ];
    let read_all = || {
        reads
            .iter()
            .map(|args| cli.stdout(&args.split(' ').collect::<Vec<_>>(), b""))
            .collect::<Result<Vec<_>>>()
    };
    let before = read_all()?;
    binary::run(Command::new("mount").args(["-o", "remount,bind,ro"]).arg(dir))?;
    ensure!(read_all()? == before, "reading gives something else");
    for args in
        [&["append", "s"][..], &["append", "new"], &["checkpoint", "s"], &["rm", "s", "--yes"]]
    {
        let error = cli.error(args, b"{}")?;
        ensure!(
            error["error"] == "io" && error.to_string().contains("Read-only"),
            "{args:?} gave {error}"
        );
    }
    Ok(())
}
