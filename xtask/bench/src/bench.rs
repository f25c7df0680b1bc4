//! The setting that all the parts of the benchmark share.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

/// What every part needs.
pub struct Bench {
    pub journal: PathBuf,
    pub repeats: usize,
    pub dir: TempDir,
}

impl Bench {
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(&self.dir)?)
    }

    /// Finishes the disk's pending work, so that one contender doesn't pay for another's.
    pub fn settle(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(std::fs::File::open(&self.dir)?)?)
    }
}
