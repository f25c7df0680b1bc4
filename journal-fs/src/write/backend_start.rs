//! Starting a writer on a backend: with the session's lock, for a draft, or for a transaction.

use std::sync::Arc;

use journal_core::{Digest, Offset};

use super::commit::Commit;
use super::journal::Journal;
use super::log::Settings;
use super::outbox::{Claim, Outbox};
use super::recovery::new_meta;
use super::registry::Registry;
use super::state::Output;
use super::writer::Writer;
use crate::backend::{Backend, Incarnation, NewSession, Stored};
use crate::error::{Error, Result};
use crate::options::{Chain, Options, SyncPolicy};
use crate::position::Position;
use crate::read::{Depth, Reader, RecentLines, View, survey_rows, unchecked_view};
use crate::session_dir::SessionDir;

/// Takes the lock, having created the session if need be, and checks the tail.
pub(super) fn start_locked(
    session: &Arc<SessionDir>,
    backend: &Arc<dyn Backend>,
    options: &Options,
) -> Result<Arc<Writer>> {
    let new = options.create.then(|| new_session(session, &**backend, options)).transpose()?;
    let lock = backend.lock(&session.id, new.as_ref())?.ok_or_else(|| session.not_found())?;
    let view = survey_rows(session, backend, Depth::Tail)?.0.intact()?;
    // Only a lock that has lapsed lets someone replace the session.
    if view.source.as_ref().is_none_or(|source| source.incarnation != lock.session()) {
        return Err(Error::Replaced { path: session.path.clone() });
    }
    start(view, options, Claim::Lock(lock))
}

/// Creates a session that has no name yet.
pub(super) fn start_draft(
    named: &SessionDir,
    backend: &Arc<dyn Backend>,
    options: &Options,
) -> Result<Journal> {
    let new = NewSession { is_draft: true, ..new_session(named, &**backend, options)? };
    let session = Arc::new(SessionDir { draft: Some(new.incarnation), ..named.clone() });
    let journal =
        private_journal(start(empty_view(&session, backend, &new)?, options, Claim::Draft(new))?)?;
    journal.sync().map(|()| journal) // on a backend
}

/// Goes on from `known`, or else from the session as it is now. If there is none, the commit creates it.
pub(super) fn start_transaction(
    session: &Arc<SessionDir>,
    backend: &Arc<dyn Backend>,
    known: Option<&View>,
    options: &Options,
) -> Result<Journal> {
    let found = match known {
        Some(view) if view.session.path == session.path => Ok(view.clone()),
        Some(_) => return Err(Error::InvalidOption("the view is of another session")),
        None => survey_rows(session, backend, Depth::Glance).map(|(view, _)| view),
    };
    let (view, new) = match found {
        Err(Error::SessionNotFound { .. }) if options.create => {
            let new = new_session(session, &**backend, options)?;
            (empty_view(session, backend, &new)?, Some(new))
        }
        found => (found?.intact()?, None),
    };
    private_journal(start(view, options, Claim::Transaction(new))?)
}

fn new_session(
    session: &SessionDir,
    backend: &dyn Backend,
    options: &Options,
) -> Result<NewSession> {
    let meta = new_meta(session, options)?;
    Ok(NewSession {
        incarnation: Incarnation(backend.new_id()?),
        meta: meta.json().text().to_owned(),
        hash: meta.chained().then_some(Digest::GENESIS),
        is_draft: false,
    })
}

fn empty_view(
    session: &Arc<SessionDir>,
    backend: &Arc<dyn Backend>,
    new: &NewSession,
) -> Result<View> {
    let NewSession { incarnation, meta, hash, .. } = new.clone();
    let (first, last) = (Offset::FIRST, Offset::ZERO);
    unchecked_view(
        session,
        backend,
        &Stored { incarnation, meta, first, last, hash, bytes: 0, written_at: 0, writer_pid: None },
    )
}

fn start(mut found: View, options: &Options, claim: Claim) -> Result<Arc<Writer>> {
    let session = found.session.clone();
    if options.chain == Chain::Required && !found.mode.is_chained() {
        return Err(Error::Unchained(session.id.clone()));
    }
    let source =
        found.source.as_mut().ok_or(Error::InvalidOption("the view is of another store"))?;
    source.recent = Arc::<RecentLines>::default();
    // A writer counts bytes only to know how much it has written itself.
    let end = Position { byte: 0, ..found.end };
    let output = Output::Backend(Arc::new(Outbox::new(&session, source, end, claim)));
    let settings = Settings {
        session,
        mode: found.mode.clone(),
        found,
        permissions: options.permissions(None),
        segment_cap: u64::MAX,
        schema_version: options.schema_version.clone(),
        checks_rewinds: options.checks_rewinds,
        is_brief: false,
    };
    Ok(Writer::on_backend(settings, Commit::new(end, output)))
}

/// The handle of a writer that no other open joins, and whose appends wait for no commit.
fn private_journal(writer: Arc<Writer>) -> Result<Journal> {
    let session = writer.settings.session.clone();
    let (share, _) = Registry::new().share(session.path.clone(), true, || Ok(writer))?;
    let reader = Reader::of_writer(session, Arc::downgrade(&share.writer) as _);
    Ok(Journal::new(share, reader, SyncPolicy::never()))
}
