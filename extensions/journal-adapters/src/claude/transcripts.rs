//! The calls of the Claude adapter.

use std::collections::BTreeMap;

use journal_core::{JsonBuf, Offset, SessionId};
use journal_fs::{Depth, Durability, Journal, Options, Parent, Relation, Summaries};

use super::key::{Key, SUBAGENT_SEPARATOR};
use super::listing;
use super::mirror::{Mirror, Records, Summarizer, entries_in};
use crate::error::{Error, Result};
use crate::exact;
use crate::framework::Framework;
use crate::id::Id;
use crate::sessions::{Session, Sessions, unless_absent};

/// A main transcript in a listing.
#[derive(Debug)]
pub struct Summary {
    /// The transcript's key.
    pub key: Key,
    /// When it was last written, in milliseconds since the Unix epoch.
    pub mtime: i64,
    /// What the [`Summarizer`] made of its entries, or why they could not be read.
    pub data: Result<JsonBuf>,
}

/// The transcripts of the Claude Agent SDK in one store. Making one touches nothing.
///
/// Every call fails if the disk does. A write also fails if another process is writing the transcript, and
/// can then be made again.
#[derive(Debug)]
pub struct Transcripts<S> {
    sessions: Sessions,
    summarizer: S,
}

impl<S: Summarizer> Transcripts<S> {
    /// The transcripts in `sessions`.
    pub fn new(sessions: Sessions, summarizer: S) -> Self {
        Self { sessions, summarizer }
    }

    /// Appends the entries whose `uuid` is new or absent. Each entry is atomic, and the batch is not.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidValue`] if an entry is not a JSON object. None is stored then.
    pub fn append(&self, key: &Key, entries: &[impl AsRef<str>]) -> Result<()> {
        let entries = entries
            .iter()
            .map(|entry| exact::parse(entry.as_ref()).filter(|it| it.as_json().is_object()));
        let entries: Vec<_> = entries
            .collect::<Option<_>>()
            .ok_or(Error::InvalidValue("an entry must be a JSON object"))?;
        let append = |session: &mut Session<Mirror<S>>, journal: &Journal| {
            session.state.append(journal, &entries)?;
            session.catch_up(&self.summarizer, Some(journal))?;
            if key.subpath.is_none() {
                let summary =
                    listing::summary(&key.project, listing::next_mtime(), &session.state.summary);
                // The entries may be stored already. After an error now, the SDK would send them again.
                let _ = journal.set_summary(summary);
            }
            Ok(())
        };
        self.sessions.write(&key.name(), || self.options(key), &self.summarizer, append)
    }

    /// A transcript's entries, or `None` if it does not exist. It fails if the transcript is damaged, or has
    /// lost a picture.
    pub fn load(&self, key: &Key) -> Result<Option<Vec<String>>> {
        self.sessions.uncached::<Records>(&key.name())?.read(&(), |session| {
            session.exists().then(|| entries_in(session.reader(), &session.state.0)).transpose()
        })
    }

    /// The id of each of a project's main transcripts, and when it was last written. No transcript is read.
    pub fn list(&self, project: &Id) -> Result<Vec<(Id, i64)>> {
        let row = |(key, summary): (Key, Option<journal_fs::Summary>)| {
            let mtime =
                summary.map_or_else(|| self.time_of_last_entry(&key), |it| listing::read(&it).0);
            (key.session, mtime)
        };
        Ok(self.main_transcripts(project)?.into_iter().map(row).collect())
    }

    /// Each of a project's main transcripts, with its summary.
    pub fn summaries(&self, project: &Id) -> Result<Vec<Summary>> {
        let row = |(key, summary): (Key, Option<journal_fs::Summary>)| {
            if let Some((mtime, Some(data))) = summary.as_ref().map(listing::read) {
                return Some(Summary { key, mtime, data: Ok(data) });
            }
            let mtime = self.time_of_last_entry(&key);
            Some(Summary { data: self.summarize(&key, mtime).transpose()?, key, mtime })
        };
        Ok(self.main_transcripts(project)?.into_iter().filter_map(row).collect())
    }

    /// The subpaths of the subagents of a main transcript, oldest first.
    pub fn subpaths(&self, main: &Key) -> Result<Vec<Id>> {
        let (store, mut found) = (self.sessions.store(), Vec::new());
        for name in store.sessions_starting_with(&main.subagent_prefix())? {
            let Some(meta) = unless_absent(store.read_meta(&name))? else { continue };
            let stored =
                Framework::Claude.key_in(&meta).and_then(|key| Key::from_json(key.as_json()));
            let key = Key { subpath: stored.and_then(|key| key.subpath), ..main.clone() };
            if key.name() == name.as_str() {
                found.extend(key.subpath.map(|subpath| (meta.created_at(), subpath)));
            }
        }
        found.sort();
        Ok(found.into_iter().map(|(_, subpath)| subpath).collect())
    }

    /// Deletes a transcript from the disk, even if it is damaged. A main one takes its subagents along.
    pub fn delete(&self, key: &Key) -> Result<()> {
        let (store, name) = (self.sessions.store(), key.name());
        // A subagent that a crash left half deleted has no name by which the loop below could find it.
        store.sweep(false)?;
        for subagent in store.sessions_starting_with(&format!("{name}{SUBAGENT_SEPARATOR}"))? {
            self.sessions.remove(subagent.as_str())?;
        }
        // The main one goes last, so that what a crash leaves is still listed, to be deleted again.
        self.sessions.remove(&name)
    }

    fn options(&self, key: &Key) -> Options {
        // The feed syncs once, at the end of an append.
        let options = Framework::Claude.options(key.to_json().text());
        let options = options.durability(Durability::Batched).immediate_types(None::<String>);
        let parent =
            key.subpath.as_ref().and_then(|_| self.sessions.store().reader(key.main_name()).ok());
        let Some(parent) = parent else { return options };
        // A subagent's first entries may come before its parent's.
        let offset = parent.survey(Depth::Glance).map_or(Offset::ZERO, |view| view.last_offset());
        options.parent(Parent::new(parent.id(), offset, Relation::Spawn))
    }

    /// A project's main transcripts in the order of their names, each with its summary if that is up to date.
    fn main_transcripts(&self, project: &Id) -> Result<Vec<(Key, Option<journal_fs::Summary>)>> {
        let Summaries { found, unknown } =
            self.sessions.store().summaries(&listing::query(project))?;
        let found = found.into_iter().map(|(name, summary)| (name, Some(summary)));
        let all = BTreeMap::from_iter(found.chain(unknown.into_iter().map(|name| (name, None))));
        let mut transcripts = Vec::new();
        for (name, summary) in all {
            if !name.as_str().contains(SUBAGENT_SEPARATOR) {
                transcripts.extend(self.key_of(&name, project)?.map(|key| (key, summary)));
            }
        }
        Ok(transcripts)
    }

    /// What stands in for the time of the last append, which a copy of the session does not know.
    fn time_of_last_entry(&self, key: &Key) -> i64 {
        let reader = self.sessions.store().reader(key.name()).ok();
        reader.and_then(|reader| reader.last_activity()).unwrap_or(0) / 1000
    }

    /// The key of the main transcript in the session `name`, if it belongs to `project`.
    fn key_of(&self, name: &SessionId, project: &Id) -> Result<Option<Key>> {
        // The name comes first, since a fork's `meta.json` has the key of its source.
        if let Some(key) = Key::shown_in(name.as_str(), project) {
            return Ok(Some(key));
        }
        let stored = self.sessions.stored_key(Framework::Claude, name)?;
        let session = stored
            .and_then(|key| Key::from_json(key.as_json()))
            .map_or(Id::new(""), |key| key.session);
        Ok(Some(Key::main(project.clone(), session)).filter(|key| key.name() == name.as_str()))
    }

    /// Works the summary out from the entries, and keeps it for the next listing. It is `None` if the
    /// transcript has just been deleted.
    fn summarize(&self, key: &Key, mtime: i64) -> Result<Option<JsonBuf>> {
        self.sessions.read(&key.name(), &self.summarizer, |session: &mut Session<Mirror<S>>| {
            let Some(view) = session.cursor.view() else { return Ok(None) };
            // Someone who may only read can still list.
            let _ = listing::summary(&key.project, mtime, &session.state.summary).store(view);
            Ok(Some(session.state.summary.clone()))
        })
    }
}
