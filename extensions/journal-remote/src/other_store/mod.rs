//! A remote that is itself a store, such as a database. Its sessions are whole, and can be used where they are.

mod copier;

use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;

use journal_core::{Digest, ErrorKind, Head, Line, Offset, SessionId};
use journal_fs::{Depth, Meta, Options, Reader, Store, Subagents, View};

use self::copier::{Copier, Meter};
use crate::error::{Error, Result};
use crate::histories::{Break, History, PushedHead};
use crate::inventory::Mark;
use crate::layout::Fingerprint;
use crate::other_side::{OtherSide, Pull, Push};
use crate::outcome::{Pulled, Pushed, SessionInfo, Traffic};
use crate::placement::is_name_for_copy;
use crate::pull::PullOptions;
use crate::session_copy::{SessionCopy, Slot, StoredCopy};
use crate::sink::{Sink, Warning};
use crate::target::Target;

pub struct OtherStore<'a> {
    store: &'a Store,
    meter: Meter<'a>,
    subagents: OnceCell<Subagents>,
}

impl<'a> OtherStore<'a> {
    pub fn new(store: &'a Store, url: &'a str, sink: &'a dyn Sink) -> Self {
        let meter = Meter { url, sink, bytes: Cell::new(0), reported_from: Cell::new(0) };
        Self { store, meter, subagents: OnceCell::new() }
    }

    /// Its sessions, in order. One that is damaged is left out with a warning, and an error then comes last.
    pub fn list(self) -> impl Iterator<Item = Result<SessionInfo>> + 'a {
        let (ids, mut failure) = match self.store.sessions() {
            Ok(ids) => (ids, None),
            Err(error) => (Vec::new(), Some(error.into())),
        };
        let (mut ids, mut unreadable) = (ids.into_iter(), 0);
        std::iter::from_fn(move || {
            for id in ids.by_ref() {
                match self.describe(id) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) if error.kind() == ErrorKind::Corrupt => {
                        self.meter.sink.warning(Warning::Unreadable(error));
                        unreadable += 1;
                        failure = Some(Error::Unreadable(unreadable));
                    }
                    described => return Some(described),
                }
            }
            failure.take().map(Err)
        })
    }

    fn describe(&self, session: SessionId) -> Result<SessionInfo> {
        let reader = self.store.reader(&session)?;
        let view = reader.survey(Depth::Glance)?.intact()?;
        let overview = reader.overview();
        let title = overview.meta.and_then(|meta| Some(meta.title()?.into_owned()));
        Ok(SessionInfo {
            session,
            last_offset: view.last_offset(),
            hash: view.head().map(|head| head.hash),
            chained: view.head().is_some(),
            records: view.len(),
            bytes: reader.size()?,
            pushes: 0,
            pushed_at: reader.last_write()?.unwrap_or(0),
            title: title.or(overview.first_prompt),
            last_activity: overview.last_activity,
        })
    }

    /// A store keeps no earlier heads, so a session's history is its present one.
    fn history(&self, session: SessionId) -> Result<Option<History>> {
        let mut history = History { session, copy_of: None, heads: Vec::new(), breaks: Vec::new() };
        match StoredCopy::slot(self.store, &history.session, Depth::Glance) {
            Ok(Slot::Free) => return Ok(None),
            Ok(Slot::Removed) => history.breaks.push(Break::Removed { push: 0 }),
            Ok(Slot::Taken(copy)) => {
                let (generation, pushed_at) =
                    (copy.meta.generation(), copy.reader.last_write()?.unwrap_or(0));
                let (offset, chained) = (copy.last_offset(), copy.hash().is_some());
                let mut running = Fingerprint::before(copy.view.first_offset());
                if !chained {
                    copy.visit(Offset::FIRST..=offset, &mut |line| running.advance(line, false))?;
                }
                let hash = copy.hash().unwrap_or(running.hash.0);
                history.heads.push(PushedHead {
                    push: 0,
                    pushed_at,
                    offset,
                    hash,
                    chained,
                    generation,
                });
                history
                    .breaks
                    .extend((generation > 0).then_some(Break::Replaced { push: 0, generation }));
                history.copy_of = copy.copy_of()?;
            }
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                history.breaks.push(Break::Unreadable { push: 0 })
            }
            Err(error) => return Err(error),
        }
        Ok(Some(history))
    }

    fn require_head(&self, view: &View, head: Head) -> Result<()> {
        if view.head().is_none() {
            return Err(journal_fs::Error::Unchained(view.id().clone()).into());
        }
        if head.offset <= view.last_offset() && view.up_to(head.offset)?.head() == Some(head) {
            return Ok(());
        }
        let (session, url) = (view.id().clone(), self.meter.url.to_owned());
        Err(Error::HeadMismatch { session, url, offset: head.offset })
    }
}

impl OtherSide for OtherStore<'_> {
    fn sink(&self) -> &dyn Sink {
        self.meter.sink
    }

    fn url(&self) -> &str {
        self.meter.url
    }

    fn pusher(&self, session: Reader, depth: Depth) -> Box<dyn Push + '_> {
        Box::new(Copier::new(session, self.store.clone(), depth, &self.meter))
    }

    fn open(&self, id: &SessionId) -> Result<Slot<Box<dyn Pull + '_>>> {
        let slot = StoredCopy::slot(self.store, id, Depth::Tail)?;
        Ok(slot.map(|copy| Box::new(Opened { side: self, copy }) as Box<dyn Pull>))
    }

    fn names(&self, start: &str) -> Result<Vec<SessionId>> {
        Ok(self.store.sessions_starting_with(start)?)
    }

    fn remove(&self, id: &SessionId) -> Result<()> {
        let was_noted = self.store.is_removed(id)?;
        if !was_noted && !self.store.reader(id)?.is_removable()? {
            return Err(Error::SessionNotFound { session: id.clone(), url: self.url().to_owned() });
        }
        self.store.set_removed(id, true)?;
        match self.store.remove(id) {
            Ok(_) | Err(journal_fs::Error::SessionNotFound { .. }) => Ok(()),
            Err(error) => Ok(self.store.set_removed(id, was_noted).and(Err(error))?),
        }
    }

    fn histories(&self) -> Result<Vec<History>> {
        let mut names = self.store.removed_names()?;
        names.extend(self.store.sessions()?);
        let history = |id| self.check_stop().and_then(|()| self.history(id)).transpose();
        names.into_iter().filter_map(history).collect()
    }

    fn marks(&self) -> Vec<Mark> {
        Vec::new()
    }

    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>> {
        if self.subagents.get().is_none() {
            let _ = self.subagents.set(self.store.subagents()?);
        }
        let mut found = self.store.sessions_starting_with(&format!("{parent}."))?;
        found.retain(|id| is_name_for_copy(id, parent));
        found.extend(self.subagents.get().into_iter().flat_map(|subagents| subagents.of(parent)));
        Ok(found)
    }

    fn traffic(&self) -> Traffic {
        self.meter.traffic()
    }

    fn restart_progress(&self) {
        self.meter.reported_from.set(self.meter.bytes.get());
    }
}

/// A session of the other store.
struct Opened<'a> {
    side: &'a OtherStore<'a>,
    copy: StoredCopy,
}

impl SessionCopy for Opened<'_> {
    fn id(&self) -> &SessionId {
        self.copy.id()
    }

    fn meta(&self) -> Result<&Meta> {
        self.copy.meta()
    }

    fn last_offset(&self) -> Offset {
        self.copy.last_offset()
    }

    fn hash(&self) -> Option<Digest> {
        self.copy.hash()
    }

    fn visit(
        &self,
        offsets: RangeInclusive<Offset>,
        visit: &mut dyn FnMut(&Line<&str>),
    ) -> Result<()> {
        self.copy.visit(offsets, visit)
    }
}

impl Pull for Opened<'_> {
    fn pull(&self, store: &Store, target: &Target, options: &PullOptions) -> Result<Pulled> {
        let Self { side, copy } = self;
        options.head.map(|head| side.require_head(&copy.view, head)).transpose()?;
        let mut copier = Copier::new(copy.reader.clone(), store.clone(), Depth::Tail, &side.meter);
        let copied = copier.copy(copy, target, &options.open)?;
        Ok(Pulled {
            created: copied.is_new,
            replaced: copied.is_replacement,
            pulled: copied.records,
            snapshots: copied.snapshots,
            blobs: copied.blobs,
            remote_offset: copied.source_end,
            ..Pulled::nothing(copy.id(), &target.name, copied.last_offset, copied.hash)
        })
    }

    fn is_superseded(&self) -> bool {
        self.copy.reader.meta().is_ok_and(|meta| meta.created_at() != self.copy.meta.created_at())
    }
}

impl Push for Copier<'_> {
    fn push(&mut self, target: &Target) -> Result<Pushed> {
        let source = StoredCopy::read(&self.source, self.depth)?;
        let copied = self.copy(&source, target, &Options::default())?;
        if copied.last_offset > source.last_offset() {
            return Err(Error::Behind {
                session: target.name.clone(),
                url: target.url.clone(),
                offset: source.last_offset().next(),
                remote_offset: copied.last_offset,
            });
        }
        Ok(Pushed {
            created: copied.is_new,
            replaced: copied.is_replacement,
            pushed: copied.records,
            snapshots: copied.snapshots,
            blobs: copied.blobs,
            pending: copied.pending,
            ..Pushed::nothing(source.id(), &target.name, copied.last_offset, copied.hash)
        })
    }

    fn has_news(&self) -> Result<bool> {
        self.has_changed()
    }

    fn last_offset(&self) -> Result<Offset> {
        Ok(self.source_view()?.last_offset())
    }

    fn durable_offset(&self) -> Result<Offset> {
        self.durable_end(&self.source_view()?)
    }
}
