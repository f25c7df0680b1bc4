//! A server in another region, one that can't keep pushes apart, and one that is far away.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::bench::{Bench, outcome, turn, turns};
use super::minio::REGION;

pub fn wrong_region(bench: &mut Bench) -> Result<String> {
    let here = bench.begin("--chain")?;
    for args in [&["push", "s"][..], &["push", "--follow", "s"], &["pull", "s"], &["ls"]] {
        let (code, said) = outcome(here.command(args).env("AWS_REGION", "eu-west-1"))?;
        ensure!(code == 2 && said["error"] == "wrong_region", "{said}");
        ensure!(said.to_string().contains(REGION), "{said}");
    }
    Ok("each command exits 2, and names the right one".to_owned())
}

pub fn ignored_condition(bench: &mut Bench) -> Result<String> {
    let here = bench.begin("--chain")?;
    here.append(&turn("first"))?;
    bench.proxy.hide_refusals();
    let (code, said) = outcome(&mut here.command(&["push", "s"]))?;
    ensure!(code == 2 && said["error"] == "unsupported_remote", "{said}");
    let log = bench.proxy.log();
    ensure!(log.iter().all(|it| it.method == "GET" || it.target.contains("/meta/")), "{log:?}");
    Ok("the first push is refused before it sends a record".to_owned())
}

pub fn slow_link(bench: &mut Bench) -> Result<String> {
    // Either way a request outlasts the 15 s for which a server may be silent.
    let (kilobytes, kib_a_second) = if bench.full { (42_000, 120) } else { (60, 2) };
    let here = bench.begin("--chain")?;
    here.append(&turns(kilobytes / 20, 20_000))?;
    bench.proxy.throttle(kib_a_second << 10);
    let (there, started) = (bench.beside(&here)?, Instant::now());
    let pushed = here.transfer("push")?;
    let push_time = started.elapsed();
    let pulled = there.transfer("pull")?;
    there.ensure_identical(&here)?;
    let counted = [pushed, pulled].iter().filter_map(|it| it["requests"].as_u64()).sum::<u64>();
    let repeated = bench.proxy.log().len() as u64 - counted;
    ensure!(repeated == 0, "{repeated} requests were repeated");
    Ok(format!(
        "{kilobytes} KB at {kib_a_second} KiB/s took {} s to push and {} s to pull, with no retry",
        push_time.as_secs(),
        (started.elapsed() - push_time).as_secs(),
    ))
}
