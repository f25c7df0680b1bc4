//! The flags of the commands that may create a session.

use std::process::{Command, Stdio};

use bytesize::ByteSize;
use journal_fs::{
    Access, Chain, Depth, Offset, Options, Parent, Reader, Relation, SessionId, Store,
};

use super::sessions::LockArgs;
use crate::failure::{Failure, Result};

/// How sessions are opened, and created if need be.
#[derive(Debug, clap::Args)]
pub struct SettingArgs {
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
    #[command(flatten)]
    lock: LockArgs,
}

/// The same, and what a single new session is.
#[derive(Debug, clap::Args)]
pub struct CreationArgs {
    #[command(flatten)]
    settings: SettingArgs,
    /// The title of a new session
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub title: Option<String>,
    /// The session that started a new one, and its offset then [default: its last]
    #[arg(long, value_name = "SESSION[@OFFSET]", value_parser = parse_parent)]
    parent: Vec<(SessionId, Option<Offset>)>,
}

impl SettingArgs {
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
        options
    }
}

impl CreationArgs {
    /// The options for opening `session`. It fails if that is new, and a parent is not there.
    pub fn options(&self, session: &str, store: &Store) -> Result<Options> {
        let mut options = self.settings.options();
        if let Some(title) = &self.title {
            options = options.title(title);
        }
        if !self.parent.is_empty() && !store.reader(session)?.exists()? {
            for (parent, offset) in &self.parent {
                options = options.parent(spawned_by(&store.reader(parent)?, *offset)?);
            }
        }
        Ok(options)
    }
}

fn parse_parent(text: &str) -> Result<(SessionId, Option<Offset>), String> {
    let (id, offset) = text.split_once('@').map_or((text, None), |(id, at)| (id, Some(at)));
    let id = SessionId::new(id).map_err(|error| error.to_string())?;
    let offset = offset.map(str::parse).transpose();
    Ok((id, offset.map_err(|_| "give an offset after the @, as in run-42@17")?))
}

fn spawned_by(parent: &Reader, offset: Option<Offset>) -> Result<Parent> {
    let (id, last) = (parent.id(), parent.survey(Depth::Glance)?.intact()?.last_offset());
    match offset.unwrap_or(last) {
        offset if offset <= last => Ok(Parent::new(id, offset, Relation::Spawn)),
        offset => Err(Failure::usage(format!(
            "the parent {id} ends at offset {last}, before {offset}; give an offset that it has"
        ))),
    }
}

/// Notes the current directory and its git branch, for a new session's `meta.json`.
pub fn from_here(mut options: Options) -> Options {
    if let Ok(cwd) = std::env::current_dir() {
        options = options.cwd(&cwd.to_string_lossy());
    }
    let git = Command::new("git").args(["branch", "--show-current"]).stdin(Stdio::null()).output();
    let branch = git.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    match branch {
        Ok(branch) if !branch.is_empty() => options.git_branch(&branch),
        _ => options,
    }
}
