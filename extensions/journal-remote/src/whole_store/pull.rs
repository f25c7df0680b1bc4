//! Pulling every session that the remote's listing doesn't show to be here already.

use std::collections::HashSet;

use journal_core::SessionId;
use journal_fs::Store;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};

use super::outcome::{OnSession, Outcome, count};
use super::settled::Settled;
use super::workers::{self, COMPRESSION, Job, UNKNOWN_BYTES, Worker};
use crate::error::{Error, Result};
use crate::inventory::Mark;
use crate::one_session::SessionPull;
use crate::outcome::{Pulled, Tally};
use crate::pull::PullOptions;
use crate::session_copy::SessionCopy;
use crate::sink::Sink;
use crate::storage::Shared;

pub fn pull(
    mut remote: Shared<'_>,
    store: &Store,
    options: &PullOptions,
    on_session: OnSession<'_, Pulled>,
    sink: &dyn Sink,
) -> Result<Tally> {
    if options.head.is_some() {
        return Err(Error::InvalidSetting(
            "a head is that of one session, and not of a store".to_owned(),
        ));
    }
    let (names, listing) = remote.list(sink)?;
    let cache = remote.cache_name().filter(|_| store.is_directory());
    let (sessions, removed) = (store.sessions()?, store.removed_names()?);
    let settled = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, |id| {
        let settled = Settled::read(&store.reader(id).ok()?, cache.as_ref()?).ok()?;
        Some(settled.pulled_from(remote.inventory.as_ref()?))
    });
    let settled: HashSet<_> = settled.into_iter().flatten().flatten().collect();

    let (mut tally, mut jobs) = (Tally::default(), Vec::new());
    for session in names {
        if removed.contains(&session) && sessions.binary_search(&session).is_err() {
            tally.left_out += 1;
        } else if settled.contains(&session) {
            tally.unchanged += 1;
        } else {
            let listed = remote.inventory.as_ref().and_then(|inventory| inventory.get(&session));
            let bytes =
                listed.map_or(UNKNOWN_BYTES, |listed| listed.bytes.saturating_mul(COMPRESSION));
            jobs.push(Job { session, bytes });
        }
    }
    let work = |worker: &Worker<'_>, id: &SessionId| {
        let pulled =
            SessionPull { remote: worker.remote, store, options, may_revive: false, parent: None }
                .run(id);
        if let (Ok(pulled), Some(cache), false) = (&pulled, &cache, worker.has_warned.get()) {
            note_pull(store, pulled, worker.remote.marks(), cache);
        }
        Outcome::of(pulled, Pulled::is_change)
    };
    let done = &mut |id: SessionId, outcome| count(&mut tally, &id, outcome, on_session);
    let traffic = workers::run(&remote, jobs, work, done, sink)?;
    Ok(Tally { traffic: listing.plus(traffic), ..tally })
}

fn note_pull(store: &Store, pulled: &Pulled, marks: Vec<Mark>, cache: &str) {
    let Ok(reader) = store.reader(pulled.stored_as.as_ref().unwrap_or(&pulled.session)) else {
        return;
    };
    let Ok(mut settled) = Settled::read(&reader, cache) else { return };
    // Someone may have changed it since the pull.
    if (settled.copy.last_offset(), settled.copy.hash()) == (pulled.last_offset, pulled.hash) {
        marks.iter().for_each(|mark| settled.note_pulled(mark.clone()));
        if pulled.created || pulled.replaced {
            settled.note_pushed(marks, false);
        }
        settled.save(cache);
    }
}
