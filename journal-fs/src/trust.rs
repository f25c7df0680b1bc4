//! Vetting the directories of a private journal.

use std::path::Path;

use crate::disk::{Disk, Kind, Stat};
use crate::error::{Error, Result, UntrustedReason};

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
