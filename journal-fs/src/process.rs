//! Naming a process so that a later one with the same pid is not taken for it.

use std::process::Command;
use std::sync::LazyLock;

/// A process that is running.
#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    name: String,
    /// `ticks:<start time>`, or `lstart:<start time>` where there is no `/proc`.
    started: String,
}

impl Process {
    /// The contents of `writer.lock` for this process.
    pub fn own_label() -> &'static str {
        static LABEL: LazyLock<String> = LazyLock::new(|| {
            let pid = std::process::id();
            Process::find(pid).map_or(pid.to_string(), |own| format!("{pid} {}", own.started))
        });
        &LABEL
    }

    /// The process that the contents of a `writer.lock` name, if it still runs.
    pub fn named_by(label: &str) -> Option<Self> {
        let (pid, started) = label.trim().split_once(' ').unwrap_or((label.trim(), ""));
        let same_start = |process: &Self| {
            started.is_empty() || process.started.split_whitespace().eq(started.split_whitespace())
        };
        Self::find(pid.parse().ok()?).filter(same_start)
    }

    /// Whether it is an Erlang VM, as every Raxol Journal writer is.
    pub fn is_beam(&self) -> bool {
        self.name.contains("beam")
    }

    fn find(pid: u32) -> Option<Self> {
        let (state, name, started) = if cfg!(target_os = "linux") {
            let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            // The name is field 2, in parentheses, and may itself hold any character.
            let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
            let mut fields = rest.split_whitespace();
            (fields.next()?.to_owned(), name.to_owned(), format!("ticks:{}", fields.nth(18)?))
        } else {
            let mut ps = Command::new("ps");
            ps.env("LC_ALL", "C").args(["-o", "state=,lstart=,comm=", "-p", &pid.to_string()]);
            let line = String::from_utf8_lossy(&ps.output().ok()?.stdout).into_owned();
            let (state, rest) = line.trim().split_once(' ')?;
            // `lstart` is 24 characters wide: `Thu Jan  1 00:00:00 2026`.
            let (started, name) = rest.trim_start().split_at_checked(24)?;
            (state.to_owned(), name.to_owned(), format!("lstart:{started}"))
        };
        (!state.starts_with(['Z', 'X'])).then_some(Self { pid, name, started })
    }
}
