//! `journal push`, `journal pull` and `journal ls URL`. The work is done by `journal-remote`.
//!
//! The arguments are in every build, so that one without the `remote` feature can say how to get it.

#[cfg(feature = "remote")]
mod advice;
#[cfg(feature = "remote")]
mod run;
#[cfg(feature = "remote")]
mod sink;

use journal_core::Head;

#[cfg(feature = "remote")]
pub use self::run::{list, pull, push};
#[cfg(not(feature = "remote"))]
pub use self::unavailable::{list, pull, push};
use super::LockArgs;

#[derive(Debug, clap::Args)]
pub struct PushArgs {
    /// The session's id, or a unique prefix of it
    session: String,
    /// s3://bucket/prefix or file:///path
    url: String,
    /// Keep pushing as the session grows, until SIGINT or SIGTERM
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    credentials: CredentialArgs,
}

#[derive(Debug, clap::Args)]
pub struct PullArgs {
    /// The session's id
    session: String,
    /// s3://bucket/prefix or file:///path
    url: String,
    /// A head that `push` or `verify` printed earlier, which the remote must contain
    #[arg(long, value_name = "OFFSET:HASH")]
    head: Option<Head>,
    /// Refuse a base or session directory that others could tamper with
    #[arg(long, conflicts_with = "shared")]
    private: bool,
    /// Leave file modes to the umask, instead of 0700 and 0600
    #[arg(long)]
    shared: bool,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    credentials: CredentialArgs,
}

/// The flags of `ls` that concern a remote.
#[derive(Debug, clap::Args)]
pub struct AccessArgs {
    /// How many sessions to ask S3 for at a time
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    page_size: u16,
    #[command(flatten)]
    credentials: CredentialArgs,
}

#[derive(Debug, clap::Args)]
struct CredentialArgs {
    /// Without AWS_ACCESS_KEY_ID, ask the cloud for the role of this instance, task or pod
    #[arg(long)]
    instance_credentials: bool,
}

#[cfg(not(feature = "remote"))]
mod unavailable {
    use super::{AccessArgs, PullArgs, PushArgs};
    use crate::context::Context;
    use crate::failure::{Failure, Result};

    pub fn push(_: PushArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    pub fn pull(_: PullArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    pub fn list(_: &str, _: &AccessArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    fn how_to_get_it() -> Failure {
        Failure::usage(
            "this build has no remotes; in the source tree, run \
             `cargo install --path journal-cli --features remote`",
        )
    }
}
