//! What an archive has been told to do.

use journal_fs::{Reader, Store, View};

use crate::import::Importer;

/// What all the jobs of an archive work with.
#[derive(Debug)]
pub(super) struct Settings {
    pub store: Store,
    pub importer: Importer,
    /// Whether idle sessions are packed.
    pub packs: bool,
    /// It is given each session that is about to be packed.
    pub before_packing: fn(&Reader, &View),
}
