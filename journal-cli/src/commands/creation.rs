//! The flags of the commands that may create a session.

use std::process::{Command, Stdio};

use bytesize::ByteSize;
use journal_fs::{Access, Chain, Options};

use super::LockArgs;

#[derive(Debug, clap::Args)]
pub struct CreationArgs {
    /// Create the session without a hash chain
    #[arg(long, conflicts_with = "chain")]
    plain: bool,
    /// Refuse a session that has no hash chain
    #[arg(long)]
    chain: bool,
    /// Refuse a base or session directory that others could tamper with
    #[arg(long, conflicts_with = "shared")]
    private: bool,
    /// Leave file modes to the umask, instead of 0700 and 0600
    #[arg(long)]
    shared: bool,
    /// Start a new segment at this size [default: the session's own, else 8MiB]
    #[arg(long, value_name = "SIZE")]
    segment_cap: Option<ByteSize>,
    /// The title of a new session
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub title: Option<String>,
    #[command(flatten)]
    lock: LockArgs,
}

impl CreationArgs {
    pub fn options(&self) -> Options {
        let mut options = self.lock.options();
        if self.plain || self.chain {
            options = options.chain(if self.plain { Chain::Plain } else { Chain::Required });
        }
        if self.private || self.shared {
            options = options.access(if self.private { Access::Private } else { Access::Shared });
        }
        if let Some(cap) = self.segment_cap {
            options = options.segment_cap(cap.as_u64());
        }
        self.title.iter().fold(options, |options, title| options.title(title))
    }
}

/// Notes the current directory and its git branch, for a new session's `meta.json`.
pub fn from_here(mut options: Options) -> Options {
    if let Ok(cwd) = std::env::current_dir() {
        options = options.cwd(&cwd.to_string_lossy());
    }
    let git = Command::new("git").args(["branch", "--show-current"]).stdin(Stdio::null()).output();
    let branch = git.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    branch
        .iter()
        .filter(|branch| !branch.is_empty())
        .fold(options, |options, branch| options.git_branch(branch))
}
