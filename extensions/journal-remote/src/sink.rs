//! How a caller watches a transfer, and stops it.

use std::fmt;
use std::path::PathBuf;

use journal_core::{Offset, SessionId};

use crate::error::Error;

/// Hears what a call is doing. Its methods run on the thread that made the call, and on no other.
pub trait Sink {
    /// The transfer has sent and received this many bytes so far, retries included. When
    /// [following](crate::Remote::follow), each push counts from zero.
    fn progress(&self, _bytes: u64) {}

    /// A call on a whole store has finished with `done` of the `total` sessions that it has to look at. Such a call
    /// reports this in place of [`progress`](Self::progress).
    fn sessions_done(&self, _done: u64, _total: u64) {}

    /// Something is wrong, but the call goes on.
    fn warning(&self, _warning: Warning) {}

    /// Asked at each request, and some twenty times a second. With `true`, the call drops its
    /// requests and fails with [`Error::Stopped`]. Both copies stay valid, and making the same call
    /// again finishes the job.
    fn should_stop(&self) -> bool {
        false
    }
}

/// The sink that ignores everything and stops nothing.
impl Sink for () {}

/// A problem that did not end the call.
#[derive(Debug)]
#[non_exhaustive]
pub enum Warning {
    /// A follower's push failed, and will be tried again. It is said once for each outage.
    Retrying(Error),
    /// A follower ended before the live writer had marked its newest records durable.
    NotYetDurable,
    /// A subagent could not be transferred. The call ends with the error of an earlier one.
    SubagentFailed(Error),
    /// A subagent was left out, since it was removed on purpose from the side that receives.
    SubagentRemoved(SessionId),
    /// Text that a replacement got rid of is still in another copy of the same transcript, or in what this push
    /// had uploaded before it lost to the replacement.
    OldTextRemains(Error),
    /// A session that was packed where it came from was pulled, but could not be packed.
    NotPacked(journal_fs::Error),
    /// A listing left a session out, because it is damaged or of a later version.
    Unreadable(Error),
    /// The remote lacks the snapshot of a record that it has, and the local file is corrupt.
    SnapshotCorrupt {
        /// The file, which was not sent.
        path: PathBuf,
        /// The record that points at it.
        offset: Offset,
    },
    /// The remote lacks a blob of a record that it has, and the local file is corrupt.
    BlobCorrupt(journal_fs::BlobError),
    /// Older local records are damaged, so it is not known which snapshots either side lacks.
    SnapshotsUnchecked(journal_fs::Error),
    /// What an interrupted pull left in the base directory could not be removed.
    NotCleanedUp(journal_fs::Error),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retrying(error) => write!(f, "will keep trying, but {error}"),
            Self::NotYetDurable => {
                f.write_str("the writer's newest records are not yet durable; push again later")
            }
            Self::Unreadable(error) | Self::SubagentFailed(error) | Self::OldTextRemains(error) => {
                error.fmt(f)
            }
            Self::SubagentRemoved(session) => {
                write!(
                    f,
                    "left out the subagent {session}, which was removed; name it to bring it back"
                )
            }
            Self::NotPacked(error) => {
                write!(f, "a session that was pulled stays unpacked: {error}")
            }
            Self::SnapshotCorrupt { path, offset } => write!(
                f,
                "the remote lacks the snapshot of record {offset}, and {} is not that \
                 snapshot, so it was not sent",
                path.display()
            ),
            Self::BlobCorrupt(error) => write!(f, "{error}, so it was not sent"),
            Self::SnapshotsUnchecked(error) => {
                write!(f, "could not look for missing snapshots: {error}")
            }
            Self::NotCleanedUp(error) => error.fmt(f),
        }
    }
}
