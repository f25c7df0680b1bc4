//! What an archive has been told to do.

use journal_fs::Store;

use crate::import::Importer;

/// What all the jobs of an archive work with.
#[derive(Debug)]
pub(super) struct Settings {
    pub store: Store,
    pub importer: Importer,
    /// Whether idle sessions are packed.
    pub packs: bool,
}
