//! The property tests, run long; and the canonical form against a second implementation.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::binary::{self, Cli, cargo};
use crate::conformance::Bench;
use crate::tree;

/// What a user's program may turn on, and so turn on for us.
const OPTIONAL_FEATURES: &str = "serde_json/arbitrary_precision,serde_json/preserve_order";
const LIBRARIES: [&str; 4] = [
    "--package=journal-core",
    "--package=journal-fs",
    "--package=journal-chain",
    "--package=journal-checkpoint",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cases for each property; those that use the disk take a quarter as many
    #[arg(long, default_value_t = 8000)]
    cases: u32,
    /// The seed [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// An independent reader of the format, to check the canonical form with
    #[arg(long)]
    checker: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    println!("to repeat this run: cargo xtask props --seed {seed} --cases {}", args.cases);
    let test = |cases: u32, flags: &[&str]| {
        let mut test = cargo();
        test.env("PROPTEST_RNG_SEED", seed.to_string()).env("PROPTEST_CASES", cases.to_string());
        binary::run(test.args(["test", "--quiet", "--tests"]).args(flags))
    };
    // The whole workspace, so that what the README's test command built is used again.
    test(
        args.cases,
        &[
            "--workspace",
            "--all-features",
            "--",
            "props",
            "two_handles",
            "goes_on_as_its_original",
            "scanners",
            "normal_form",
            "accessors",
        ],
    )?;
    // With the optional features on: all of the libraries' tests, with few cases.
    test(64, &[&LIBRARIES[..], &["--features", OPTIONAL_FEATURES]].concat())?;

    let mut rng = fastrand::Rng::with_seed(seed);
    let count = u64::from(args.cases) * 10;
    let lines: String =
        (0..count).map(|_| format!("{{\"payload\":{}}}\n", value(&mut rng, 4))).collect();
    let store = |flags: &[&str]| -> Result<_> {
        let scratch = tempfile::tempdir()?;
        let cli = Cli::new(&binary::build(flags)?, scratch.path());
        cli.json(&["append", "s"], lines.as_bytes())?;
        if let Some(checker) = &args.checker {
            check(cli.clone(), checker, count)?;
        }
        let segments = tree::read(&cli.base.join("s/journal"))?;
        cli.json(&["append", "t"], &binary::sample()?)?;
        let snapshot =
            |fold| Ok(cli.json(&["checkpoint", "t", "--fold", fold], b"")?["snapshot_ref"].take());
        Ok((
            segments,
            ["transcript", "summary", "applied"]
                .into_iter()
                .map(snapshot)
                .collect::<Result<Vec<_>>>()?,
        ))
    };
    ensure!(
        store(&["--features", OPTIONAL_FEATURES])? == store(&[])?,
        "serde_json's features change what is stored"
    );
    println!(
        "ok      {count} generated values are stored alike with serde_json's optional features on and off"
    );
    match args.checker {
        Some(_) => println!("ok      the independent reader finds them canonical"),
        None => println!("skipped the independent reader: no --checker was given"),
    }
    Ok(())
}

fn check(cli: Cli, checker: &Path, records: u64) -> Result<()> {
    Bench { cli, checker }.check_format("s", records)
}

/// JSON text, dense in the places where two implementations might differ.
fn value(rng: &mut fastrand::Rng, depth: u8) -> String {
    let digits = |rng: &mut fastrand::Rng, most| {
        (0..rng.usize(1..=most)).map(|_| rng.digit(10)).collect::<String>()
    };
    let sign = if rng.bool() { "-" } else { "" };
    let finite =
        |float: f64| format!("{sign}{:e}", if float.is_finite() { float.abs() } else { 0.0 });
    match rng.u8(..if depth == 0 { 8 } else { 11 }) {
        0 => finite(f64::from_bits(rng.u64(..))),
        // Powers of two have a lopsided interval, and few bits make ties between spellings.
        1 => finite(f64::from(rng.u16(1..)) * 2_f64.powi(rng.i32(-1074..1000))),
        2 => finite(f64::from(rng.u8(1..)) * 2_f64.powi(rng.i32(-60..60))),
        // Around where the fixed form gives way to the exponent.
        3 => format!("{sign}{}.{}e{}", rng.u8(..10), digits(rng, 15), rng.i32(-9..20)),
        4 => format!("{sign}{}E{:+}", rng.u16(..200), rng.i32(-9..20)),
        5 => format!(
            "{sign}{}",
            if rng.u8(..9) == 0 { "0".to_owned() } else { format!("1{}", digits(rng, 60)) }
        ),
        6 | 7 => format!("\"{}\"", text(rng)),
        8 => format!(
            "[{}]",
            (0..rng.u8(..5)).map(|_| value(rng, depth - 1)).collect::<Vec<_>>().join(", ")
        ),
        _ => {
            let members = (0..rng.u8(..6))
                .map(|index| format!("\"{}{index}\": {}", text(rng), value(rng, depth - 1)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
    }
}

fn text(rng: &mut fastrand::Rng) -> String {
    let mut text = String::new();
    for _ in 0..rng.u8(..6) {
        let character = match rng.u8(..4) {
            0 => rng.char(..),
            1 => rng.char('\u{d000}'..'\u{10100}'),
            _ => rng.char(..'\u{a0}'),
        };
        if character < ' ' || character == '"' || character == '\\' || rng.bool() {
            text.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            text.push(character);
        }
    }
    text
}
