//! What a writer on a backend has written and has yet to commit.
//!
//! Writing puts lines here, and a sync commits them together with the snapshots, blobs and other changes that
//! have come since the last. So group commit and the rules for a failed sync are those of a directory.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use journal_core::{Offset, Record};

use crate::backend::{
    Change, Fence, Incarnation, Lock, NewObject, NewSession, PART_BYTES, Upload, Verdict,
};
use crate::error::{Error, Result};
use crate::meta::Meta;
use crate::position::Position;
use crate::read::{Parts, Source, time_of_event};
use crate::session_dir::SessionDir;
use crate::summary::Summary;

/// This much of the newest lines stays in memory after a commit, since a fold reads those next.
const KEPT_BYTES: usize = 64 << 10;

/// With this much waiting, a long copy commits what it has, and small objects are staged like large ones.
const FULL_BYTES: u64 = 4 << 20;

/// The most bytes of lines in one commit.
pub(super) const MAX_COMMIT_BYTES: u64 = 512 << 20;

#[derive(Debug)]
pub(crate) struct Outbox {
    session: Arc<SessionDir>,
    source: Source,
    /// Whether everything waits for one commit at the end.
    is_transaction: bool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The session as of the last commit, and how many bytes this writer had written by then.
    fence: Fence,
    committed_bytes: u64,
    meta: Meta,
    changes: Changes,
    lock: Option<Box<dyn Lock>>,
}

/// All that waits for the next commit, but for the lines.
#[derive(Debug, Default)]
struct Changes {
    create: Option<NewSession>,
    has_new_meta: bool,
    /// A summary, and the last offset that it covers.
    summary: Option<(Offset, Summary)>,
    deleted: Vec<String>,
    added: Vec<NewObject>,
    /// Whether the fence is to be checked even if nothing changes.
    needs_check: bool,
}

/// How a writer came to its session.
pub(super) enum Claim {
    Lock(Box<dyn Lock>),
    Draft(NewSession),
    /// It may have to create the session.
    Transaction(Option<NewSession>),
}

impl Outbox {
    /// For a session that ends at `end`.
    pub(super) fn new(
        session: &Arc<SessionDir>,
        source: &Source,
        end: Position,
        claim: Claim,
    ) -> Self {
        let is_transaction = matches!(claim, Claim::Transaction(_));
        let (lock, create) = match claim {
            Claim::Lock(lock) => (Some(lock), None),
            Claim::Draft(new) => (None, Some(new)),
            Claim::Transaction(new) => (None, new),
        };
        let epoch = lock.as_ref().map(|lock| lock.epoch());
        let state = State {
            fence: Fence {
                incarnation: source.incarnation,
                last: end.offset,
                hash: end.hash,
                epoch,
            },
            committed_bytes: end.byte,
            meta: source.meta.clone(),
            changes: Changes { create, needs_check: is_transaction, ..Changes::default() },
            lock,
        };
        Self {
            session: session.clone(),
            source: source.clone(),
            is_transaction,
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds whole lines, of which the last has the offset `last`.
    pub fn put(&self, lines: &[u8], last: Offset) {
        self.source.recent.lock().push(lines, last);
    }

    /// Takes back the lines after the one at `last`.
    pub fn cut_after(&self, last: Offset) {
        self.source.recent.lock().cut_after(last);
    }

    /// How many bytes of lines wait, once the writer has got to `byte`.
    pub fn waiting_bytes(&self, byte: u64) -> u64 {
        byte.saturating_sub(self.state().committed_bytes)
    }

    pub fn is_full(&self, byte: u64) -> bool {
        !self.is_transaction && self.waiting_bytes(byte) >= FULL_BYTES
    }

    pub fn meta(&self) -> Meta {
        self.state().meta.clone()
    }

    pub fn set_meta(&self, meta: Meta) {
        let mut state = self.state();
        (state.meta, state.changes.has_new_meta) = (meta, true);
    }

    pub fn set_summary(&self, through: Offset, summary: Summary) {
        self.state().changes.summary = Some((through, summary));
    }

    pub fn delete(&self, names: impl IntoIterator<Item = String>) {
        self.state().changes.deleted.extend(names);
    }

    /// Whether anything but lines waits for a commit.
    pub fn has_changes(&self) -> bool {
        let Changes { create, has_new_meta, summary, deleted, added, needs_check } =
            &self.state().changes;
        create.is_some()
            || summary.is_some()
            || *has_new_meta
            || *needs_check
            || !deleted.is_empty()
            || !added.is_empty()
    }

    /// The object of this name that waits for a commit.
    pub fn waiting_object(&self, name: &str) -> Option<Parts> {
        let state = self.state();
        let object = state.changes.added.iter().find(|added| added.name == name)?;
        Some(Parts::of_new(&self.source, object))
    }

    pub fn is_transaction(&self) -> bool {
        self.is_transaction
    }

    /// Starts to store a snapshot or a blob.
    pub fn upload(&self) -> Result<Uploader<'_>> {
        let upload = Upload(self.source.backend.new_id()?);
        let object = NewObject {
            name: String::new(),
            upload,
            staged_parts: 0,
            last_part: Vec::new(),
            bytes: 0,
        };
        Ok(Uploader { outbox: self, object: Some(object) })
    }

    /// Commits the lines up to `end`, and all other changes. Only one thread may do so at a time.
    pub fn commit(&self, end: Position) -> Result<()> {
        let mut state = self.state();
        let (fence, changes, meta) = (state.fence, take(&mut state.changes), state.meta.clone());
        drop(state);
        let text = self.source.recent.lock().lines(&(fence.last.next()..=end.offset)).to_vec();
        // Every line has been checked, or was made from a checked event.
        let lines = Vec::from_iter(
            str::from_utf8(&text).map_err(|_| Error::Panicked)?.split_terminator('\n'),
        );
        let change = Change {
            fence,
            create: changes.create.as_ref().map(|new| (&self.session.id, new)),
            last_event_at: lines
                .iter()
                .rev()
                .find_map(|line| time_of_event(&Record::parse(line).ok()?)),
            lines,
            last: end.offset,
            hash: end.hash,
            meta: changes.has_new_meta.then(|| meta.json().text()),
            summary: changes.summary.as_ref().filter(|it| it.0 == end.offset).map(|it| &it.1),
            deleted: &changes.deleted,
            added: &changes.added,
        };
        let verdict = self.source.backend.commit(&change)?;
        if verdict != Verdict::Done {
            self.discard(&changes.added);
        }
        self.require_done(verdict)?;
        let mut state = self.state();
        (state.fence, state.committed_bytes) =
            (Fence { last: end.offset, hash: end.hash, ..fence }, end.byte);
        let mut recent = self.source.recent.lock();
        recent.committed = end.offset;
        // A transaction soon ends, and until then its caller reads back what it has stored.
        if !self.is_transaction {
            recent.forget_up_to(end.offset, KEPT_BYTES);
        }
        Ok(())
    }

    /// Puts a draft in the place of this session. If a transaction has yet to create that, the name must be free.
    pub fn replace_by(&self, draft: Incarnation) -> Result<()> {
        let state = self.state();
        let fence = state.changes.create.is_none().then_some(state.fence);
        drop(state);
        self.require_done(self.source.backend.publish(draft, fence.as_ref())?)
    }

    fn require_done(&self, verdict: Verdict) -> Result<()> {
        let session = &self.session;
        match verdict {
            Verdict::Done => Ok(()),
            Verdict::Locked => Err(Error::Locked { session: session.id.clone(), pid: None }),
            Verdict::Gone if !self.is_transaction => {
                Err(session.why_gone(self.source.meta.created_at()))
            }
            Verdict::Gone | Verdict::Overtaken => Err(Error::Overtaken(session.id.clone())),
        }
    }

    /// If this fails, a sweep takes the parts.
    fn discard(&self, objects: &[NewObject]) {
        let uploads =
            Vec::from_iter(objects.iter().filter(|it| it.staged_parts > 0).map(|it| it.upload));
        if !uploads.is_empty() {
            let _ = self.source.backend.discard(self.source.incarnation, &uploads);
        }
    }

    /// Drops all that was not committed, and lets go of the lock.
    pub fn release(&self) {
        let mut state = self.state();
        let (changes, lock) = (take(&mut state.changes), state.lock.take());
        let mut recent = self.source.recent.lock();
        recent.cut_after(state.fence.last);
        recent.forget_up_to(state.fence.last, 0);
        drop((state, recent));
        self.discard(&changes.added);
        drop(lock);
    }
}

/// A snapshot or a blob on its way to the backend. If it is dropped, its parts are deleted.
pub(crate) struct Uploader<'a> {
    outbox: &'a Outbox,
    object: Option<NewObject>,
}

impl Uploader<'_> {
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let Some(object) = &mut self.object else { return Ok(()) };
        object.bytes += bytes.len() as u64;
        while let Some((fits, rest)) = bytes.split_at_checked(PART_BYTES - object.last_part.len()) {
            object.last_part.extend_from_slice(fits);
            stage(&self.outbox.source, object)?;
            bytes = rest;
        }
        object.last_part.extend_from_slice(bytes);
        Ok(())
    }

    /// Has the next commit make the object visible, under `name`.
    pub fn finish(mut self, name: String) -> Result<()> {
        let outbox = self.outbox;
        let waiting: usize = outbox.state().changes.added.iter().map(|it| it.last_part.len()).sum();
        if let Some(object) = self.object.as_mut().filter(|_| waiting as u64 >= FULL_BYTES) {
            stage(&outbox.source, object)?;
        }
        let mut state = outbox.state();
        if !state.changes.added.iter().any(|added| added.name == name) {
            state
                .changes
                .added
                .extend(self.object.take().map(|object| NewObject { name, ..object }));
        }
        drop(state);
        Ok(())
    }
}

fn stage(source: &Source, object: &mut NewObject) -> Result<()> {
    object.staged_parts += 1;
    source.backend.stage(
        source.incarnation,
        object.upload,
        object.staged_parts - 1,
        &take(&mut object.last_part),
    )
}

impl Drop for Uploader<'_> {
    fn drop(&mut self) {
        self.outbox.discard(self.object.as_slice());
    }
}
