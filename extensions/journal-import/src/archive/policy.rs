//! An archive's decisions in an import. They tell the file that a session follows from its copies, so
//! that an old backup never takes the place of something newer.

use std::os::unix::fs::MetadataExt;

use super::cache::TrackedFile;
use super::find::FoundFile;
use crate::error::{Conflict, Error, Result};
use crate::import::driver::{Acceptance, Policy};
use crate::import::side_files::Precedence;
use crate::import::{Placement, Writer};
use crate::report::{Reporter, Warning};
use crate::session::Notes;
use crate::tools::SideFile;

/// What an archive knows of one transcript, and of the other files of the session that it goes to.
pub(super) struct ArchivePolicy<'a> {
    pub found: &'a FoundFile,
    /// Its path in the tool's folder.
    pub name: &'a str,
    /// How it was when it was last archived into this session.
    pub before: Option<&'a TrackedFile>,
    pub others: &'a [TrackedFile],
}

impl ArchivePolicy<'_> {
    /// The other files that have the same stored lines as this transcript, and are still there.
    fn twins(&self, placement: Placement) -> impl Iterator<Item = &TrackedFile> {
        self.others.iter().filter(move |other| other.file == placement.file && other.exists())
    }

    /// Whether the title beside the transcript has changed since it was last archived.
    pub fn is_renamed(&self) -> bool {
        self.before.is_some_and(|before| !before.has_title(self.found.title.as_ref()))
    }
}

impl Policy for ArchivePolicy<'_> {
    fn accept(
        &self,
        writer: &Writer<'_>,
        placement: Placement,
        reporter: &mut Reporter<'_>,
    ) -> Result<Acceptance> {
        if self.before.is_none() {
            let session = writer.journal.id().clone();
            // A file with another name needs a session of its own, or it could not be given back.
            // The exception is a whole copy in the folder of a project's new path, where the session goes on.
            let has_moved =
                |twin: &TrackedFile| !placement.is_shorter && twin.is_in_other_project(self.name);
            if self.twins(placement).any(|twin| twin.name != self.name && !has_moved(twin)) {
                return Err(Error::Conflict { session, conflict: Conflict::OtherFile });
            }
            // The warning advises reading the source anew, which would bring a secret back.
            let may_be_read_anew = !placement.is_shorter && !writer.protection.is_any();
            if writer.sources().has_first_reading && may_be_read_anew {
                reporter.warn(Warning::EarlierReading { session });
            }
        }
        let may_be_copy = self.before.is_none_or(|before| before.is_copy)
            && self.twins(placement).next().is_some();
        // The title beside an old copy must not take the place of a newer title.
        let ignores_title = may_be_copy && !self.is_renamed() && Notes::of(writer.journal).named;
        Ok(Acceptance { may_be_copy, ignores_title, records_file: true })
    }

    fn precedence(
        &self,
        file: &SideFile,
        placement: Placement,
        is_copy: bool,
    ) -> Option<Precedence> {
        let may_be_old = is_copy || placement.is_shorter;
        // Side files that were taken for old ones count once their transcript turns out to be the newest.
        let is_settled = |before: &TrackedFile| {
            let was_taken_for_old = before.is_copy || before.is_shorter;
            !before.is_stale && (may_be_old || !was_taken_for_old) && before.has_side_file(file)
        };
        if self.before.is_some_and(is_settled) {
            return None;
        }
        if !may_be_old {
            return Some(Precedence::Always);
        }
        // A backup that was just made may have new times on old contents. It differs from the original in
        // that it has not been seen before, and that its transcript is the younger of the two.
        let followed = self.twins(placement).find(|twin| is_copy && !twin.is_copy);
        let is_original = followed.is_some_and(|it| self.found.stamp.changed <= it.stamp.changed);
        let written = file.path.metadata().ok().map(|it| (it.mtime(), it.mtime_nsec()));
        let stored = followed.and_then(|followed| followed.side_files.get(&file.name));
        let is_later = written >= stored.map(|stamp| stamp.changed);
        match (self.before.is_some() || is_original) && is_later {
            true => Some(Precedence::UnlessShorter),
            false => Some(Precedence::IfGrown),
        }
    }
}
