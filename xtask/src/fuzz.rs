//! Running the targets in `xtask/fuzz` with cargo-fuzz, on the stable toolchain.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::binary::{self, Cli, cargo, root, sample};
use crate::tree;

const TARGETS: [&str; 5] = ["session", "canonical", "checkpoint", "append", "packed"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The targets [default: all]
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 300)]
    seconds: u32,
}

pub fn run(args: &Args) -> Result<()> {
    binary::run(cargo().args(["fuzz", "--version"]))
        .context("install it with `cargo install --locked cargo-fuzz`")?;
    let work = root().join("target/fuzz");
    seed(&work.join("corpus"))?;
    for target in TARGETS
        .into_iter()
        .filter(|it| args.targets.is_empty() || args.targets.iter().any(|named| named == it))
    {
        let mut fuzz = cargo();
        // The sanitizers need nightly, and have nothing to find in code with no `unsafe`.
        fuzz.args([
            "fuzz",
            "run",
            "--fuzz-dir",
            "xtask/fuzz",
            "--sanitizer",
            "none",
            "--debug-assertions",
        ]);
        fuzz.arg("--target-dir").arg(&work).arg(target).arg(work.join("corpus").join(target));
        fuzz.args([
            "--",
            "-dict=xtask/fuzz/tokens.dict",
            "-max_len=4096",
            "-timeout=20",
            "-rss_limit_mb=512",
        ]);
        binary::run(
            fuzz.args(["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"])
                .arg(format!("-max_total_time={}", args.seconds)),
        )?;
        println!("ok      {target}: {} s with no finding", args.seconds);
    }
    Ok(())
}

/// Starts each corpus from the sample session. The targets split their input at 0xFF, which no
/// UTF-8 has.
fn seed(corpus: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let cli = Cli::new(&binary::build(&[])?, scratch.path());
    let sample = sample()?;
    let lines: Vec<&[u8]> = sample.split_inclusive(|&byte| byte == b'\n').collect();
    let mut seeds = tree::Tree::from([("append/sample".into(), sample.clone())]);
    seeds.insert(
        "canonical/numbers".into(),
        br#"{"b":[1e3,-0,0.1,12345678901234567890123],"a":"\ud83d\ude00\n"}"#.into(),
    );
    seeds.insert("packed/whole".into(), vec![0; 4]);
    let undoing = include_bytes!("../fuzz/undoing.jsonl");
    seeds.insert("append/undoing".into(), undoing.into());
    cli.json(&["append", "undoing", "--plain"], undoing)?;
    cli.json(&["checkpoint", "undoing", "--savepoint", "--fold", "context"], b"")?;
    let files = ["meta.json", "HEAD", "journal/000001.jsonl"];
    let parts = files.map(|name| fs::read(cli.base.join("undoing").join(name)).unwrap_or_default());
    seeds.insert("session/undoing".into(), parts.join(&0xFF));
    for mode in ["plain", "chain"] {
        cli.json(&["append", mode, &format!("--{mode}"), "--segment-cap", "600"], lines[0])?;
        cli.json(&["append", mode, "--atomic"], &[lines[2], lines[7]].concat())?;
        let part = |name: &str| fs::read(cli.base.join(mode).join(name)).unwrap_or_default();
        let lagging = part("HEAD");
        cli.json(&["append", mode, "--atomic"], b"{}\n{}")?;
        for (name, head) in [("lagging", lagging), ("closed", part("HEAD"))] {
            let parts = [
                part("meta.json"),
                head,
                part("journal/000001.jsonl"),
                part("journal/000002.jsonl"),
            ];
            seeds.insert(format!("session/{mode}-{name}").into(), parts.join(&0xFF));
        }
    }
    for fold in ["transcript", "summary", "applied", "context"] {
        let written = cli.json(&["checkpoint", "plain", "--fold", fold], b"")?;
        let record = cli.json(&["read", "plain", "--from", &written["offset"].to_string()], b"")?;
        let label = record["fold"].as_str().context("no fold")?;
        let snapshot = fs::read(
            cli.base.join("plain").join(written["snapshot_ref"].as_str().context("no snapshot")?),
        )?;
        let pointer = format!(
            r#""tip_offset":3,"snapshot_ref":"snapshots/%.json","snapshot_hash":"%","fold":"{label}""#
        );
        let rewind = r#"{"id":8,"family":"meta","type":"rewind","payload":{"to":3}}"#;
        for (name, keys, more) in [
            ("old", r#""kind":"checkpoint""#, String::new()),
            ("new", r#""kind":"checkpoint","through":3,"open":[]"#, format!("{rewind}\n")),
            ("savepoint", r#""kind":"savepoint","through":3,"open":[]"#, format!("{rewind}\n")),
        ] {
            let parts = [format!("{keys},{pointer}").into_bytes(), snapshot.clone(), more.into()];
            seeds.insert(format!("checkpoint/{fold}-{name}").into(), parts.join(&0xFF));
        }
    }
    tree::write(&seeds, corpus)
}
