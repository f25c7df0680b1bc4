//! Pushing every session that the remote's listing doesn't show to be up to date.

use std::ops::ControlFlow;

use journal_core::SessionId;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Depth, Reader, Store, quarantined_from};

use super::outcome::{OnSession, Outcome, count};
use super::settled::Settled;
use super::workers::{self, COMPRESSION, Job, UNKNOWN_BYTES, Worker};
use crate::error::Result;
use crate::one_session::{PushOptions, SessionPusher};
use crate::outcome::{Pushed, Tally, Traffic};
use crate::sink::Sink;
use crate::storage::Shared;

pub fn push(
    mut remote: Shared<'_>,
    store: &Store,
    options: PushOptions,
    on_session: OnSession<'_, Pushed>,
    sink: &dyn Sink,
) -> Result<Tally> {
    let (sessions, mut tally) = (store.sessions()?, Tally::default());
    let (_, listing) = remote.list(sink)?;
    let done = &mut |id: SessionId, outcome: Result<_>| {
        count(&mut tally, &id, outcome.map(|(outcome, _)| outcome), on_session);
    };
    let traffic = Pushes::new(&remote, store, options).run(&sessions, done, sink)?;
    Ok(Tally { traffic: listing.plus(traffic), ..tally })
}

/// What became of a session's push, and whether records stayed behind that are not yet durable.
pub type PushOutcome = (Outcome<Pushed>, bool);

/// One round of pushes.
pub struct Pushes<'a> {
    remote: &'a Shared<'a>,
    store: &'a Store,
    options: PushOptions,
    cache: Option<String>,
}

impl<'a> Pushes<'a> {
    pub fn new(remote: &'a Shared<'a>, store: &'a Store, options: PushOptions) -> Self {
        Self { remote, store, options, cache: remote.cache_name().filter(|_| store.is_directory()) }
    }

    pub fn run(
        &self,
        sessions: &[SessionId],
        done: &mut dyn FnMut(SessionId, Result<PushOutcome>),
        sink: &dyn Sink,
    ) -> Result<Traffic> {
        let mut jobs = Vec::new();
        let plans = map_on_all_cores(sessions, SESSIONS_PER_THREAD, |id| self.plan(id));
        for (session, plan) in sessions.iter().cloned().zip(plans) {
            match plan {
                ControlFlow::Break(outcome) => done(session, Ok((outcome, false))),
                ControlFlow::Continue(bytes) => jobs.push(Job { session, bytes }),
            }
        }
        workers::run(self.remote, jobs, |worker, id| self.push(worker, id), done, sink)
    }

    /// The outcome for a session that needs no request, or else its size. Any error is left for its push to meet.
    fn plan(&self, id: &SessionId) -> ControlFlow<Outcome<Pushed>, u64> {
        let Ok(reader) = self.store.reader(id) else { return ControlFlow::Continue(0) };
        if quarantined_from(id).is_some()
            && !reader.survey(Depth::Whole).is_ok_and(|it| it.damage().is_none())
        {
            return ControlFlow::Break(Outcome::LeftOut);
        }
        match self.settled_outcome(&reader) {
            Some(outcome) => ControlFlow::Break(outcome),
            None => ControlFlow::Continue(unpacked_size(self.store, &reader).unwrap_or_default()),
        }
    }

    fn settled_outcome(&self, reader: &Reader) -> Option<Outcome<Pushed>> {
        let inventory = self.remote.inventory.as_ref()?;
        let settled = Settled::read(reader, self.cache.as_ref()?).ok()?;
        let mut listed = settled.pushed_to(inventory)?.filter_map(|id| inventory.get(id));
        let may_clear = settled.copy.meta.generation() > 0 || listed.any(|it| it.may_need_clearing);
        let outcome = if settled.is_left_out() { Outcome::LeftOut } else { Outcome::Unchanged };
        (!(self.options.replace && may_clear)).then_some(outcome)
    }

    fn push(&self, worker: &Worker<'_>, id: &SessionId) -> Result<PushOutcome> {
        let reader = self.store.reader(id)?;
        // This is read first, so that whatever changes during the push is news the next time.
        let before = self
            .cache
            .as_ref()
            .and_then(|cache| Some((Settled::read(&reader, cache).ok()?, cache)));
        // Each record is checked as it is sent.
        let pushed =
            SessionPusher::new(worker.remote, reader, Depth::Glance, self.options, false).push();
        let is_pending = pushed.as_ref().is_ok_and(|pushed| pushed.pending > 0);
        let outcome = Outcome::of(pushed, Pushed::is_change)?;
        if let Some((mut settled, cache)) =
            before.filter(|_| !is_pending && !worker.has_warned.get())
        {
            let marks = worker.remote.marks();
            if let Outcome::Changed(Pushed { created: true, stored_as, .. }) = &outcome {
                let name = stored_as.as_ref().unwrap_or(id);
                marks
                    .iter()
                    .filter(|it| it.session == *name)
                    .for_each(|it| settled.note_pulled(it.clone()));
            }
            settled.note_pushed(marks, matches!(outcome, Outcome::LeftOut));
            settled.save(cache);
        }
        Ok((outcome, is_pending))
    }
}

/// About how many bytes a session's records, snapshots and blobs have.
fn unpacked_size(store: &Store, reader: &Reader) -> Result<u64> {
    if !store.is_directory() {
        return Ok(UNKNOWN_BYTES);
    }
    let mut bytes = reader.size()? * if reader.has_plain_records()? { 1 } else { COMPRESSION };
    for blob in reader.blob_files()? {
        bytes += reader.blob_len(&blob)?.unwrap_or_default();
    }
    Ok(bytes)
}
