//! Removing a session: under those who use it, and by a name that is not quite its own.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use journal_fs::{Error, Offset, Options, Result, Store};

use crate::{Bench, EVENT};

#[test]
fn a_session_that_is_removed_at_any_moment_is_not_found_and_never_damaged() {
    type Work = fn(&Store) -> Result<()>;
    let works: [Work; 10] = [
        |store| store.reader("s")?.read_all(..).map(|records| assert_eq!(records.len(), 3)),
        |store| store.reader("s")?.status()?.view.intact().map(|it| assert_eq!(it.len(), 3)),
        |store| store.reader("s")?.view()?.backward().try_for_each(|it| it.map(drop)),
        |store| store.reader("s")?.unneeded_files(|_| false, |_| false).map(drop),
        |store| store.list()?.pop().and_then(|it| it.error).map_or(Ok(()), |it| panic!("{it}")),
        |store| store.open("s", Options::default().create(false))?.close(),
        |store| store.open("s", Options::default()).unwrap().close(),
        |store| store.remove("s").map(drop),
        |store| store.quarantine("s").map(drop),
        |store| {
            let reader = store.reader("s")?;
            reader.durable_end(&reader.view()?, Offset::ZERO).map(drop)
        },
    ];
    for (index, work) in works.into_iter().enumerate() {
        for moment in 0.. {
            let bench = Bench::new();
            let journal = bench.other.open("s", Options::default().segment_cap(1)).unwrap();
            for _ in 0..3 {
                journal.append(EVENT).unwrap();
            }
            journal.close().unwrap();
            let other = bench.other.clone();
            // Once the work has the lock, the removal is refused.
            bench.rig.before_number(moment, move || drop(other.remove("s")));
            let result = work(&bench.store);
            assert!(
                matches!(result, Ok(()) | Err(Error::SessionNotFound { .. })),
                "work {index}, removed at {moment}: {result:?}"
            );
            if result.is_err() {
                assert_eq!(
                    fs::read_dir(&bench.base).unwrap().count(),
                    0,
                    "work {index} left a husk"
                );
            }
            // Each further moment costs the removal's wait for a holder that has no name.
            if bench.rig.cancel_timer()
                || bench.rig.with(|it| it.log[..moment].iter().any(|it| it.0 == "lock"))
            {
                assert!(moment > 3);
                break;
            }
        }
    }
}

#[test]
fn a_paused_writer_is_not_resumed_if_its_session_is_removed_as_it_takes_the_lock() {
    let bench = Bench::new();
    let journal = bench.store.open("s", Options::default().briefly()).unwrap();
    journal.append(EVENT).unwrap();
    let (paused, other) = (journal.pause().unwrap(), bench.other.clone());
    let remove = move || other.remove("s").map(drop).map_err(std::io::Error::other);
    bench.rig.before("open", "writer.flock", remove);
    assert!(bench.store.resume(&paused).unwrap().is_none());
}

#[test]
fn where_case_is_ignored_a_session_is_changed_only_under_its_own_name() {
    let bench = Bench::new();
    bench.open().append(EVENT).unwrap();
    bench.rig.with(|state| state.ignores_case = true);
    assert_eq!(bench.store.remove("S").unwrap_err().code(), "session_not_found");
    assert_eq!(bench.store.open("S", Options::default()).unwrap_err().code(), "session_exists");
    assert_eq!(bench.open().append(EVENT).unwrap(), 2);
    bench.store.remove("s").unwrap();
}

/// The staging directories in `base`.
fn staged(base: &Path) -> Vec<String> {
    let names = fs::read_dir(base).unwrap().map(|it| it.unwrap().file_name().into_string());
    names.map(Result::unwrap).filter(|name| name.contains('~')).collect()
}

/// Leaves in the base what the death of the process would leave of the draft that `start` makes.
fn abandon(base: &Path, start: impl FnOnce() -> journal_fs::Draft) {
    let before = staged(base);
    let draft = start();
    let name = staged(base).into_iter().find(|name| !before.contains(name)).unwrap();
    drop(draft);
    fs::create_dir_all(base.join(&name).join("session")).unwrap();
    fs::write(base.join(name).join("session/copy"), EVENT).unwrap();
}

#[test]
fn a_removal_deletes_what_crashes_left_of_the_session_without_listing_a_large_base() {
    let bench = Bench::new();
    let (base, long_id) = (bench.base.path(), "s".repeat(255));
    for number in 0..3000 {
        fs::write(base.join(number.to_string()), "").unwrap();
    }
    // Version 0.1.0 gave its staging directories no id.
    fs::create_dir_all(base.join(".aside~1767225600000000/session")).unwrap();
    bench.open().close().unwrap();
    bench.store.remove("s").unwrap();
    assert_eq!(staged(base), [""; 0]);

    bench.rig.with(|state| state.log.clear());
    for id in ["s", &long_id] {
        let journal = bench.other.open(id, Options::default()).unwrap();
        abandon(base, || bench.other.replacement(&journal).unwrap());
        journal.close().unwrap();
        bench.store.remove(id).unwrap();
        assert_eq!(staged(base), [""; 0]);

        // The second of two drafts is found though the first has ended, and the session never began.
        let first = bench.other.draft(id, Options::default()).unwrap();
        abandon(base, || bench.other.draft(id, Options::default()).unwrap());
        drop(first);
        assert_eq!(bench.store.remove(id).unwrap_err().code(), "session_not_found");
        assert_eq!(staged(base), [""; 0]);
    }
    assert!(!bench.rig.with(|state| state.log.contains(&("list", base.to_owned()))));
}

#[test]
fn a_replacement_deletes_what_an_earlier_try_left() {
    let bench = Bench::new();
    let journal = bench.open();
    abandon(bench.base.path(), || bench.store.replacement(&journal).unwrap());
    bench.store.replacement(&journal).unwrap().publish().unwrap();
    assert_eq!(staged(bench.base.path()), [""; 0]);
}

#[test]
fn no_removal_returns_while_a_replacement_is_still_deleting_the_old_version() {
    for moment in 0.. {
        let bench = Bench::new();
        let journal = bench.open();
        let draft = bench.store.replacement(&journal).unwrap();
        let (rig, other, base) =
            (bench.rig.clone(), bench.other.clone(), bench.base.path().to_owned());
        let (report, outcome) = mpsc::channel();
        let remove = move || report.send((other.remove("s").is_ok(), staged(&base))).unwrap();
        bench.rig.before("exchange", "s", move || {
            rig.before_number(moment, remove);
            Ok(())
        });
        draft.publish().unwrap();
        if bench.rig.cancel_timer() {
            return assert!(moment > 0);
        }
        let (is_removed, left) = outcome.recv().unwrap();
        assert!(!is_removed || left.is_empty(), "at {moment}: {left:?}");
    }
}

#[test]
fn a_sweep_that_locks_a_finished_draft_spares_the_next_one_of_that_name() {
    let bench = Bench::new();
    let (finished, other) =
        (bench.other.draft("s", Options::default()).unwrap(), bench.other.clone());
    let (started, next) = mpsc::channel();
    bench.rig.before("lock", "writer.flock", move || {
        drop(finished);
        started.send(other.draft("s", Options::default()).unwrap()).unwrap();
        Ok(())
    });
    assert_eq!(bench.store.sweep(false).unwrap(), []);
    next.recv().unwrap().publish().unwrap();
}

#[test]
fn a_draft_whose_directory_was_taken_away_leaves_the_next_one_of_that_name_alone() {
    let bench = Bench::new();
    let (base, first) = (bench.base.path(), bench.store.draft("s", Options::default()).unwrap());
    fs::rename(base.join(&staged(base)[0]), base.join("moved")).unwrap();
    let second = bench.other.draft("s", Options::default()).unwrap();
    assert_eq!(first.publish().unwrap_err().code(), "io");
    second.publish().unwrap();
}
