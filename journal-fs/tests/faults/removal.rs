//! Removing a session: under those who use it, and by a name that is not quite its own.

use journal_fs::{Error, Options, Result, Store};

use crate::{Bench, EVENT};

#[test]
fn a_session_that_is_removed_at_any_moment_is_not_found_and_never_damaged() {
    type Work = fn(&Store) -> Result<()>;
    let works: [Work; 8] = [
        |store| store.reader("s")?.read_all(..).map(|records| assert_eq!(records.len(), 3)),
        |store| store.reader("s")?.status()?.view.intact().map(|it| assert_eq!(it.len(), 3)),
        |store| store.reader("s")?.view()?.backward().try_for_each(|it| it.map(drop)),
        |store| store.reader("s")?.unneeded_files(|_| false).map(drop),
        |store| store.list()?.pop().and_then(|it| it.error).map_or(Ok(()), |it| panic!("{it}")),
        |store| store.open("s", Options::default().create(false))?.close(),
        |store| store.open("s", Options::default()).unwrap().close(),
        |store| store.remove("s").map(drop),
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
                    std::fs::read_dir(&bench.base).unwrap().count(),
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
fn where_case_is_ignored_a_session_is_changed_only_under_its_own_name() {
    let bench = Bench::new();
    bench.open().append(EVENT).unwrap();
    bench.rig.with(|state| state.ignores_case = true);
    assert_eq!(bench.store.remove("S").unwrap_err().code(), "session_not_found");
    assert_eq!(bench.store.open("S", Options::default()).unwrap_err().code(), "session_exists");
    assert_eq!(bench.open().append(EVENT).unwrap(), 2);
    bench.store.remove("s").unwrap();
}
