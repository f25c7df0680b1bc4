//! The way in: a remote, and what can be done with it.

use std::fmt;

use journal_checkpoint::audit::Evidence;
use journal_core::{Head, SessionId};
use journal_fs::Store;

use crate::error::{Error, Result};
use crate::histories::History;
use crate::list::Pages;
use crate::one_session::PushOptions;
use crate::other_store::OtherStore;
use crate::outcome::{Pulled, Pushed, SessionInfo, Tally};
use crate::pull::PullOptions;
use crate::settings::Settings;
use crate::sink::{Sink, Warning};
use crate::storage::Storage;
use crate::transport::Connection;
use crate::{follow, short_ids, subagents, whole_store};

/// A bucket, a folder or another store that holds sessions.
///
/// Several threads can use it at once. For a bucket or a folder, it keeps two threads and its connections
/// until it is dropped. The child of a `fork()` has none of those threads, and must connect anew.
#[derive(Debug)]
pub struct Remote(Storage);

impl Remote {
    /// Prepares to use `s3://bucket/prefix`, `file:///path` or a path that starts with `/`, `./` or `../`. With
    /// the feature `postgres` it also takes `postgresql://…`. It makes no request and creates nothing.
    ///
    /// It fails if the URL or a setting is not valid, or if there are no credentials for S3.
    pub fn connect(url: &str, settings: &Settings) -> Result<Self> {
        #[cfg(feature = "postgres")]
        if journal_postgres::is_url(url) {
            return Ok(Self::of_store(journal_postgres::store(url)?));
        }
        let connection = Connection::new(url, settings)?;
        Ok(Self(Storage::Objects { connection, page_size: settings.page_size }))
    }

    /// Takes another store for a remote. A session that is pushed there can be read and written there.
    ///
    /// A new session appears whole or not at all. A push to one that exists takes its lock, and if it fails, it
    /// may have added the first of the new records.
    pub fn of_store(store: Store) -> Self {
        Self(Storage::Store { url: store.base().display().to_string(), store })
    }

    /// The URL, which holds no credentials.
    pub fn url(&self) -> &str {
        match &self.0 {
            Storage::Objects { connection, .. } => connection.url(),
            Storage::Store { url, .. } => url,
        }
    }

    /// Uploads the durable records that the remote lacks, with their snapshots, and the newest
    /// snapshot of each fold and branch if the remote lacks that. It is safe beside a live writer.
    /// If a writer died with records that it had not synced, this syncs them.
    ///
    /// Its subagents follow, at any depth. If one fails, the others are still pushed, and the call
    /// then fails with the first such error.
    ///
    /// An imported transcript whose chain differs from the remote's is no conflict. If the remote has all its source
    /// lines and side files, nothing is sent. Otherwise it goes under [another name](Pushed::stored_as). A session
    /// that was [removed](Self::remove) from the remote comes back.
    ///
    /// It fails with [`Replaced`](crate::Error::Replaced) if one copy is a replacement of the other. It
    /// fails with [`Diverged`](crate::Error::Diverged) or [`Behind`](crate::Error::Behind) unless
    /// the local session has every record that the remote has, and with
    /// [`Unsupported`](crate::Error::Unsupported) if the server can't keep racing pushes apart.
    pub fn push(&self, store: &Store, session: impl AsRef<str>, sink: &dyn Sink) -> Result<Pushed> {
        self.push_with(store, session, PushOptions::default(), sink)
    }

    /// Like [`push`](Self::push), with options.
    ///
    /// A push that [replaces](PushOptions::replace) fails with [`NotReplaceable`](Error::NotReplaceable) if the
    /// remote's older version has records that the replacement was not made from. It fails with
    /// [`NotCleared`](Error::NotCleared) if the new version is in place and the old one could not be deleted.
    pub fn push_with(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        options: PushOptions,
        sink: &dyn Sink,
    ) -> Result<Pushed> {
        self.0.require_apart_from(store)?;
        subagents::push(&*self.0.side(sink), store, &parse(session)?, options)
    }

    /// Pushes every session of `store`, many at once. `on_session` hears of each that has changed or failed, on this
    /// thread. One that fails stops no other, so look at [`Tally::failed`].
    ///
    /// It lists the remote once, and makes no request for a session that is unchanged since the last such call.
    /// For that it leaves a small cache file in each session. A session that the remote is ahead of counts as
    /// unchanged, and one that was [removed](Self::remove) from the remote is left out.
    ///
    /// The call itself fails if either side can't be listed, or if the remote stops answering.
    pub fn push_all(
        &self,
        store: &Store,
        options: PushOptions,
        mut on_session: impl FnMut(&SessionId, Result<Pushed>),
        sink: &dyn Sink,
    ) -> Result<Tally> {
        self.0.require_apart_from(store)?;
        whole_store::push(self.0.shared(), store, options, &mut on_session, sink)
    }

    /// Like [`push_all`](Self::push_all), and then pushes each session whenever it has changed, as
    /// [`follow`](Self::follow) does for one. `on_session` hears of a failure once for as long as it lasts. The tally
    /// counts each session once, and as failed only if its last push did.
    pub fn follow_all(
        &self,
        store: &Store,
        options: PushOptions,
        mut on_session: impl FnMut(&SessionId, Result<Pushed>),
        is_done: impl Fn() -> bool,
        sink: &dyn Sink,
    ) -> Result<Tally> {
        self.0.require_apart_from(store)?;
        whole_store::follow(self.0.shared(), store, options, &mut on_session, &is_done, sink)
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
        on_push: impl FnMut(Pushed),
        is_done: impl Fn() -> bool,
        sink: &dyn Sink,
    ) -> Result<()> {
        self.follow_with(store, session, PushOptions::default(), on_push, is_done, sink)
    }

    /// Like [`follow`](Self::follow), with options.
    pub fn follow_with(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        options: PushOptions,
        mut on_push: impl FnMut(Pushed),
        is_done: impl Fn() -> bool,
        sink: &dyn Sink,
    ) -> Result<()> {
        self.0.require_apart_from(store)?;
        follow::follow(
            &*self.0.side(sink),
            store,
            &parse(session)?,
            options,
            &mut on_push,
            &is_done,
        )
    }

    /// Creates the local session, or adds the records that it lacks, with their snapshots. It also
    /// brings back the newest snapshot of each fold and branch if that is missing or corrupt here.
    /// A remote that is behind takes no record away. Its subagents follow, as in a [`push`](Self::push).
    ///
    /// `session` is its id, or the start of its id if that is a UUID. A session that was packed where it came from is
    /// packed here. If its name is [noted as removed](Store::set_removed), the note is taken back.
    ///
    /// It fails with [`Replaced`](Error::Replaced) if one copy is a replacement of the other, unless the options
    /// [allow for that](PullOptions::replace). It fails with [`Diverged`](crate::Error::Diverged) if the copies differ, with
    /// [`Damaged`](crate::Error::Damaged) if anything from the remote does not check out, and with
    /// `journal_locked` if it has something to store while another process writes the session.
    pub fn pull(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        options: PullOptions,
        sink: &dyn Sink,
    ) -> Result<Pulled> {
        let (remote, id) = (&*self.0.side(sink), parse(session)?);
        sweep(store, sink);
        match subagents::pull(remote, store, &id, &options) {
            Err(error @ Error::SessionNotFound { .. }) => subagents::pull(
                remote,
                store,
                &short_ids::complete(remote, &id)?.ok_or(error)?,
                &options,
            ),
            pulled => pulled,
        }
    }

    /// Pulls every session of the remote, as [`push_all`](Self::push_all) pushes them. It leaves out the names that
    /// are [noted as removed](Store::set_removed) in `store`, and deletes no local session that the remote lacks.
    /// The options may not require a head.
    pub fn pull_all(
        &self,
        store: &Store,
        options: PullOptions,
        mut on_session: impl FnMut(&SessionId, Result<Pulled>),
        sink: &dyn Sink,
    ) -> Result<Tally> {
        sweep(store, sink);
        whole_store::pull(self.0.shared(), store, &options, &mut on_session, sink)
    }

    /// Deletes a session from the remote for good, damaged or not, and leaves its subagents. The remote remembers the
    /// name, so that no [`push_all`](Self::push_all) brings the session back. A [`push`](Self::push) of it does.
    ///
    /// If it is killed, the session is either whole or gone, and the same call deletes what is left. It fails with
    /// [`SessionNotFound`](Error::SessionNotFound) if the remote never had the session.
    pub fn remove(&self, session: impl AsRef<str>, sink: &dyn Sink) -> Result<()> {
        self.0.side(sink).remove(&parse(session)?)
    }

    /// The subagents that the remote has of a session, at any depth, each before its own.
    pub fn subagents(&self, session: impl AsRef<str>, sink: &dyn Sink) -> Result<Vec<SessionId>> {
        subagents::list(&*self.0.side(sink), &parse(session)?)
    }

    /// The sessions in which the remote has other machines' chains of the same transcript.
    pub fn copies(&self, session: impl AsRef<str>, sink: &dyn Sink) -> Result<Vec<SessionId>> {
        subagents::copies(&*self.0.side(sink), &parse(session)?)
    }

    /// The head of every push of every session, removed ones too, in the order of their names. It reads each
    /// manifest, and no record. A manifest that is missing or damaged is a [`Break`](crate::Break), and no error.
    pub fn histories(&self, sink: &dyn Sink) -> Result<Vec<History>> {
        self.0.side(sink).histories()
    }

    /// The [histories](Self::histories) of the remote's sessions, as what an [audit](journal_checkpoint::audit)
    /// compares a store with. Each session must still contain the head of every push, and any break counts against it.
    ///
    /// Sessions are matched by name alone. If a [copy](History::copy_of) could stand in for a session, then pushing
    /// a forged transcript would be enough to make it pass.
    pub fn evidence(&self, sink: &dyn Sink) -> Result<Evidence> {
        let mut evidence = Evidence::default();
        for History { session, heads, breaks, .. } in self.histories(sink)? {
            for head in heads {
                evidence.add_head(session.clone(), Head { offset: head.offset, hash: head.hash });
            }
            breaks.iter().for_each(|it| evidence.add_fault(session.clone(), it.to_string()));
        }
        Ok(evidence)
    }

    /// The remote's sessions, in the order of their keys. Requests are made as they are iterated.
    pub fn list<'a>(&'a self, sink: &'a dyn Sink) -> Sessions<'a> {
        Sessions(match &self.0 {
            Storage::Objects { connection, page_size } => {
                Box::new(Pages::new(connection.call(sink), *page_size))
            }
            Storage::Store { store, url } => Box::new(OtherStore::new(store, url, sink).list()),
        })
    }
}

/// The drafts of pulls that were killed would otherwise pile up until the next `gc`.
fn sweep(store: &Store, sink: &dyn Sink) {
    if store.is_directory()
        && let Err(error) = store.sweep(false)
    {
        sink.warning(Warning::NotCleanedUp(error));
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
