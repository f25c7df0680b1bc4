//! One run on one disk: the journal, its peers and the hardware's limits, on the same events.

mod archive;
mod bench;
mod chart;
mod child;
mod harness;
mod home;
mod peers;
mod reading;
mod report;
mod scale;
mod workload;
mod writing;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::bench::Bench;
use crate::report::Report;
use crate::workload::Workload;

const TMPFS_MAGIC: u64 = 0x0102_1994;

type Part = fn(&Bench, &Workload, &mut Report) -> Result<()>;

const PARTS: [(&str, Part); 9] = [
    ("single", writing::single),
    ("threads", writing::threads),
    ("batches", writing::batches),
    ("replay", reading::replay),
    ("verify", reading::verify),
    ("scale", scale::one_session),
    ("harness", harness::resume_mid_turn),
    ("harness", harness::undos),
    ("harness", harness::undos_in_a_row),
];

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Transcripts, or folders of them, from which to draw the workload of real sizes
    transcripts: Vec<PathBuf>,
    /// A directory on the disk to measure; it needs 3 GB, and 4 times the size of the largest store
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target"))]
    dir: PathBuf,
    /// How often each measurement is made
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Run only these parts
    #[arg(long, value_delimiter = ',', value_parser = ["single", "threads", "batches", "replay", "verify", "scale", "harness", "store", "archive", "secrets", "audit"])]
    only: Vec<String>,
    /// Draw the ratios into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    #[command(flatten)]
    archive: archive::Args,
    #[arg(long, hide = true)]
    journal: PathBuf,
}

fn main() -> Result<()> {
    if let Some(done) = child::run_if_asked() {
        return done;
    }
    let args = Args::parse();
    ensure!(
        rustix::fs::statfs(&args.dir)?.f_type as u64 != TMPFS_MAGIC,
        "a sync on tmpfs does nothing; give --dir on a disk"
    );
    let bench = Bench {
        journal: args.journal,
        repeats: args.repeats.into(),
        dir: tempfile::tempdir_in(&args.dir)?,
    };
    let transcripts = files(&args.transcripts)?;
    let mut workloads = vec![Workload::small()];
    match transcripts.is_empty() {
        true => eprintln!("no transcript was given, so only small events are measured"),
        false => workloads.push(Workload::real(&transcripts)?),
    }
    for workload in &workloads {
        println!("{}", workload.describe());
    }
    let is_wanted =
        |part: &str| args.only.is_empty() || args.only.iter().any(|named| named == part);
    let mut report = Report::new();
    for (_, part) in PARTS.iter().filter(|(name, _)| is_wanted(name)) {
        workloads.iter().try_for_each(|workload| part(&bench, workload, &mut report))?;
    }
    if is_wanted("harness") {
        harness::one_picture(&bench, &mut report)?;
    }
    if is_wanted("store") {
        scale::many_sessions(&bench, &workloads[0], &mut report)?;
        scale::matches_in_one_record(&bench, &mut report)?;
        scale::import(&bench, &transcripts, &mut report)?;
    }
    if is_wanted("archive") && !transcripts.is_empty() {
        archive::each_alone(&bench, &transcripts, &mut report)?;
        for &copies in &args.archive.copies {
            archive::run(&bench, &args.archive, &transcripts, copies, &mut report)?;
        }
    }
    if is_wanted("secrets") && !transcripts.is_empty() {
        for &copies in &args.archive.copies {
            archive::secrets(&bench, &transcripts, copies, &mut report)?;
        }
    }
    if is_wanted("audit") && !transcripts.is_empty() {
        for &copies in &args.archive.copies {
            archive::audit(&bench, &transcripts, copies, &mut report)?;
        }
    }
    report.finish();
    args.chart.map_or(Ok(()), |path| {
        Ok(std::fs::write(path, chart::draw(&report.rows, ["small", "real"]))?)
    })
}

fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => files
                .extend(path.read_dir()?.flatten().map(|it| it.path()).filter(|it| is_jsonl(it))),
            false => files.push(path.clone()),
        }
    }
    files.sort();
    Ok(files)
}

fn is_jsonl(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}
