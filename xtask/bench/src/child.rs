//! Measurements that need a process of their own, because this one's memory would show in them.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use journal_fs::Options;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wait4::Wait4;

const PEAK: &str = "--child-peak";
const SESSIONS: &str = "--child-sessions";
pub const OPEN_SESSIONS: usize = 1000;

pub fn run_if_asked() -> Option<Result<()>> {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    match args.as_slice() {
        [job, program, args @ ..] if job == PEAK => {
            Some(print_peak(Command::new(program).args(args)))
        }
        [job, dir] if job == SESSIONS => Some(print_growth(dir.as_ref())),
        _ => None,
    }
}

fn numbers(command: &mut Command) -> Result<Vec<f64>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout)?.split_whitespace().map(|number| Ok(number.parse()?)).collect()
}

/// The most memory that a command held, in MiB.
pub fn peak(command: &Command) -> Result<f64> {
    let mut child = Command::new(std::env::current_exe()?);
    child.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(numbers(child.arg(PEAK).arg(command.get_program()).args(command.get_args()))?[0]
        / f64::from(1 << 20))
}

fn print_peak(command: &mut Command) -> Result<()> {
    let used = command.stdout(Stdio::null()).spawn()?.wait4()?;
    ensure!(used.status.success(), "{command:?} failed");
    println!("{}", used.rusage.maxrss);
    Ok(())
}

/// What a thousand open sessions add to a process: KiB of memory, descriptors and threads.
pub fn growth(dir: &Path) -> Result<Vec<f64>> {
    numbers(Command::new(std::env::current_exe()?).arg(SESSIONS).arg(dir))
}

fn print_growth(dir: &Path) -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let measure = || -> Result<[usize; 3]> {
        let status = fs::read_to_string("/proc/self/status")?;
        let field = |name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        };
        Ok([
            field("VmRSS:").context("no VmRSS")?,
            fs::read_dir("/proc/self/fd")?.count(),
            field("Threads:").context("no Threads")?,
        ])
    };
    let (store, before) = (journal_chain::store(dir), measure()?);
    let open = |number| {
        let journal = store.open(format!("s{number}"), Options::default())?;
        journal.append("{}").map(|_| journal)
    };
    let journals = (0..OPEN_SESSIONS).map(open).collect::<Result<Vec<_>, _>>()?;
    // The background has its own descriptors open until every HEAD is written.
    while journals.iter().any(|journal| journal.durable_offset().is_ok_and(|offset| offset == 0)) {}
    for (before, after) in before.into_iter().zip(measure()?) {
        println!("{}", after - before);
    }
    Ok(())
}
