//! A remote that is itself a store, such as a database. Its sessions are whole, and can be used where they are.

mod copier;

use std::cell::{Cell, OnceCell};

use journal_core::{ErrorKind, Head, Offset, SessionId};
use journal_fs::{Depth, Options, Store, Subagents};

use self::copier::{Copier, Meter};
use crate::error::{Error, Result};
use crate::other_side::{OtherSide, Push};
use crate::outcome::{Pulled, Pushed, SessionInfo, Traffic};
use crate::pull::PullOptions;
use crate::sink::{Sink, Warning};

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
        Ok(SessionInfo {
            session,
            last_offset: view.last_offset(),
            hash: view.head().map(|head| head.hash),
            chained: view.head().is_some(),
            records: view.len(),
            bytes: reader.size()?,
            pushes: 0,
            pushed_at: reader.last_write()?.unwrap_or(0),
        })
    }

    fn require_head(&self, copier: &Copier<'_>, head: Head) -> Result<()> {
        let view = copier.source_view()?;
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

    fn pusher(&self, store: &Store, id: &SessionId, depth: Depth) -> Result<Box<dyn Push + '_>> {
        let copier = Copier::new(store.reader(id)?, self.store.clone(), depth, &self.meter);
        copier.source_view()?;
        Ok(Box::new(copier))
    }

    fn pull(&self, store: &Store, id: &SessionId, options: PullOptions) -> Result<Pulled> {
        let source = self.store.reader(id)?;
        if !source.exists()? {
            return Err(Error::SessionNotFound {
                session: id.clone(),
                url: self.meter.url.to_owned(),
            });
        }
        let mut copier = Copier::new(source, store.clone(), Depth::Tail, &self.meter);
        options.head.map(|head| self.require_head(&copier, head)).transpose()?;
        let copied = copier.copy(options.open)?;
        Ok(Pulled {
            session: id.clone(),
            created: copied.is_new,
            pulled: copied.records,
            snapshots: copied.snapshots,
            blobs: copied.blobs,
            last_offset: copied.last_offset,
            hash: copied.hash,
            remote_offset: copied.source_end,
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: self.traffic(),
        })
    }

    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>> {
        if self.subagents.get().is_none() {
            let _ = self.subagents.set(self.store.subagents()?);
        }
        Ok(self.subagents.get().map(|subagents| subagents.of(parent)).unwrap_or_default())
    }

    fn traffic(&self) -> Traffic {
        self.meter.traffic()
    }

    fn restart_progress(&self) {
        self.meter.reported_from.set(self.meter.bytes.get());
    }
}

impl Push for Copier<'_> {
    fn push(&mut self) -> Result<Pushed> {
        let before = self.meter.traffic();
        let copied = self.copy(Options::default())?;
        let session = self.source.id().clone();
        if copied.last_offset > copied.source_end.plus(copied.pending) {
            let (url, offset) =
                (self.meter.url.to_owned(), copied.source_end.plus(copied.pending).next());
            return Err(Error::Behind { session, url, offset, remote_offset: copied.last_offset });
        }
        Ok(Pushed {
            session,
            pushed: copied.records,
            snapshots: copied.snapshots,
            blobs: copied.blobs,
            last_offset: copied.last_offset,
            hash: copied.hash,
            pending: copied.pending,
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: self.meter.traffic().since(before),
        })
    }

    fn has_news(&self) -> Result<bool> {
        Ok(self.copied_through != Some(self.durable_end(&self.source_view()?)?))
    }

    fn last_offset(&self) -> Result<Offset> {
        Ok(self.source_view()?.last_offset())
    }

    fn durable_offset(&self) -> Result<Offset> {
        self.durable_end(&self.source_view()?)
    }
}
