//! The way in: a remote, and the four things to do with it.

use std::fmt;

use journal_core::SessionId;
use journal_fs::Store;

use crate::error::Result;
use crate::list::Pages;
use crate::objects::Objects;
use crate::other_side::OtherSide;
use crate::other_store::OtherStore;
use crate::outcome::{Pulled, Pushed, SessionInfo};
use crate::pull::PullOptions;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::transport::Connection;
use crate::{follow, subagents};

/// A bucket, a folder or another store that holds sessions.
///
/// Several threads can use it at once. For a bucket or a folder, it keeps two threads and its connections
/// until it is dropped. The child of a `fork()` has none of those threads, and must connect anew.
#[derive(Debug)]
pub struct Remote(Kind);

#[derive(Debug)]
enum Kind {
    Objects { connection: Connection, page_size: usize },
    Store { store: Store, url: String },
}

impl Remote {
    /// Prepares to use `s3://bucket/prefix` or `file:///path`, or with the feature `postgres` also
    /// `postgresql://…`. It makes no request and creates nothing.
    ///
    /// It fails if the URL or a setting is not valid, or if there are no credentials for S3.
    pub fn connect(url: &str, settings: &Settings) -> Result<Self> {
        #[cfg(feature = "postgres")]
        if journal_postgres::is_url(url) {
            return Ok(Self::of_store(journal_postgres::store(url)?));
        }
        let connection = Connection::new(url, settings)?;
        Ok(Self(Kind::Objects { connection, page_size: settings.page_size }))
    }

    /// Takes another store for a remote. A session that is pushed there can be read and written there.
    ///
    /// A new session appears whole or not at all. A push to one that exists takes its lock, and if it fails, it
    /// may have added the first of the new records.
    pub fn of_store(store: Store) -> Self {
        Self(Kind::Store { url: store.base().display().to_string(), store })
    }

    /// The URL, which holds no credentials.
    pub fn url(&self) -> &str {
        match &self.0 {
            Kind::Objects { connection, .. } => connection.url(),
            Kind::Store { url, .. } => url,
        }
    }

    /// Uploads the durable records that the remote lacks, with their snapshots, and the newest
    /// snapshot of each fold and branch if the remote lacks that. It is safe beside a live writer.
    /// If a writer died with records that it had not synced, this syncs them.
    ///
    /// Its subagents follow, at any depth. If one fails, the others are still pushed, and the call
    /// then fails with the first such error.
    ///
    /// It fails with [`Diverged`](crate::Error::Diverged) or [`Behind`](crate::Error::Behind) unless
    /// the local session has every record that the remote has, and with
    /// [`Unsupported`](crate::Error::Unsupported) if the server can't keep racing pushes apart.
    pub fn push(&self, store: &Store, session: impl AsRef<str>, sink: &dyn Sink) -> Result<Pushed> {
        subagents::push(&*self.call(sink), store, &parse(session)?)
    }

    /// Pushes now and then again whenever the session or a subagent has grown, and shows each push to
    /// `on_push`. A subagent's push is shown under its own name.
    /// Once `is_done` returns true, it pushes what is left and returns. To give up at once instead,
    /// use [`Sink::should_stop`].
    ///
    /// It waits out any [retryable](crate::Error::is_retryable) error, except in the last push. Any
    /// other error of [`push`](Self::push) ends it.
    pub fn follow(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        mut on_push: impl FnMut(Pushed),
        is_done: impl Fn() -> bool,
        sink: &dyn Sink,
    ) -> Result<()> {
        follow::follow(&*self.call(sink), store, &parse(session)?, &mut on_push, &is_done)
    }

    /// Creates the local session, or adds the records that it lacks, with their snapshots. It also
    /// brings back the newest snapshot of each fold and branch if that is missing or corrupt here.
    /// A remote that is behind takes no record away. Its subagents follow, as in a [`push`](Self::push).
    ///
    /// It fails with [`Diverged`](crate::Error::Diverged) if the copies differ, with
    /// [`Damaged`](crate::Error::Damaged) if anything from the remote does not check out, and with
    /// `journal_locked` if it has something to store while another process writes the session.
    pub fn pull(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        options: PullOptions,
        sink: &dyn Sink,
    ) -> Result<Pulled> {
        subagents::pull(&*self.call(sink), store, &parse(session)?, options)
    }

    /// The remote's sessions, in the order of their keys. Requests are made as they are iterated.
    pub fn list<'a>(&'a self, sink: &'a dyn Sink) -> Sessions<'a> {
        Sessions(match &self.0 {
            Kind::Objects { connection, page_size } => {
                Box::new(Pages::new(connection.call(sink), *page_size))
            }
            Kind::Store { store, url } => Box::new(OtherStore::new(store, url, sink).list()),
        })
    }

    fn call<'a>(&'a self, sink: &'a dyn Sink) -> Box<dyn OtherSide + 'a> {
        match &self.0 {
            Kind::Objects { connection, .. } => Box::new(Objects(connection.call(sink).into())),
            Kind::Store { store, url } => Box::new(OtherStore::new(store, url, sink)),
        }
    }
}

fn parse(session: impl AsRef<str>) -> Result<SessionId> {
    Ok(SessionId::new(session.as_ref()).map_err(journal_fs::Error::from)?)
}

/// The sessions of a remote, from [`Remote::list`]. An error is its last item.
///
/// A session that is damaged or of a later version is left out with a warning. The others are
/// listed, and then comes [`Error::Unreadable`](crate::Error::Unreadable).
pub struct Sessions<'a>(Box<dyn Iterator<Item = Result<SessionInfo>> + 'a>);

impl Iterator for Sessions<'_> {
    type Item = Result<SessionInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for Sessions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").finish_non_exhaustive()
    }
}
