//! Vetting the directories of a private journal.

use std::path::Path;

use crate::disk::{Disk, Kind, Stat};
use crate::{Error, Result};

/// Why a directory can't hold a private journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UntrustedReason {
    /// It is a symlink.
    #[error("it is a symlink; give the real directory")]
    Symlink,
    /// It is not a directory.
    #[error("it is not a directory; choose another path")]
    NotADirectory,
    /// It can't be examined.
    #[error("it can't be examined ({0}); check the directories above it")]
    Unexaminable(std::io::ErrorKind),
    /// Another user owns it.
    #[error("it belongs to another user; choose a directory of your own")]
    ForeignOwner,
    /// Its group or others may write to it.
    #[error("its group or others may write to it; run `chmod go-w` on it")]
    Writable,
}

/// Refuses `dir` if someone else could swap what is in it. One that is absent is fine.
pub(crate) fn vet(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let reason = match disk.stat(dir) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        Err(error) => UntrustedReason::Unexaminable(error.kind()),
        Ok(Stat { kind: Kind::Symlink, .. }) => UntrustedReason::Symlink,
        Ok(Stat { kind: Kind::File | Kind::Other, .. }) => UntrustedReason::NotADirectory,
        Ok(Stat { ours: false, .. }) => UntrustedReason::ForeignOwner,
        Ok(Stat { mode, .. }) if mode & 0o022 != 0 => UntrustedReason::Writable,
        Ok(_) => return Ok(()),
    };
    Err(Error::UntrustedDir { path: dir.to_owned(), reason })
}
