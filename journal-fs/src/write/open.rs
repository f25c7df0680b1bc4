//! Opening a session for writing: the checks on its directory, then a new writer or a running one.

use std::io;
use std::sync::Arc;

use super::backend_start::start_locked;
use super::journal::Journal;
use super::recovery;
use super::registry::Registry;
use super::writer::Writer;
use crate::base::Base;
use crate::error::{Error, IoContext, Result};
use crate::options::{Access, Chain, Options, SyncPolicy};
use crate::read::{Depth, LiveWriter, Reader};
use crate::session_dir::{SessionDir, ensure_dir};
use crate::trust;

/// How often an open starts over because the session was removed or replaced under it.
const MAX_ATTEMPTS: usize = 8;

pub(crate) fn open(
    base: &Base,
    registry: &Registry,
    session: &Arc<SessionDir>,
    options: &Options,
) -> Result<Journal> {
    if options.segment_cap == Some(0) {
        return Err(Error::InvalidOption("the segment cap must be at least 1 byte"));
    }
    session.disk.start_background().context("start threads for", &session.path)?;
    let attempt = || {
        if session.backend.is_some() {
            return attach(registry, session, options);
        }
        let before = prepare_dir(base, session, options)?;
        let journal = attach(registry, session, options)?;
        // The name of a replacement that came after `prepare_dir` may not be durable yet.
        if before.is_some() && identity(session) != before {
            return Err(Error::Replaced { path: session.path.clone() });
        }
        Ok(journal)
    };
    for _ in 1..MAX_ATTEMPTS {
        match attempt() {
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(Error::SessionNotFound { .. }) if options.create => {}
            Err(Error::Replaced { .. }) => {}
            result => return result,
        }
    }
    attempt()
}

/// What tells the session's directory from another that is swapped with it.
type Identity = Option<(u64, u64)>;

fn identity(session: &SessionDir) -> Identity {
    Some(session.disk.stat(&session.join(".")).ok()?.identity)
}

/// Makes sure that the directory is there, and is a session or free to become one. Returns
/// which directory had the name just before that was synced.
fn prepare_dir(base: &Base, session: &SessionDir, options: &Options) -> Result<Identity> {
    let disk = &*session.disk;
    let vet = || match options.access {
        Access::Private => {
            [&base.path, &session.path].iter().try_for_each(|dir| trust::vet(disk, dir))
        }
        _ => Ok(()),
    };
    vet()?;
    let refuse = |by| match options.create {
        true => Err(Error::NameTaken { path: session.path.clone(), by }),
        false => Err(session.not_found()),
    };
    if session.is_alias()? {
        return refuse("a name that differs only in case, on a volume that ignores case");
    }
    if !session.exists()? {
        // Another opener may have got further since.
        if !options.create || (!session.is_vacant()? && !session.exists()?) {
            return refuse("something that is not a session");
        }
        // Options that can't make a session are refused before anything is created.
        recovery::new_meta(session, options)?;
    }
    let permissions = options.create.then(|| options.permissions(None));
    let found = identity(session);
    ensure_dir(disk, &session.path, permissions)?;
    // Someone else may have made a directory first, between the vetting and the creating.
    vet().map(|()| found)
}

fn attach(registry: &Registry, session: &Arc<SessionDir>, options: &Options) -> Result<Journal> {
    let (path, policy) = match session.backend {
        // Nothing that waits in memory survives the process, so every append waits for its commit.
        Some(_) => (session.path.clone(), SyncPolicy::always()),
        None => (
            session.disk.resolve(&session.path).context("examine", &session.path)?,
            options.policy.clone(),
        ),
    };
    let start = || match &session.backend {
        Some(backend) => start_locked(session, backend, options),
        None => recovery::start(session, options),
    };
    loop {
        let (share, joined) = registry.share(path.clone(), options.exclusive, start)?;
        let reader = Reader::of_writer(session.clone(), Arc::downgrade(&share.writer) as _);
        // Not under the registry's lock: this may wait for a check, which may open or drop a handle.
        if !joined || can_join(&share.writer, &reader, options)? {
            return Ok(Journal::new(share, reader, policy));
        }
        share.evict();
    }
}

/// Makes the checks of an open against a running writer, which checked the tail when it started. A
/// writer that fails them is stopped, and has let go of the session when this returns `false`.
fn can_join(writer: &Writer, reader: &Reader, options: &Options) -> Result<bool> {
    writer.commit.state().refuse_reentry()?;
    match reader.survey(Depth::Glance) {
        Ok(_) => {}
        Err(gone @ Error::SessionNotFound { .. }) => writer.stop(gone),
        Err(Error::Poisoned(_)) => {}
        Err(error) => return Err(error),
    }
    if writer.readable().is_none() {
        writer.release_if_stopped(writer.commit.state());
        return Ok(false);
    }
    if options.chain == Chain::Required && !writer.settings.mode.is_chained() {
        return Err(Error::Unchained(reader.id().clone()));
    }
    Ok(true)
}
