//! Naming a process so that a later one with the same pid is not taken for it.
//!
//! The rules are Raxol Journal's, so that both agree on whether a lock's holder is alive.

use std::process::{Command, Output};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::per_process::PerProcess;

/// A process that can't be shown to have ended.
#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    /// `None` if the system would not say, as for another user's process under `hidepid`.
    details: Option<Details>,
}

#[derive(Debug, PartialEq, Eq)]
struct Details {
    has_ended: bool,
    name: String,
    /// `ticks:<start time>`, or `lstart:<start time in UTC>` where there is no `/proc`.
    start: String,
}

impl Process {
    /// How `writer.lock` names this process.
    pub fn own_label() -> &'static str {
        static LABEL: PerProcess<String> = PerProcess::new();
        LABEL.get_or_init(|| {
            let pid = std::process::id();
            details(pid).map_or(pid.to_string(), |own| format!("{pid} {}", own.start))
        })
    }

    /// The process that a label names, unless it is known to have ended.
    pub fn named_by(label: &str) -> Option<Self> {
        let (pid, start) = label.trim().split_once(' ').unwrap_or((label.trim(), ""));
        let pid: u32 = pid.parse().ok()?;
        let details = details(pid);
        let has_ended = match &details {
            Some(details) => details.has_ended || starts_differ(start, &details.start),
            // Signal 0 is never delivered. It only asks whether there is such a process.
            None => test_kill_process(Pid::from_raw(pid.try_into().ok()?)?) == Err(Errno::SRCH),
        };
        (!has_ended).then_some(Self { pid, details })
    }

    /// Whether it could be a Raxol Journal writer, which is always an Erlang VM.
    pub fn may_be_beam(&self) -> bool {
        self.details.as_ref().is_none_or(|details| details.name.contains("beam"))
    }
}

/// Start times of different kinds can't be compared, so they show nothing.
fn starts_differ(recorded: &str, actual: &str) -> bool {
    match (recorded.split_once(':'), actual.split_once(':')) {
        (Some((kind, recorded)), Some((actual_kind, actual))) if kind == actual_kind => {
            let is_readable = kind != "ticks" || recorded.parse::<u64>().is_ok();
            is_readable && recorded.split_whitespace().ne(actual.split_whitespace())
        }
        _ => false,
    }
}

fn details(pid: u32) -> Option<Details> {
    if cfg!(target_os = "linux") {
        from_proc(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
    } else {
        from_ps(&ps(pid).output().ok()?)
    }
}

fn from_proc(stat: &str) -> Option<Details> {
    // The name is field 2, in parentheses, and may itself hold any character.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = rest.split_whitespace();
    let has_ended = fields.next()?.starts_with(['Z', 'X']);
    Some(Details { has_ended, name: name.to_owned(), start: format!("ticks:{}", fields.nth(18)?) })
}

fn ps(pid: u32) -> Command {
    let mut ps = Command::new("/bin/ps");
    ps.env("LC_ALL", "C").env("TZ", "UTC");
    ps.args(["-o", "state=,lstart=,comm=", "-p", &pid.to_string()]);
    ps
}

fn from_ps(output: &Output) -> Option<Details> {
    let text = String::from_utf8_lossy(&output.stdout);
    let fields: Vec<&str> = text.split_whitespace().collect();
    // `lstart` is five fields: `Thu Jan  1 00:00:00 2026`.
    let (state, rest) = fields.split_first().filter(|_| output.status.success())?;
    let (start, name) = rest.split_at_checked(5)?;
    Some(Details {
        has_ended: state.starts_with('Z'),
        name: name.join(" "),
        start: format!("lstart:{}", start.join(" ")),
    })
}

/// Only systems without `/proc` take this path, so no test through the public API reaches it.
#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn ps_is_asked_for_utc_and_its_failure_shows_nothing() {
        assert!(ps(1).get_envs().any(|it| it == ("TZ".as_ref(), Some("UTC".as_ref()))));
        let answer = |status, text: &str| {
            let status = ExitStatus::from_raw(status);
            from_ps(&Output { status, stdout: text.into(), stderr: Vec::new() })
        };
        let row = "S+   Thu Jan  1 00:00:00 2026     /opt/My Tools/beam.smp\n";
        let details = answer(0, row).unwrap();
        assert_eq!((details.has_ended, &*details.name), (false, "/opt/My Tools/beam.smp"));
        assert!(!starts_differ("lstart:Thu Jan  1 00:00:00 2026", &details.start));
        assert!(starts_differ("lstart:Thu Jan 1 00:00:01 2026", &details.start));
        assert_eq!((answer(1 << 8, row), answer(0, "")), (None, None));
        assert!(Process { pid: 1, details: None }.may_be_beam());
    }
}
