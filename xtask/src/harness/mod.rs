//! Killing the example harness at random moments. It must send its model what an unbroken run does.

mod check;
mod place;
mod user;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::check::{Counts, Trace};
use self::place::Example;
use self::user::User;
use crate::binary;

const SESSIONS: [&str; 4] = ["s1", "s2", "s3", "s4"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How often to kill it
    #[arg(long, default_value_t = 500)]
    kills: u64,
    /// A program that checks each finished session, given its directory
    #[arg(long)]
    #[arg(conflicts_with = "postgres")]
    checker: Option<PathBuf>,
    /// Keep the sessions in the database of `cargo xtask postgres run`, so that no restart finds any on its disk
    #[arg(long)]
    postgres: bool,
}

/// What the sessions of one store did, over all the lives of its server.
#[derive(Default)]
struct Round {
    traces: BTreeMap<String, Trace>,
    kills: u64,
    resent: u64,
}

/// When the server is killed, given the time of an unbroken run.
#[derive(Clone, Copy)]
enum Kills {
    Never,
    /// The next server has to wait for the locks by itself.
    Once(Duration),
    Often(Duration),
}

pub fn run(args: &Args) -> Result<()> {
    let example = Example::build(args.postgres)?;
    let (dir, start) = (tempfile::tempdir()?, Instant::now());
    let unbroken = play(&example, dir.path(), Kills::Never)?
        .traces
        .remove(SESSIONS[0])
        .context("nothing ran")?;
    let patience = start.elapsed();
    check::covers_everything(&example.store(dir.path())?.reader(SESSIONS[0])?, &unbroken)?;

    let (mut kills, mut resent, mut sessions, mut counts) = (0, 0, 0, Counts::default());
    while kills < args.kills {
        let dir = tempfile::tempdir()?;
        let plan = if sessions == 0 { Kills::Once(patience) } else { Kills::Often(patience) };
        let checked = play(&example, dir.path(), plan).and_then(|round| {
            let base = dir.path().join("sessions");
            for session in SESSIONS {
                let (reader, trace) =
                    (example.store(dir.path())?.reader(session)?, round.traces.get(session));
                check::compare(
                    &reader,
                    trace.context("a session sent nothing")?,
                    &unbroken,
                    &mut counts,
                )
                .context(session)?;
            }
            if let Some(checker) = &args.checker {
                binary::run(
                    Command::new(checker)
                        .arg(base.join(SESSIONS[0]))
                        .stdout(std::process::Stdio::null()),
                )?;
            }
            Ok(round)
        });
        let round =
            checked.with_context(move || format!("the sessions are in {:?}", dir.keep()))?;
        (kills, resent, sessions) =
            (kills + round.kills, resent + round.resent, sessions + SESSIONS.len());
    }
    let Counts { requests, unknown, repeated, early_steers } = counts;
    println!(
        "ok      {kills} kills in {sessions} sessions, with {resent} commands sent again; {requests} requests \
         were valid and matched the unbroken run's. {unknown} started calls were unknown, {repeated} safe ones \
         were started again, and {early_steers} steers reached a request whose reply a kill had lost"
    );
    Ok(())
}

/// Has a user go through the conversation in each session at once.
fn play(example: &Example, base: &Path, kills: Kills) -> Result<Round> {
    let (mut round, socket, has_failed) =
        (Round::default(), base.join("socket"), AtomicBool::new(false));
    thread::scope(|scope| {
        let users = SESSIONS.map(|session| {
            let user = User::new(&socket, session, &has_failed);
            scope.spawn(move || user.converse())
        });
        let is_done = || users.iter().all(|user| user.is_finished());
        let mut served = Ok(());
        while served.is_ok() && !is_done() {
            let life = match kills {
                Kills::Once(whole) if round.kills == 0 => whole / 2,
                Kills::Often(whole) => whole.mul_f64(fastrand::f64() * 0.3),
                _ => Duration::MAX,
            };
            served = serve(example, base, life, is_done, &mut round);
            if let Kills::Often(_) = kills {
                served = served.and_then(|()| example.let_locks_lapse(base));
            }
        }
        has_failed.store(served.is_err(), Ordering::Relaxed);
        let resent = users.map(|user| user.join().map_err(|_| anyhow!("a user panicked"))?);
        served?;
        round.resent = resent.into_iter().sum::<Result<u64>>()?;
        Ok(round)
    })
}

/// Runs the server until its `life` is over or the users are done, and notes what it printed.
fn serve(
    example: &Example,
    base: &Path,
    life: Duration,
    is_done: impl Fn() -> bool,
    round: &mut Round,
) -> Result<()> {
    // Files, since a pipe that filled up would hold the server still.
    let (output, errors) = (tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?);
    let mut server =
        example.command(base).stdout(output.reopen()?).stderr(errors.reopen()?).spawn()?;
    let start = Instant::now();
    while start.elapsed() < life && !is_done() && errors.as_file().metadata()?.len() == 0 {
        thread::sleep(Duration::from_millis(1));
    }
    round.kills += u64::from(!is_done());
    server.kill()?;
    server.wait()?;
    let complaint = std::fs::read_to_string(&errors)?;
    ensure!(complaint.is_empty(), "the server said: {complaint}");
    // A kill may cut a line short, but only the last.
    for line in std::fs::read_to_string(&output)?
        .split_inclusive('\n')
        .filter_map(|it| it.strip_suffix('\n'))
    {
        let [what, session, text] = Vec::from_iter(line.splitn(3, ' '))[..] else {
            bail!("the server printed {line:?}")
        };
        let trace = round.traces.entry(session.to_owned()).or_default();
        if what == "tool" { &mut trace.tools } else { &mut trace.requests }.push(text.to_owned());
    }
    Ok(())
}
