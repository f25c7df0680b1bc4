//! Push and pull against a real S3 server, MinIO, through a proxy that watches and meddles.
//!
//! Both listen on the loopback address only, and the credentials are made up.

mod audit;
mod bench;
mod cost;
mod delay;
mod faults;
mod follow;
mod minio;
mod proxy;
mod replacing;
mod servers;
mod sharing;
pub mod speed;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::bench::Bench;
use crate::binary;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The MinIO server's binary; `.ci/minio` installs one and prints its path
    #[arg(long, value_name = "PATH", default_value = "minio")]
    minio: PathBuf,
    /// Measure at full size: 10,000 pushes, a session of 1 GB, 40 MB over a slow link, 1,001 sessions in a listing
    #[arg(long)]
    full: bool,
    /// Run only the checks whose names hold this text
    only: Option<String>,
}

type Check = fn(&mut Bench) -> Result<String>;

const CHECKS: [(&str, Check); 21] = [
    ("round trip", sharing::round_trip),
    ("eight racing pushes", sharing::race),
    ("paged listing", sharing::listing),
    ("late snapshots", sharing::late_snapshots),
    ("wrong credentials", sharing::wrong_credentials),
    ("wrong region", servers::wrong_region),
    ("ignored condition", servers::ignored_condition),
    ("slow link", servers::slow_link),
    ("lost reply", faults::lost_reply),
    ("killed client", faults::killed_client),
    ("killed server", faults::killed_server),
    ("killed replacement", replacing::killed),
    ("killed removal", replacing::killed_removal),
    ("objects that are there", faults::objects_that_are_there),
    ("harmed objects", faults::harmed_objects),
    ("follow", follow::follow),
    ("add-only credentials", audit::add_only),
    ("signed list", audit::signed_list),
    ("cost of small pushes", cost::small_pushes),
    ("cost of ordinary turns", cost::ordinary_turns),
    ("large sessions", cost::large_sessions),
];

pub fn run(args: &Args) -> Result<()> {
    let is_chosen = |name: &str| args.only.as_ref().is_none_or(|only| name.contains(only));
    let checks: Vec<_> = CHECKS.into_iter().filter(|(name, _)| is_chosen(name)).collect();
    ensure!(!checks.is_empty(), "no check has that in its name");
    // Not the usual temporary directory, which may be in memory.
    let target = binary::root().join("target");
    fs::create_dir_all(&target)?;
    let scratch = tempfile::tempdir_in(target)?;
    // A copy, since any other build of the package replaces the original.
    let journal = scratch.path().join("journal");
    fs::copy(binary::build(&[])?, &journal)?;

    let mut bench = Bench::start(&args.minio, journal, scratch.path(), args.full)?;
    for (name, check) in checks {
        let started = Instant::now();
        let found = check(&mut bench).with_context(|| format!("{name} failed"))?;
        println!("ok  {name} ({:.0} s): {found}", started.elapsed().as_secs_f64());
    }
    Ok(())
}
