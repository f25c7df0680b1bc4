//! The arguments of the commands that use a remote.

use journal_core::Head;

use crate::commands::sessions::LockArgs;

#[derive(Debug, clap::Args)]
pub struct PushArgs {
    /// The session's id, a unique prefix of it, or its framework's id
    pub(super) session: String,
    /// s3://bucket/prefix, file:///path or postgresql://…
    pub(super) url: String,
    /// Keep pushing as the session grows, until SIGINT or SIGTERM
    #[arg(long, short)]
    pub(super) follow: bool,
    #[command(flatten)]
    pub(super) credentials: CredentialArgs,
}

#[derive(Debug, clap::Args)]
pub struct PullArgs {
    /// The session's id
    pub(super) session: String,
    /// s3://bucket/prefix, file:///path or postgresql://…
    pub(super) url: String,
    /// A head that `push` or `verify` printed earlier, which the remote must contain
    #[arg(long, value_name = "OFFSET:HASH")]
    pub(super) head: Option<Head>,
    /// Refuse a base or session directory that others could tamper with
    #[arg(long, conflicts_with = "shared")]
    pub(super) private: bool,
    /// Leave file modes to the umask, instead of 0700 and 0600
    #[arg(long)]
    pub(super) shared: bool,
    #[command(flatten)]
    pub(super) lock: LockArgs,
    #[command(flatten)]
    pub(super) credentials: CredentialArgs,
}

/// The flags of `ls` that concern a remote.
#[derive(Debug, clap::Args)]
pub struct AccessArgs {
    /// How many sessions to ask S3 for at a time
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(super) page_size: u16,
    #[command(flatten)]
    pub(super) credentials: CredentialArgs,
}

#[derive(Debug, clap::Args)]
pub(super) struct CredentialArgs {
    /// Without AWS_ACCESS_KEY_ID, ask the cloud for the role of this instance, task or pod
    #[arg(long)]
    pub(super) instance_credentials: bool,
}
