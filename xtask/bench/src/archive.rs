//! A whole store of coding sessions: its size, and importing, searching and counting it, beside the
//! tools that people use for that.

use std::ffi::OsStr;
use std::fs;
use std::io::BufRead;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use journal_redact::RULES;

use crate::bench::Bench;
use crate::child;
use crate::home::{bytes_below, lay_out};
use crate::reading::time_hashing;
use crate::report::{Report, Samples, Target, interleave, time};

const MEMORY_MIB: f64 = 256.0;

/// What is searched for, and at most how many times ripgrep's time that may take on plain segments.
const SEARCHES: [(&str, &[&str], f64); 4] = [
    ("a rare word", &["xylophone"], 1.5),
    ("a common word", &["-i", "error"], 2.0),
    ("no literal", &[r"\d{3}-\d{2}-\d{4}"], 2.0),
    ("no literal", &[r"[A-Z]{12}\d"], 2.0),
];

/// What `find` is given. Each may take twice as long as ripgrep does for the first, on a packed store.
const FINDS: [(&str, &[&str]); 3] = [
    ("a rare word", &["xylophone"]),
    ("three words", &["watcher", "theme", "reload"]),
    ("three common words", &["error", "test", "file"]),
];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// How many copies of the transcripts each store has
    #[arg(long, value_delimiter = ',', default_value = "100")]
    pub copies: Vec<usize>,
    /// The program agentsview, from PyPI; without it, its rows are left out
    #[arg(long)]
    agentsview: Option<PathBuf>,
    /// The program ccusage, from npm; likewise
    #[arg(long)]
    ccusage: Option<PathBuf>,
}

/// A scratch home with copies of the transcripts in it, and the stores that are made of them.
struct Home<'a> {
    bench: &'a Bench,
    dir: tempfile::TempDir,
    /// How many transcripts it has, for the names of the rows.
    label: String,
    source_bytes: u64,
    /// The slow programs are run less often on a large store.
    repeats: usize,
}

pub fn run(
    bench: &Bench,
    args: &Args,
    transcripts: &[PathBuf],
    copies: usize,
    report: &mut Report,
) -> Result<()> {
    let home = Home::new(bench, transcripts, copies)?;
    home.import(args, report)?;
    home.size(report)?;
    home.search(report)?;
    home.find(report)?;
    home.usage(args, report)?;
    home.memory(report)
}

/// Scans a packed archive for secrets, beside ripgrep with the rules' own patterns.
pub fn secrets(
    bench: &Bench,
    transcripts: &[PathBuf],
    copies: usize,
    report: &mut Report,
) -> Result<()> {
    let home = Home::new(bench, transcripts, copies)?;
    seconds(home.journal("packed", &["archive"]))?;
    let scan = || home.journal("packed", &["secrets", "--json"]);
    let places = || Ok::<_, anyhow::Error>(scan().output()?.stdout.lines().count());
    let in_transcripts = places()?;
    report.fact(&format!("Secrets found in {}", home.label), in_transcripts.to_string());

    // ripgrep must find something, or its exit code would hide a failure.
    let event = format!(r#"{{"text":"{}p_{}"}}"#, "gh", "Zq7Lm2".repeat(6));
    journal_chain::store(home.path("packed"))
        .open("needle", Default::default())?
        .append(&*event)?;
    ensure!(places()? == in_transcripts + 1, "`secrets` missed the key that was planted");
    let theirs = || {
        let mut rg = home.command("rg", &["--no-ignore", "-z"]);
        rg.args(RULES.iter().flat_map(|rule| ["-e", rule.pattern()])).arg(home.path("packed"));
        seconds(rg)
    };
    let row = ("`secrets`, packed", "`rg -z`", Target::AtMost(1.0));
    home.race(row, bench.repeats.min(home.repeats + 2), [&|| seconds(scan()), &theirs], report)?;
    let peak = child::peak(&scan())?;
    let verdict = if peak <= MEMORY_MIB { "met" } else { "**missed**" };
    let peak = format!("{peak:.0}; ≤ {MEMORY_MIB}: {verdict}");
    report.fact(&format!("Peak MiB of `secrets`, {}", home.label), peak);
    Ok(())
}

/// Verifies a whole archive, plain and then packed. Both rates count the unpacked bytes.
pub fn audit(
    bench: &Bench,
    transcripts: &[PathBuf],
    copies: usize,
    report: &mut Report,
) -> Result<()> {
    let home = Home::new(bench, transcripts, copies)?;
    seconds(home.journal("store", &["archive", "--no-pack"]))?;
    let (store, mut bytes) = (journal_chain::store(home.path("store")), 0);
    for session in store.sessions()? {
        bytes += store.reader(session)?.size()?;
    }
    for form in ["plain", "packed"] {
        if form == "packed" {
            seconds(home.journal("store", &["pack"]))?;
        }
        bench.settle()?;
        let (work, verify) =
            (format!("`verify`, {form}, {}", home.label), || home.journal("store", &["verify"]));
        // This also brings the files into the page cache.
        let peak = child::peak(&verify())?;
        report.fact(&format!("Peak MiB, {work}"), format!("{peak:.0}"));
        let times = interleave(bench.repeats.min(home.repeats + 2), |side| match side {
            0 => seconds(verify()),
            _ => time_hashing(bytes as usize),
        })?;
        let [ours, hashing] = times.map(|times| times.rate(bytes as f64 / 1e6));
        let row = (work.as_str(), "real", "MB/s");
        report.compare(row, &ours, "SHA-256, one core", &hashing, Target::AtLeast(1.0));
    }
    Ok(())
}

/// The seconds that a command takes. Its output goes into a pipe, as some programs notice `/dev/null`.
fn seconds(mut command: Command) -> Result<f64> {
    time(|| {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("{command:?}"))?;
        std::io::copy(&mut child.stdout.take().context("no pipe")?, &mut std::io::sink())?;
        let status = child.wait()?;
        ensure!(status.success(), "{command:?} ended with {status}");
        Ok(())
    })
}

impl<'a> Home<'a> {
    fn new(bench: &'a Bench, transcripts: &[PathBuf], copies: usize) -> Result<Self> {
        let dir = bench.scratch()?;
        let label = format!("{} transcripts", copies * transcripts.len());
        let source_bytes = lay_out(transcripts, copies, &dir.path().join("home"))?;
        let repeats = bench.repeats.min((300 / copies).max(1));
        Ok(Self { bench, dir, label, source_bytes, repeats })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A program that sees this home, and none of the caller's variables but `PATH`.
    fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .stdin(Stdio::null())
            .env_clear()
            .env("HOME", self.path("home"))
            .env("TZ", "UTC");
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("AGENTSVIEW_DATA_DIR", self.path("agentsview"))
            .env("AGENTSVIEW_NO_DAEMON", "1");
        command
            .env("AGENTSVIEW_TELEMETRY_ENABLED", "0")
            .env("AGENTSVIEW_DISABLE_UPDATE_CHECK", "1");
        command
    }

    fn journal(&self, store: &str, args: &[&str]) -> Command {
        let mut command = self.command(&self.bench.journal, args);
        command.arg("--dir").arg(self.path(store));
        command
    }

    /// Times `ours` and `theirs` in turns, and reports our time over theirs.
    fn race(
        &self,
        (work, against, target): (&str, &str, Target),
        repeats: usize,
        sides: [&dyn Fn() -> Result<f64>; 2],
        report: &mut Report,
    ) -> Result<()> {
        let [ours, theirs] = interleave(repeats, |side| sides[side]())?;
        report.compare(
            (&format!("{work}, {}", self.label), "real", "ms"),
            &ours,
            against,
            &theirs,
            target,
        );
        Ok(())
    }

    /// Leaves the stores `packed` and `plain`, and that of agentsview.
    fn import(&self, args: &Args, report: &mut Report) -> Result<()> {
        let afresh = |store: &str, command: Command| {
            if self.path(store).exists() {
                fs::remove_dir_all(self.path(store))?;
            }
            self.bench.settle()?;
            seconds(command)
        };
        let (archive, plain) = (
            || self.journal("packed", &["archive"]),
            self.journal("plain", &["archive", "--no-pack"]),
        );
        let unpacked = afresh("plain", plain)?;
        let speed = self.source_bytes as f64 / 1e6 / unpacked;
        report.fact(
            &format!("First `archive --no-pack`, {}", self.label),
            format!("{unpacked:.1} s, {speed:.0} MB/s"),
        );
        let Some(agentsview) = &args.agentsview else {
            return afresh("packed", archive()).map(drop);
        };
        let sync = || self.command(agentsview, &["sync"]);
        let row = ("First `archive`", "`agentsview sync`", Target::AtMost(0.1));
        self.race(
            row,
            self.repeats,
            [&|| afresh("packed", archive()), &|| afresh("agentsview", sync())],
            report,
        )?;
        self.bench.settle()?;
        let row = ("`archive` with nothing new", "`agentsview sync`", Target::AtMost(0.5));
        self.race(
            row,
            self.bench.repeats.min(5),
            [&|| seconds(archive()), &|| seconds(sync())],
            report,
        )
    }

    fn size(&self, report: &mut Report) -> Result<()> {
        let megabytes = |bytes: u64| Samples(vec![bytes as f64 / 1e6]);
        let (work, packed) = (
            format!("Size of the archive, {}", self.label),
            megabytes(bytes_below(&self.path("packed"))?),
        );
        report.compare(
            (&work, "real", "MB"),
            &packed,
            "the sources",
            &megabytes(self.source_bytes),
            Target::AtMost(0.3),
        );
        if self.path("agentsview").exists() {
            let theirs = megabytes(bytes_below(&self.path("agentsview"))?);
            report.compare((&work, "real", "MB"), &packed, "agentsview", &theirs, Target::None);
        }
        let ratio = bytes_below(&self.path("plain"))? as f64 / self.source_bytes as f64;
        report.fact(
            &format!("Size with `--no-pack`, {}", self.label),
            format!("{ratio:.2} of the sources"),
        );
        Ok(())
    }

    fn search(&self, report: &mut Report) -> Result<()> {
        // Each search must find something, or its exit code would hide a failure.
        let event = r#"{"text":"xylophone 555-01-2345 ABCDEFGHIJKL7 error"}"#;
        for store in ["plain", "packed"] {
            journal_chain::store(self.path(store))
                .open("needle", Default::default())?
                .append(event)?;
        }
        for (store, flags) in [("plain", &[][..]), ("packed", &["-z"])] {
            for (kind, pattern, most) in SEARCHES {
                let ours = || seconds(self.journal(store, &[&["search"], pattern].concat()));
                let theirs = || {
                    let mut rg = self.command("rg", &[&["--no-ignore"], flags, pattern].concat());
                    rg.arg(self.path(store));
                    seconds(rg)
                };
                let work = format!("`search {}` ({kind}), {store}", pattern.join(" "));
                let (against, most) =
                    if flags.is_empty() { ("`rg`", most) } else { ("`rg -z`", 1.0) };
                // Once, to have the files in the page cache.
                ours()?;
                self.race(
                    (&work, against, Target::AtMost(most)),
                    self.bench.repeats.min(self.repeats + 2),
                    [&ours, &theirs],
                    report,
                )?;
            }
        }
        Ok(())
    }

    /// Needs the session that [`search`](Self::search) has added.
    fn find(&self, report: &mut Report) -> Result<()> {
        let theirs = || {
            let mut rg = self.command("rg", &["--no-ignore", "-z", "-i", "xylophone"]);
            rg.arg(self.path("packed"));
            seconds(rg)
        };
        for (kind, words) in FINDS {
            let ours = || seconds(self.journal("packed", &[&["find"], words].concat()));
            let work = format!("`find {}` ({kind}), packed", words.join(" "));
            self.race(
                (&work, "`rg -z -i xylophone`", Target::AtMost(2.0)),
                self.bench.repeats.min(self.repeats + 2),
                [&ours, &theirs],
                report,
            )?;
        }
        Ok(())
    }

    fn usage(&self, args: &Args, report: &mut Report) -> Result<()> {
        let agentsview = args
            .agentsview
            .as_ref()
            .map(|it| ("agentsview", it, &["usage", "daily", "--offline", "--all"][..]));
        let ccusage = args.ccusage.as_ref().map(|it| ("ccusage", it, &["daily", "--offline"][..]));
        let ours = || seconds(self.journal("packed", &["usage"]));
        let first = Samples(vec![ours()?]);
        for (name, program, args) in agentsview.into_iter().chain(ccusage) {
            let theirs = || seconds(self.command(program, args));
            let work = format!("First `usage`, {}", self.label);
            report.compare(
                (&work, "real", "ms"),
                &first,
                name,
                &Samples(vec![theirs()?]),
                Target::AtMost(0.5),
            );
            self.race(
                ("`usage` again", name, Target::AtMost(0.5)),
                self.repeats,
                [&ours, &theirs],
                report,
            )?;
        }
        Ok(())
    }

    fn memory(&self, report: &mut Report) -> Result<()> {
        fs::remove_dir_all(self.path("packed"))?;
        let commands =
            [&["archive"][..], &["search", "-i", "error"], &["find", "error"], &["usage"], &["ls"]];
        let peaks = commands
            .iter()
            .map(|args| child::peak(&self.journal("packed", args)))
            .collect::<Result<Vec<_>>>()?;
        let each =
            commands.iter().zip(&peaks).map(|(args, peak)| format!("`{}` {peak:.0}", args[0]));
        let verdict =
            if peaks.iter().all(|peak| *peak <= MEMORY_MIB) { "met" } else { "**missed**" };
        let peaks = format!("{}; ≤ {MEMORY_MIB}: {verdict}", Vec::from_iter(each).join(", "));
        report.fact(&format!("Peak MiB, {}", self.label), peaks);
        Ok(())
    }
}

/// The size of each transcript's own archive, which no copy can flatter.
pub fn each_alone(bench: &Bench, transcripts: &[PathBuf], report: &mut Report) -> Result<()> {
    for path in transcripts {
        let (dir, bytes) = (bench.scratch()?, path.metadata()?.len());
        bench.time_command(dir.path(), &format!("archive --json {}", path.display()))?;
        bench.time_command(dir.path(), "pack")?;
        let (name, ratio) =
            (path.file_name().unwrap_or_default(), bytes_below(dir.path())? as f64 / bytes as f64);
        report.fact(
            &format!("Size of the archive of `{}` alone", name.display()),
            format!("{ratio:.2} of its {:.1} MB", bytes as f64 / 1e6),
        );
    }
    Ok(())
}
