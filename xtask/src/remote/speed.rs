//! Backing up a whole archive and getting it back, beside `rclone sync` of the same directory.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cost::{MAX_MEMORY_MIB, await_peak_mib};
use super::delay;
use super::minio::{BUCKET, Minio, PASSWORD, REGION, USER};
use crate::binary;
use crate::home::{bytes_below, lay_out};
use crate::process::{Process, bare};
use crate::report::{Report, Samples, Target, time};

const DELAY: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Transcripts of Claude Code, Codex or pi
    #[arg(required = true, value_name = "TRANSCRIPT")]
    transcripts: Vec<PathBuf>,
    /// How many copies of the transcripts each archive has
    #[arg(long, value_delimiter = ',', default_value = "100,1000")]
    copies: Vec<usize>,
    /// The MinIO server's binary; `.ci/minio` installs one and prints its path
    #[arg(long, value_name = "PATH", default_value = "minio")]
    minio: PathBuf,
    /// rclone's binary, as conda-forge has it
    #[arg(long, value_name = "PATH", default_value = "rclone")]
    rclone: PathBuf,
    /// The command to measure [default: a release build of this checkout]
    #[arg(long, value_name = "PATH")]
    journal: Option<PathBuf>,
}

/// An archive, and a server with an empty bucket.
struct Site<'a> {
    journal: &'a Path,
    rclone: &'a Path,
    dir: &'a Path,
    /// The server's address behind the delay.
    endpoint: SocketAddr,
}

pub fn run(args: &Args) -> Result<()> {
    let journal = args.journal.clone().map_or_else(|| binary::build(&["--release"]), Ok)?;
    // Not the usual temporary directory, which may be in memory.
    let target = binary::root().join("target");
    fs::create_dir_all(&target)?;
    let mut report = Report::new();
    for &copies in &args.copies {
        let scratch = tempfile::tempdir_in(&target)?;
        let dir = scratch.path();
        let minio = Minio::start(&args.minio, dir.join("minio"))?;
        let site = Site {
            journal: &journal,
            rclone: &args.rclone,
            dir,
            endpoint: delay::start(minio.address, DELAY)?,
        };
        lay_out(&args.transcripts, copies, &dir.join("home"))?;
        site.output(site.journal("archive", &["archive"]))?;
        site.output(site.journal("archive", &["pack"]))?;
        fs::remove_dir_all(dir.join("home"))?;
        site.measure(&format!("{} transcripts", copies * args.transcripts.len()), &mut report)?;
    }
    report.finish();
    Ok(())
}

impl Site<'_> {
    /// The command, with the store that has this name.
    fn journal(&self, store: &str, args: &[&str]) -> Command {
        let mut command = bare(self.journal);
        command
            .arg("--dir")
            .arg(self.dir.join(store))
            .args(args)
            .env("HOME", self.dir.join("home"));
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.endpoint));
        command.envs([("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)]);
        command
    }

    /// rclone with its defaults, and the server as its remote `minio`.
    fn rclone(&self, args: &[&str]) -> Command {
        let mut command = bare(self.rclone);
        command.args(args).arg("--quiet").current_dir(self.dir).env("HOME", self.dir.join("home"));
        let endpoint = format!("http://{}", self.endpoint);
        let settings = [
            ("TYPE", "s3"),
            ("PROVIDER", "Minio"),
            ("ENDPOINT", &endpoint),
            ("REGION", REGION),
            ("ACCESS_KEY_ID", USER),
            ("SECRET_ACCESS_KEY", PASSWORD),
        ];
        command.envs(settings.map(|(name, value)| (format!("RCLONE_CONFIG_MINIO_{name}"), value)));
        command
    }

    fn output(&self, mut command: Command) -> Result<Vec<u8>> {
        let output = command
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("{:?}", command.get_program()))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }

    /// A command's seconds, and its peak memory in MiB.
    fn timed(&self, mut command: Command) -> Result<(Samples, u64)> {
        // Neither program is to wait for what the other has left unwritten.
        rustix::fs::sync();
        let mut peak = 0;
        let seconds = time(|| {
            let process = Process(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
            peak = await_peak_mib(process)?;
            Ok(())
        })?;
        Ok((Samples(vec![seconds]), peak))
    }

    fn measure(&self, label: &str, report: &mut Report) -> Result<()> {
        let packed = bytes_below(&self.dir.join("archive"))?;
        let (url, theirs) = (format!("s3://{BUCKET}/journal"), format!("minio:{BUCKET}/rclone"));
        let works =
            [("push", "archive", ["archive", &theirs]), ("pull", "pulled", [&theirs, "synced"])];
        for (verb, store, [from, to]) in works {
            for run in ["first", "nothing new"] {
                let (ours, peak) = self.timed(self.journal(store, &[verb, "--all", &url]))?;
                let (rclone, _) = self.timed(self.rclone(&["sync", from, to]))?;
                let work = format!("{label}: `{verb} --all`, {run}");
                report.compare(
                    (&work, "real", "ms"),
                    &ours,
                    "rclone sync",
                    &rclone,
                    Target::AtMost(0.5),
                );
                report.fact(
                    &format!("{work}: peak memory (at most {MAX_MEMORY_MIB} MiB)"),
                    format!("{peak} MiB"),
                );
            }
        }
        let size = self.output(self.rclone(&[
            "size",
            "--json",
            "--fast-list",
            &format!("minio:{BUCKET}/journal"),
        ]))?;
        let stored =
            serde_json::from_slice::<Value>(&size)?["bytes"].as_u64().context("no size")?;
        let [stored, packed] = [stored, packed].map(|bytes| Samples(vec![bytes as f64 / 1e6]));
        let work = format!("{label}: size of the remote");
        report.compare(
            (&work, "real", "MB"),
            &stored,
            "the packed archive",
            &packed,
            Target::AtMost(1.3),
        );

        let heads = |store| self.output(self.journal(store, &["verify"]));
        ensure!(heads("pulled")? == heads("archive")?, "the pull gave other sessions back");
        Ok(())
    }
}
