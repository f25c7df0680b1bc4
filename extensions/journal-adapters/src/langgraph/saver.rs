//! The calls of the LangGraph adapter.

use std::collections::BTreeSet;

use journal_core::SessionId;
use journal_fs::{Journal, Options, Summary};

use super::entries::{ChannelHistory, Held, Key, TranscriptEntry, TranscriptRef, Write};
use super::pruning::{self, Deletion};
use super::putting::{self, NewCheckpoint};
use super::serializer::Serializer;
use super::thread::{Batch, Thread, ThreadState};
use super::values::Access;
use super::{copying, listing, records};
use crate::error::{Error, Result};
use crate::framework::Framework;
use crate::id::Id;
use crate::sessions::{Session, Sessions};

const FRAMEWORK: Framework = Framework::LangGraph;

pub(super) type Cached<S> = Session<ThreadState<S>>;

/// What names a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThreadId {
    /// The id that the graph's user gave it.
    Id(Id),
    /// Its session's name. A fork does not record its id, so a listing may have only this.
    Session(SessionId),
}

impl ThreadId {
    /// The name of the thread's session in the store.
    pub fn name(&self) -> String {
        match self {
            Self::Id(id) => id.session_name(FRAMEWORK),
            Self::Session(name) => name.to_string(),
        }
    }

    pub(super) fn options(&self) -> Options {
        match self {
            Self::Id(id) => id.options(FRAMEWORK),
            Self::Session(name) => Id::new(name.as_str()).options(FRAMEWORK),
        }
    }
}

/// A stored checkpoint, made of new objects. The fields are as in [`NewCheckpoint`].
#[derive(Debug)]
pub struct Checkpoint<V> {
    /// Its id.
    pub id: String,
    /// The id of the checkpoint that it goes on from, which may have been deleted.
    pub parent: Option<String>,
    /// All of the checkpoint but its id and its channels' values.
    pub fields: V,
    /// Each channel that holds something, by name.
    pub channels: Vec<(String, Held<V>)>,
    /// Its metadata, less `step` if that is given apart.
    pub metadata: V,
    /// The metadata's `step`.
    pub step: Option<i64>,
    /// Its pending writes, in the order in which LangGraph applies them.
    pub writes: Vec<Write<V>>,
}

/// Tells from a checkpoint's metadata and `step` whether the checkpoint is wanted.
pub type MetadataFilter<'a, V> = &'a dyn Fn(&V, Option<i64>) -> Result<bool>;

/// The LangGraph threads in one store. Making one touches nothing.
///
/// A thread that does not exist is empty. Every call fails if its thread is damaged, or if the disk or the
/// serializer fails. A write is all or nothing, and also fails if another process is writing the thread.
#[derive(Debug)]
pub struct Saver<S> {
    pub(super) sessions: Sessions,
    pub(super) serializer: S,
}

impl<S: Serializer> Saver<S> {
    /// The threads in `sessions`. Savers may share clones of one `Sessions`, and with them what has been read
    /// and decrypted, only if their serializers have the same cipher and write the same bytes.
    pub fn new(sessions: Sessions, serializer: S) -> Self {
        Self { sessions, serializer }
    }

    /// Every thread, by the name of its session. Nothing is read but the list of names.
    pub fn sessions(&self) -> Result<Vec<SessionId>> {
        self.sessions.names(FRAMEWORK)
    }

    /// Every thread, by its id where that is known.
    pub fn threads(&self) -> Result<Vec<ThreadId>> {
        self.sessions()?.into_iter().map(|name| self.id_of(name)).collect()
    }

    /// The namespace and the id of each checkpoint in one namespace or in all, each namespace's oldest first.
    pub fn checkpoint_ids(
        &self,
        thread: &ThreadId,
        namespace: Option<&str>,
    ) -> Result<Vec<(String, String)>> {
        self.read(thread, |thread| {
            let keys = thread.index.all_checkpoints().map(|(key, _)| key);
            let wanted = keys.filter(|key| namespace.is_none_or(|it| it == key.namespace));
            Ok(wanted.map(|key| (key.namespace.to_owned(), key.id.to_owned())).collect())
        })
    }

    /// The checkpoint with this id, or else the newest of the namespace, unless `filter` rules it out.
    pub fn checkpoint(
        &self,
        thread: &ThreadId,
        namespace: &str,
        id: Option<&str>,
        filter: Option<MetadataFilter<'_, S::Object>>,
    ) -> Result<Option<Checkpoint<S::Object>>> {
        self.read(thread, |thread| {
            let index = thread.index;
            let key = Key { namespace, id: id.unwrap_or_else(|| index.latest(namespace)) };
            if let (Some(filter), Some(entry)) = (filter, index.checkpoint(key))
                && !filter(&thread.load(entry.metadata)?, entry.step)?
            {
                return Ok(None);
            }
            thread.check_checkpoint(key)?;
            let Some(entry) = index.checkpoint(key) else { return Ok(None) };
            let fields = thread.load(entry.fields)?;
            let channels = entry
                .channels
                .iter()
                .map(|(name, held)| Ok((name.clone(), held.try_map(|it| thread.load(it))?)));
            let channels = channels.collect::<Result<_>>()?;
            let metadata = thread.load(entry.metadata)?;
            let writes = index
                .writes(key)
                .into_iter()
                .map(|write| Ok(write.with_value(thread.load(write.value)?)));
            let writes = writes.collect::<Result<_>>()?;
            let (id, parent) = (key.id.to_owned(), entry.parent_id().map(str::to_owned));
            Ok(Some(Checkpoint {
                id,
                parent,
                fields,
                channels,
                metadata,
                step: entry.step,
                writes,
            }))
        })
    }

    /// What each of these `DeltaChannel`s is rebuilt from, at the checkpoint with this id or at the newest.
    /// That outlives a deletion of the checkpoint's ancestors.
    pub fn channel_histories(
        &self,
        thread: &ThreadId,
        namespace: &str,
        id: Option<&str>,
        channels: &[&str],
    ) -> Result<Vec<ChannelHistory<S::Object>>> {
        self.read(thread, |thread| {
            let index = thread.index;
            let key = Key { namespace, id: id.unwrap_or_else(|| index.latest(namespace)) };
            // A history needs only a checkpoint's ancestors, unless the checkpoint itself may have been lost.
            if id.is_none() || index.checkpoint(key).is_none() {
                thread.check_checkpoint(key)?;
            }
            let found = thread.histories(key, channels)?;
            found.iter().map(|found| found.history.try_map(|node| thread.load(node))).collect()
        })
    }

    /// A transcript's entries up to the pointer's head, and whether the transcript goes on after them.
    ///
    /// # Errors
    ///
    /// [`Error::RuleBroken`](crate::Error::RuleBroken) for a head past the stored entries.
    pub fn transcript(
        &self,
        thread: &ThreadId,
        namespace: &str,
        pointer: &TranscriptRef,
    ) -> Result<(Vec<TranscriptEntry<S::Object>>, bool)> {
        self.read(thread, |thread| {
            let own = thread.index.transcripts(namespace).get(&pointer.id);
            let goes_on =
                own.is_some_and(|own| !own.entries.is_empty() && own.last_seq() > pointer.head);
            let entries = thread.transcript_entries(namespace, pointer)?.into_iter();
            let entries = entries.map(|entry| Ok(entry.with_value(thread.load(entry.value)?)));
            Ok((entries.collect::<Result<_>>()?, goes_on))
        })
    }

    /// Stores a checkpoint.
    ///
    /// # Errors
    ///
    /// [`Error::RuleBroken`](crate::Error::RuleBroken) or
    /// [`Error::TranscriptConflict`](crate::Error::TranscriptConflict) if a transcript can't take its write.
    pub fn put(&self, thread: &ThreadId, checkpoint: &NewCheckpoint<S::Object>) -> Result<()> {
        self.write_objects(thread, Some(&checkpoint.metadata), |thread| {
            putting::stage_checkpoint(thread, checkpoint, None)
        })
    }

    /// Stores pending writes of the checkpoint with this id, which need not be stored yet.
    pub fn put_writes(
        &self,
        thread: &ThreadId,
        namespace: &str,
        id: &str,
        writes: &[Write<S::Object>],
    ) -> Result<()> {
        self.write_objects(thread, None, |thread| {
            putting::stage_writes(thread, Key { namespace, id }, writes, None)
        })
    }

    /// Stores a checkpoint of another saver and its writes, under the checkpoint's own time. It returns
    /// whether the checkpoint is new. One that is here already gets only the writes that it lacks.
    pub fn import(
        &self,
        thread: &ThreadId,
        checkpoint: &NewCheckpoint<S::Object>,
        writes: &[Write<S::Object>],
    ) -> Result<bool> {
        self.write_objects(thread, Some(&checkpoint.metadata), |thread| {
            let (key, time) =
                (checkpoint.key(), self.serializer.checkpoint_facts(&checkpoint.fields)?.time);
            let is_new = thread.index.checkpoint(key).is_none();
            if is_new {
                putting::stage_checkpoint(thread, checkpoint, time)?;
            }
            let held: BTreeSet<_> =
                thread.index.writes(key).into_iter().map(|it| (&it.task_id, it.position)).collect();
            let lacking =
                writes.iter().filter(|write| !held.contains(&(&write.task_id, write.position)));
            putting::stage_writes(thread, key, lacking, time).map(|()| is_new)
        })
    }

    /// Adds all of one thread to another. The two share nothing afterwards.
    ///
    /// # Errors
    ///
    /// [`Error::RuleBroken`](crate::Error::RuleBroken) if the two have gone on differently from a checkpoint
    /// that both have, so that a state of one would change.
    pub fn copy_thread(&self, source: &ThreadId, target: &ThreadId) -> Result<()> {
        if source.name() == target.name() {
            return Ok(());
        }
        // The source is read apart from the cache, so that two opposite copies can't wait for each other.
        self.sessions.uncached(&source.name())?.read(&self.serializer, |source| {
            if !source.exists() {
                return Ok(());
            }
            self.write(target, |target, journal| {
                let mut target = self.open(target);
                copying::add_thread(&mut self.open(source), &mut target)?;
                target.into_batch()?.append_to(journal)
            })
        })
    }

    /// Deletes a thread from the disk, even if it is damaged.
    pub fn delete_thread(&self, thread: &ThreadId) -> Result<()> {
        self.sessions.remove(&thread.name())
    }

    /// Deletes all but what a thread goes on from. No state that remains is changed.
    pub fn prune(&self, thread: &ThreadId) -> Result<()> {
        self.delete(thread, Deletion::AllButLatest)
    }

    /// Whether [`delete_runs`](Self::delete_runs) would delete anything.
    pub fn has_runs(&self, thread: &ThreadId, run_ids: &BTreeSet<String>) -> Result<bool> {
        self.sessions.store().sweep_session(thread.name())?;
        self.read(thread, |thread| Ok(!Deletion::Runs(run_ids).choose(thread)?.is_empty()))
    }

    /// Deletes a thread's checkpoints whose metadata has one of these as its `run_id`. No state that remains
    /// is changed.
    pub fn delete_runs(&self, thread: &ThreadId, run_ids: &BTreeSet<String>) -> Result<()> {
        self.delete(thread, Deletion::Runs(run_ids))
    }

    /// Replaces a thread, in one step, by a copy that lacks what `deletion` takes.
    fn delete(&self, thread: &ThreadId, deletion: Deletion<'_>) -> Result<()> {
        let store = self.sessions.store();
        store.sweep_session(thread.name())?;
        // Most threads have nothing to delete, and finding that out needs no lock.
        if self.read(thread, |thread| Ok(deletion.choose(thread)?.is_empty()))? {
            return Ok(());
        }
        let replace = |session: &mut Cached<S>, journal: &Journal| {
            let last_activity = session.state.last_activity;
            let mut old = self.open(session);
            let dropped = deletion.choose(&mut old)?;
            if dropped.is_empty() {
                return Ok(());
            }
            let mut empty = ThreadState::default();
            let mut new = empty.open(journal, &self.serializer);
            let survivors = pruning::survivors(&mut old, &dropped)?;
            copying::copy_selection(&mut old, &mut new, survivors)?;
            session.forget();
            let draft = store.replacement(journal)?;
            new.into_batch()?.append_to(&draft)?;
            // A session is dated by its last record, and the newest record may be among those that go.
            if let Some(time) = last_activity {
                draft.append(records::nodes_event(
                    "",
                    time,
                    Access::new(journal, &self.serializer),
                )?)?;
            }
            Ok(draft.publish()?)
        };
        self.sessions.write_existing(&thread.name(), &self.serializer, replace).map(drop)
    }

    pub(super) fn id_of(&self, name: SessionId) -> Result<ThreadId> {
        let is_its_id = |id: &Id| id.session_name(FRAMEWORK) == name.as_str();
        // The name comes first, since a fork's `meta.json` has the id of its source.
        let mut id = name.as_str().strip_prefix(&FRAMEWORK.prefix()).map(Id::new).filter(is_its_id);
        if id.is_none() {
            id = self
                .sessions
                .stored_key(FRAMEWORK, &name)?
                .and_then(|key| Id::of(key.as_json()))
                .filter(is_its_id);
        }
        Ok(id.map_or(ThreadId::Session(name), ThreadId::Id))
    }

    pub(super) fn open<'a>(&'a self, session: &'a mut Cached<S>) -> Thread<'a, S> {
        session.state.open(session.cursor.reader(), &self.serializer)
    }

    /// What `read` makes of a thread as it is now, while attached to the host.
    pub(super) fn read<T>(
        &self,
        thread: &ThreadId,
        mut read: impl FnMut(&mut Thread<'_, S>) -> Result<T>,
    ) -> Result<T> {
        self.sessions.read(&thread.name(), &self.serializer, |session: &mut Cached<S>| {
            S::attached(|| {
                session.state.trim();
                read(&mut self.open(session))
            })
        })
    }

    /// Commits what `stage` stages while attached to the host. `metadata` is that of any checkpoint among it.
    fn write_objects<T>(
        &self,
        thread: &ThreadId,
        metadata: Option<&S::Object>,
        mut stage: impl FnMut(&mut Thread<'_, S>) -> Result<T>,
    ) -> Result<T> {
        self.write(thread, |session, journal| {
            let (result, batch, summary) = self.build(session, metadata, &mut stage)?;
            batch.append_to(journal)?;
            session.new_summary = summary;
            Ok(result)
        })
    }

    /// What `stage` gives, what it has staged, and the summary that the thread is to keep after that.
    pub(super) fn build<T>(
        &self,
        session: &mut Cached<S>,
        metadata: Option<&S::Object>,
        stage: impl FnOnce(&mut Thread<'_, S>) -> Result<T>,
    ) -> Result<(T, Batch, Option<Summary>)> {
        let (thread, result, summary) = S::attached(|| {
            session.state.trim();
            let mut thread = self.open(session);
            let result = stage(&mut thread)?;
            // If the metadata can't be loaded, that is for a listing to report.
            let summary = thread.summary(metadata).ok().flatten();
            Ok::<_, Error>((thread, result, summary))
        })?;
        let summary = summary.filter(|it| listing::is_worth_keeping(it, &self.serializer));
        Ok((result, thread.into_batch()?, summary))
    }

    fn write<T>(
        &self,
        thread: &ThreadId,
        write: impl FnMut(&mut Cached<S>, &Journal) -> Result<T>,
    ) -> Result<T> {
        self.sessions.write(&thread.name(), || thread.options(), &self.serializer, write)
    }
}
