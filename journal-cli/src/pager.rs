//! The user's pager, chosen and started as git does.

use std::env;
use std::ffi::OsString;
use std::io;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;

use crate::failure::{Failure, Result};

/// The exit codes with which a shell says that it could not run a command.
const COULD_NOT_RUN: [i32; 2] = [126, 127];

#[derive(Debug)]
pub struct Pager(Child);

impl Pager {
    /// Starts the pager, and gives its input. It is `None` if the user wants none, or has chosen none
    /// and `less` is not installed. From then on, Ctrl-C is left to the pager.
    pub fn start() -> Option<(Self, ChildStdin)> {
        let mut command = command(env::var_os("JOURNAL_PAGER").or_else(|| env::var_os("PAGER")))?;
        // Quit if it fits on one screen, show colours, and leave the text on the screen afterwards.
        for (name, options) in [("LESS", "FRX"), ("LV", "-c")] {
            if env::var_os(name).is_none() {
                command.env(name, options);
            }
        }
        let mut child = command.stdin(Stdio::piped()).spawn().ok()?;
        // If we died of it, the shell and the pager would both be reading the terminal. Should this
        // fail, that is the worst that can happen.
        let _ = signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default());
        let input = child.stdin.take()?;
        Some((Self(child), input))
    }

    /// Waits for the user to quit. The input must have been dropped. It fails if the pager could not
    /// be run, since nothing was shown then.
    pub fn wait(mut self) -> Result<()> {
        let cause = match self.0.wait() {
            Ok(status) if status.code().is_some_and(|code| COULD_NOT_RUN.contains(&code)) => {
                io::Error::other(status.to_string())
            }
            Ok(_) => return Ok(()),
            Err(cause) => cause,
        };
        Err(Failure::io("could not run the pager", &cause)
            .advise("set JOURNAL_PAGER or PAGER to another, or pass --no-pager"))
    }
}

fn command(chosen: Option<OsString>) -> Option<Command> {
    let Some(chosen) = chosen else { return Some(Command::new("less")) };
    if chosen.is_empty() || chosen == "cat" {
        return None;
    }
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(chosen);
    Some(shell)
}
