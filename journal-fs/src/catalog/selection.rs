//! The sessions that a search, a count or a listing is about.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::listed_session::ListedSession;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::{Reader, Result, Store};

/// Which sessions [`Store::select`] gives. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection {
    names: Vec<String>,
    directories: Vec<PathBuf>,
}

impl Selection {
    /// Adds a session and its subagents. `name` is an id or a prefix, as for [`Store::find`].
    pub fn session(mut self, name: impl Into<String>) -> Self {
        self.names.push(name.into());
        self
    }

    /// Keeps only the sessions whose agent worked in `directory` or below it, or in another that is
    /// given this way. It is compared with the `cwd` of `meta.json`, as that is spelled.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directories.push(directory.into());
        self
    }

    fn has_directory_of(&self, session: &ListedSession) -> bool {
        let Some(meta) = session.meta() else { return false };
        let Some(cwd) = meta.cwd() else { return false };
        self.directories.iter().any(|directory| Path::new(&*cwd).starts_with(directory))
    }
}

impl Store {
    /// A reader of each selected session, once. Named sessions come in the order given, each before
    /// its subagents; otherwise the order is that of the ids.
    ///
    /// # Errors
    ///
    /// Those of [`find`](Self::find), and `io` if the base can't be listed.
    pub fn select(&self, selection: &Selection) -> Result<Vec<Reader>> {
        Ok(self.selected(selection)?.into_iter().map(|session| session.reader).collect())
    }

    pub(super) fn selected(&self, selection: &Selection) -> Result<Vec<ListedSession>> {
        let mut sessions = if selection.names.is_empty() {
            self.all_sessions()?
        } else {
            self.families(&selection.names)?
        };
        if !selection.directories.is_empty() {
            let is_wanted = |session: &ListedSession| selection.has_directory_of(session);
            let mut wanted =
                map_on_all_cores(&sessions, SESSIONS_PER_THREAD, is_wanted).into_iter();
            sessions.retain(|_| wanted.next() == Some(true));
        }
        Ok(sessions)
    }

    /// The sessions that `names` mean, each followed by its subagents.
    fn families(&self, names: &[String]) -> Result<Vec<ListedSession>> {
        let named = names.iter().map(|name| self.find(name)).collect::<Result<Vec<_>>>()?;
        let (subagents, mut seen) = (self.subagents()?, HashSet::new());
        let family =
            |reader: &Reader| [reader.id().clone()].into_iter().chain(subagents.of(reader.id()));
        let ids = named.iter().flat_map(family).filter(|id| seen.insert(id.clone()));
        ids.map(|id| self.reader(id).map(ListedSession::of)).collect()
    }
}
