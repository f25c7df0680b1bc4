//! What the adapters share: a cached state for each session, which other processes may write too.
//!
//! | Module | Its part |
//! |---|---|
//! | `cursor` | Reading the records that are new |
//! | `session` | A state that is built from those records |
//! | `cache` | Keeping states between calls |
//! | `claim` | Keeping this process's threads apart |
//! | `locking` | Keeping processes apart in a directory, with the writer's lock |
//! | `race` | Keeping machines apart in a database, with no lock |
//!
//! A write builds its records from the caller's values, so it can be made again. In a directory, it first
//! catches up under the lock. In a database it builds on the cached state, and its commit is refused if that
//! was not the newest. A state never keeps anything that was not stored.

mod cache;
mod claim;
mod cursor;
mod locking;
mod race;
mod session;

use std::sync::Arc;

use journal_core::{ErrorKind, JsonBuf, SessionId};
use journal_fs::{Journal, Options, Store};

use self::cache::Owner;
pub use self::cache::StateCache;
use self::claim::Claim;
pub(crate) use self::cursor::live_records;
pub use self::locking::finish_writes;
pub(crate) use self::session::{Session, State};
use crate::error::{Error, Result};
use crate::framework::Framework;

/// The cache of all adapters that are given no other.
static SHARED_CACHE: StateCache = StateCache::new(256, 256 << 20);

/// A scan goes back and forth among many sessions, most of which are small.
static SCAN_CACHE: StateCache = StateCache::new(1 << 16, 128 << 20);

/// A store's sessions, as one adapter uses them.
///
/// Threads may share it, and it goes on working in a forked child. Its clones share their cached states,
/// which are dropped soon after the last clone.
#[derive(Clone, Debug)]
pub struct Sessions {
    store: Store,
    cache: &'static StateCache,
    owner: Arc<Owner>,
    /// Whether a read takes the cached state as it is.
    is_at_hand: bool,
}

/// A session that is out of the cache, for the use of one call. If it is dropped, its state is thrown away.
pub(crate) struct Taken<S: State> {
    pub session: Box<Session<S>>,
    sessions: Sessions,
    claim: Claim,
}

impl<S: State> Taken<S> {
    /// Notes that another thread will go on with it.
    pub fn hand_over(&self) {
        self.claim.hand_over();
    }

    pub fn put_back(self) {
        let Self { session, sessions: Sessions { cache, owner, .. }, claim } = self;
        if session.exists() {
            let name = session.reader().id().clone();
            cache.put(&owner, name.as_str(), session.bytes(), session);
        }
        drop(claim);
    }
}

impl Sessions {
    /// The sessions of `store`. Their states go into the process's cache, which holds those of 256
    /// sessions, or 256 MiB.
    pub fn new(store: Store) -> Self {
        Self { store, cache: &SHARED_CACHE, owner: Arc::new(Owner), is_at_hand: false }
    }

    /// Keeps the states in another cache.
    #[must_use]
    pub fn with_cache(self, cache: &'static StateCache) -> Self {
        Self { cache, ..self }
    }

    /// How many bytes its states count for in the cache.
    pub fn cached_bytes(&self) -> usize {
        self.cache.bytes_of(&self.owner)
    }

    /// The same sessions, for going through all of them. Their states are kept apart, so that they push out no
    /// others, and go when the result is [closed](Self::close).
    #[must_use]
    pub fn for_scan(&self) -> Self {
        Self::new(self.store.clone()).with_cache(&SCAN_CACHE)
    }

    /// The same sessions, for a caller on an event loop who has just refreshed the one that it reads. A read then
    /// takes the cached state as it is, and is [`NotAtHand`](Error::NotAtHand) if it would have to wait or to read.
    #[must_use]
    pub fn at_hand(&self) -> Self {
        Self { is_at_hand: true, ..self.clone() }
    }

    /// Drops the cached states. Nothing is lost without it, and later calls still work.
    pub fn close(&self) {
        self.cache.drop_all(&self.owner);
    }

    /// Like [`finish_writes`], for the session `name` or for the whole store.
    pub fn finish_writes(&self, name: Option<&str>) {
        let dir = name.and_then(|name| self.store.session_dir(name).ok());
        finish_writes(Some(dir.as_deref().unwrap_or(self.store.base())));
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The names of a framework's sessions, in order.
    pub(crate) fn names(&self, framework: Framework) -> Result<Vec<SessionId>> {
        Ok(self.store.sessions_starting_with(&framework.prefix())?)
    }

    /// The key that the session `name` was created for, unless it has none or does not exist.
    pub(crate) fn stored_key(
        &self,
        framework: Framework,
        name: &SessionId,
    ) -> Result<Option<JsonBuf>> {
        let meta = unless_absent(self.store.read_meta(name))?;
        Ok(meta.and_then(|meta| framework.key_in(&meta)))
    }

    /// What `read` makes of the session as it is now. One that does not exist has an empty state.
    pub(crate) fn read<S: State, T>(
        &self,
        name: &str,
        host: &S::Host,
        mut read: impl FnMut(&mut Session<S>) -> Result<T>,
    ) -> Result<T> {
        if !self.is_at_hand {
            return self.with_session(name, |session| session.read(host, read));
        }
        let mut taken = self.take_at_hand(name)?;
        let result =
            if taken.session.exists() { read(&mut taken.session) } else { Err(Error::NotAtHand) };
        taken.put_back();
        result
    }

    /// An empty session that is the caller's alone, and is never cached.
    pub(crate) fn uncached<S: State>(&self, name: &str) -> Result<Session<S>> {
        Ok(Session::new(self.store.reader(name)?))
    }

    /// Runs `write` on the session as it is now, while no other process writes it. If the session is not
    /// open already, it is opened or created with `options`.
    pub(crate) fn write<S: State, T>(
        &self,
        name: &str,
        options: impl Fn() -> Options,
        host: &S::Host,
        write: impl FnMut(&mut Session<S>, &Journal) -> Result<T>,
    ) -> Result<T> {
        self.with_session(name, |session| self.write_to(session, options, host, write))
    }

    /// Like [`write`](Self::write), but it is `None` for a session that does not exist.
    pub(crate) fn write_existing<S: State, T>(
        &self,
        name: &str,
        host: &S::Host,
        write: impl FnMut(&mut Session<S>, &Journal) -> Result<T>,
    ) -> Result<Option<T>> {
        self.with_session(name, |session| {
            match self.write_to(session, || Options::default().create(false), host, write) {
                Err(error) if error.code() == "session_not_found" => {
                    session.forget();
                    Ok(None)
                }
                written => written.map(Some),
            }
        })
    }

    /// Like [`write`](Self::write), for a session that has been taken.
    pub(crate) fn write_to<S: State, T>(
        &self,
        session: &mut Session<S>,
        options: impl Fn() -> Options,
        host: &S::Host,
        write: impl FnMut(&mut Session<S>, &Journal) -> Result<T>,
    ) -> Result<T> {
        if !self.store.is_directory() {
            return race::write(&self.store, session, options, host, write);
        }
        locking::write(&self.store, session, options, host, write)
    }

    /// Deletes a session, if it exists, and every copy of it that a crash left in the store.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let dir = self.store.session_dir(name)?;
        let _claim = Claim::wait_for(&dir)?;
        drop(self.cache.take(&self.owner, name));
        finish_writes(Some(&dir));
        unless_absent(self.store.remove(name))?;
        Ok(())
    }

    /// Runs `work` on the cached session, or on a new one, while no other thread uses that session.
    fn with_session<S: State, T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Session<S>) -> Result<T>,
    ) -> Result<T> {
        let mut taken = self.take(name, Claim::wait_for(&self.store.session_dir(name)?)?)?;
        let result = work(&mut taken.session);
        taken.put_back();
        result
    }

    /// The cached session or a new one, unless it is in use or a call on it may take long.
    pub(crate) fn take_at_hand<S: State>(&self, name: &str) -> Result<Taken<S>> {
        let claim = Claim::if_free(&self.store.session_dir(name)?).ok_or(Error::NotAtHand)?;
        let taken = self.take::<S>(name, claim)?;
        if taken.session.state.is_quick() {
            return Ok(taken);
        }
        taken.put_back();
        Err(Error::NotAtHand)
    }

    fn take<S: State>(&self, name: &str, claim: Claim) -> Result<Taken<S>> {
        let session = match self.cache.take(&self.owner, name).map(|cached| cached.downcast()) {
            Some(Ok(session)) => session,
            _ => Box::new(self.uncached(name)?),
        };
        Ok(Taken { session, sessions: self.clone(), claim })
    }
}

/// `None` in place of the error that a session does not exist.
pub(crate) fn unless_absent<T>(result: journal_fs::Result<T>) -> journal_fs::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
