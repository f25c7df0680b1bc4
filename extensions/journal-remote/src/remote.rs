//! The way in: a remote, and the four things to do with it.

use journal_core::SessionId;
use journal_fs::Store;

use crate::error::Result;
use crate::layout::RemoteSession;
use crate::list::Sessions;
use crate::outcome::{Pulled, Pushed};
use crate::pull::PullOptions;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::transfer::Transfer;
use crate::transport::Connection;
use crate::{follow, subagents};

/// A bucket or a folder that holds sessions.
///
/// It keeps two threads and its connections until it is dropped, and several threads can use it at
/// once. The child of a `fork()` has none of those threads, and must connect anew.
#[derive(Debug)]
pub struct Remote {
    connection: Connection,
    page_size: usize,
}

impl Remote {
    /// Prepares to use `s3://bucket/prefix` or `file:///path`. It makes no request and creates
    /// nothing.
    ///
    /// It fails if the URL or a setting is not valid, or if there are no credentials for S3.
    pub fn connect(url: &str, settings: &Settings) -> Result<Self> {
        Ok(Self { connection: Connection::new(url, settings)?, page_size: settings.page_size })
    }

    /// The URL, which holds no credentials.
    pub fn url(&self) -> &str {
        self.connection.url()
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
        subagents::push(&self.transfer(session.as_ref(), sink)?, store)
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
        follow::follow(&self.transfer(session.as_ref(), sink)?, store, &mut on_push, &is_done)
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
        subagents::pull(&self.transfer(session.as_ref(), sink)?, store, options)
    }

    /// The remote's sessions, in the order of their keys. Requests are made as they are iterated.
    pub fn list<'a>(&'a self, sink: &'a dyn Sink) -> Sessions<'a> {
        Sessions::new(self.connection.call(sink), self.page_size)
    }

    fn transfer<'a>(&'a self, session: &str, sink: &'a dyn Sink) -> Result<Transfer<'a>> {
        let id = SessionId::new(session).map_err(journal_fs::Error::from)?;
        let call = self.connection.call(sink);
        Ok(Transfer { session: RemoteSession::new(call.bucket.clone(), id), call: call.into() })
    }
}
