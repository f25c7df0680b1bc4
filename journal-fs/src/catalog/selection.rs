//! The sessions that a search, a count or a listing is about.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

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

    fn has_directory_of(&self, reader: &Reader) -> bool {
        let Ok(meta) = reader.meta() else { return false };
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
        let ids = if selection.names.is_empty() {
            self.sessions()?
        } else {
            let named = selection.names.iter().map(|name| self.find(name));
            let named = named.collect::<Result<Vec<_>>>()?;
            let subagents = self.subagents()?;
            let (mut ids, mut seen) = (Vec::new(), HashSet::new());
            for reader in named {
                let family = [reader.id().clone()].into_iter().chain(subagents.of(reader.id()));
                ids.extend(family.filter(|id| seen.insert(id.clone())));
            }
            ids
        };
        let readers = ids.iter().map(|id| self.reader(id)).collect::<Result<Vec<_>>>()?;
        if selection.directories.is_empty() {
            return Ok(readers);
        }
        let if_wanted =
            |reader: &Reader| selection.has_directory_of(reader).then(|| reader.clone());
        let wanted = map_on_all_cores(&readers, SESSIONS_PER_THREAD, if_wanted);
        Ok(wanted.into_iter().flatten().collect())
    }
}
