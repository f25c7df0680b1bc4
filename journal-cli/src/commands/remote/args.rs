//! The arguments of the commands that use a remote.

use journal_core::Head;

use crate::commands::sessions::LockArgs;

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "journal push [OPTIONS] <SESSION> <URL>\n       journal push [OPTIONS] --all <URL>"
)]
pub struct PushArgs {
    /// The session's id, a unique prefix of it, or its framework's id
    #[arg(required_unless_present = "all")]
    pub(super) session: Option<String>,
    /// s3://bucket/prefix, postgresql://…, or a folder's path that starts with / or ./
    #[arg(required_unless_present = "all")]
    pub(super) url: Option<String>,
    /// Push every session
    #[arg(long, short)]
    pub(super) all: bool,
    /// Keep pushing as sessions grow, until SIGINT or SIGTERM
    #[arg(long, short)]
    pub(super) follow: bool,
    /// Put a redacted or pruned session in the place of its old version there, and delete erased blobs there
    #[arg(long)]
    pub(super) replace: bool,
    #[command(flatten)]
    pub(super) credentials: CredentialArgs,
}

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "journal pull [OPTIONS] <SESSION> <URL>\n       journal pull [OPTIONS] --all <URL>"
)]
pub struct PullArgs {
    /// The session's id, or the start of it if it is a UUID
    #[arg(required_unless_present = "all")]
    pub(super) session: Option<String>,
    /// s3://bucket/prefix, postgresql://…, or a folder's path that starts with / or ./
    #[arg(required_unless_present = "all")]
    pub(super) url: Option<String>,
    /// Pull every session, except those that were removed here
    #[arg(long, short, conflicts_with = "head")]
    pub(super) all: bool,
    /// Put a redacted or pruned session in the place of its old version here
    #[arg(long)]
    pub(super) replace: bool,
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
pub struct CredentialArgs {
    /// Without AWS_ACCESS_KEY_ID, ask the cloud for the role of this instance, task or pod
    #[arg(long)]
    pub(super) instance_credentials: bool,
}

#[cfg(feature = "remote")]
impl CredentialArgs {
    pub(super) fn settings(&self) -> journal_remote::Settings {
        journal_remote::Settings::from_env().instance_credentials(self.instance_credentials)
    }

    pub fn connect(&self, url: &str) -> crate::failure::Result<journal_remote::Remote> {
        Ok(journal_remote::Remote::connect(url, &self.settings())?)
    }
}
