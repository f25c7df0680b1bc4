//! An older backup takes the server's place, under handles that remember what came after it.

use anyhow::{Result, ensure};
use journal_fs::{ErrorKind, Options, View};

use super::site::{Site, ensure_tags, event, store, write};

pub fn restored_backup(site: &mut Site) -> Result<String> {
    let (live, other) = (store(site.pooler.port, "")?, site.store()?);
    let sessions = ["shorter", "rewritten", "longer"];
    for session in sessions.iter().chain(&["held", "held-later"]) {
        write(&live, session, "kept")?;
    }
    // The backup has this lock too, so only the head can stop its holder.
    let held = live.open("held", Options::default())?;
    let mut backup = site.server.backup(false)?;

    let held_later = live.open("held-later", Options::default())?;
    held.append(event("lost"))?;
    held_later.append(event("lost"))?;
    let mut memories = Vec::new();
    for session in sessions.into_iter().chain(["unborn"]) {
        write(&live, session, "lost")?;
        let view = live.reader(session)?.view()?;
        let mut follower = view.follow(view.last_offset());
        ensure!(follower.poll()?.is_some(), "a follower missed a record");
        memories.push((session, view, follower));
    }

    site.server.crash();
    backup.port = site.server.port;
    backup.revive()?;
    // Other records take the same offsets.
    for session in ["rewritten", "longer", "longer", "unborn", "held-later"] {
        write(&other, session, "anew")?;
    }

    for journal in [held, held_later] {
        let result = journal.append(event("stale"));
        ensure!(
            result.as_ref().is_err_and(|error| error.needs_reopen()),
            "a holder got {result:?}"
        );
    }
    for (session, view, mut follower) in memories {
        for events in [vec![], vec![event("stale")]] {
            let transaction = live.begin(session, Some(&view), Options::default())?;
            events.into_iter().try_for_each(|event| transaction.append(event).map(drop))?;
            let result = transaction.commit();
            let is_refused = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Locked);
            ensure!(is_refused, "a transaction on {session} got {result:?}");
        }
        let refreshed = view.refresh().and_then(View::intact).ok();
        for newer in refreshed.into_iter().chain([live.reader(session)?.view()?]) {
            let is_noticed =
                newer.records_since(&view).is_none_or(|mut new| new.any(|it| it.is_err()));
            ensure!(is_noticed, "{session} seems only to have grown");
        }
        let next = follower.poll();
        ensure!(next.is_err(), "a follower of {session} got {next:?}");
        write(&live, session, "fresh")?;
    }
    ensure_tags(&other, "held", &["kept"])?;
    ensure_tags(&other, "held-later", &["kept", "anew"])?;
    ensure_tags(&other, "shorter", &["kept", "fresh"])?;
    ensure_tags(&other, "rewritten", &["kept", "anew", "fresh"])?;
    ensure_tags(&other, "longer", &["kept", "anew", "anew", "fresh"])?;
    ensure_tags(&other, "unborn", &["anew", "fresh"])?;
    Ok("no journal, transaction, view or follower goes on from what it remembers".to_owned())
}
