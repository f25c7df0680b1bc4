//! Replacing a session under those who use it.

use std::fs;

use journal_fs::{Access, Error, Offset, Options, Record, Result, Store};
use rustix::io::Errno;

use crate::{Bench, rig};

fn notes(version: &str) -> [String; 3] {
    [1, 2, 3].map(|number| format!(r#"{{"number":{number},"version":"{version}"}}"#))
}

/// A closed session with a segment for each record.
fn create(store: &Store) {
    let journal = store.open("s", Options::default().segment_cap(1).title("kept")).unwrap();
    for note in notes("old") {
        journal.append(note.as_str()).unwrap();
    }
}

/// Replaces it by one whose files have the very same lengths.
fn replace(store: &Store) -> Result<()> {
    let draft = store.replacement(&store.open("s", Options::default())?)?;
    notes("new").iter().try_for_each(|note| draft.append(note.as_str()).map(drop))?;
    draft.publish()
}

/// The version of each record, such as `old old old`.
fn versions(records: impl Iterator<Item = Result<Record>>) -> Result<String> {
    let version = |record: Record| record.json().get("version").unwrap().to_text().into_owned();
    Ok(records.map(|record| record.map(version)).collect::<Result<Vec<_>>>()?.join(" "))
}

fn stored(store: &Store) -> String {
    versions(store.reader("s").unwrap().records(..).unwrap()).unwrap()
}

#[test]
fn a_reader_sees_one_version_or_is_told_whenever_the_session_is_replaced() {
    type Work = fn(&Store) -> Result<String>;
    let works: [Work; 3] = [
        |store| versions(store.reader("s")?.records(..)?),
        |store| versions(store.reader("s")?.view()?.backward()),
        |store| versions(store.reader("s")?.follow(Offset::FIRST)?.take(3)),
    ];
    for work in works {
        let mut outcomes = std::collections::BTreeSet::new();
        for moment in 0.. {
            let bench = Bench::new();
            create(&bench.other);
            let other = bench.other.clone();
            bench.rig.before_number(moment, move || replace(&other).unwrap());
            outcomes.insert(work(&bench.store).unwrap_or_else(|error| error.code().to_owned()));
            if bench.rig.cancel_timer() {
                break;
            }
        }
        assert_eq!(Vec::from_iter(outcomes), ["new new new", "old old old", "session_replaced"]);
    }
}

#[test]
fn a_replaced_session_never_passes_for_a_removed_one_when_it_is_synced() {
    let outcomes = rig::while_replaced(r#"{"version":"old"}"#, r#"{"version":"new"}"#, |reader| {
        let end = reader.view().and_then(|view| reader.durable_end(&view, Offset::ZERO));
        end.map_or_else(|error| error.code().to_owned(), |end| end.to_string())
    });
    assert!(
        outcomes.contains("1") && outcomes.iter().all(|it| it == "1" || it == "session_replaced")
    );
}

#[test]
fn an_opener_writes_to_the_replacement_that_came_while_it_waited() {
    let bench = Bench::new();
    create(&bench.other);
    let other = bench.other.clone();
    bench
        .rig
        .before("lock", "writer.flock", move || replace(&other).map_err(std::io::Error::other));
    bench.open().append(r#"{"version":"late"}"#).unwrap();
    assert_eq!(stored(&bench.other), "new new new late");
}

#[test]
fn old_handles_notice_and_the_old_files_are_gone() {
    let bench = Bench::new();
    let store = &bench.other;
    create(store);
    let (journal, reader) =
        (store.open("s", Options::default()).unwrap(), store.reader("s").unwrap());
    let (view, before) = (reader.view().unwrap(), reader.meta().unwrap());
    let mut follower = view.follow(Offset::new(4));
    assert!(follower.poll().unwrap().is_none());
    fs::create_dir(reader.dir().join("snapshots")).unwrap();
    for _ in 0..2 {
        replace(store).unwrap();
    }

    let refusal = journal.append("{}").unwrap_err();
    assert!(refusal.code() == "session_replaced" && refusal.needs_reopen());
    assert!(matches!(view.get(Offset::FIRST), Err(Error::Replaced { .. })));
    assert!(matches!(follower.poll(), Err(Error::Replaced { .. })));
    drop(journal);
    assert_eq!(stored(store), "new new new");
    let after = reader.meta().unwrap();
    assert_eq!(after.title().unwrap(), "kept");
    assert!(after.created_at() > before.created_at());
    assert_eq!(after.json().get("first_created_at"), before.json().get("created_at"));
    assert!(!reader.dir().join("snapshots").exists());
    assert_eq!(fs::read_dir(&bench.base).unwrap().count(), 1);
}

#[test]
fn a_replacement_that_would_lose_an_append_or_cannot_be_swapped_in_changes_nothing() {
    let bench = Bench::new();
    let journal = bench.open();
    let draft = bench.store.replacement(&journal).unwrap();
    journal.append(r#"{"version":"old"}"#).unwrap();
    assert_eq!(draft.publish().unwrap_err().code(), "conflict");

    bench.rig.fail("exchange", "s", Errno::NOSYS);
    let refusal = bench.store.replacement(&journal).unwrap().publish().unwrap_err();
    assert!(refusal.code() == "io" && !refusal.is_retryable());
    journal.append(r#"{"version":"old"}"#).unwrap();
    assert_eq!(stored(&bench.other), "old old");
    assert_eq!(fs::read_dir(&bench.base).unwrap().count(), 1);
}

#[test]
fn a_linked_session_is_replaced_where_it_is_and_stays_shared() {
    let (bench, elsewhere) = (Bench::new(), Bench::new());
    elsewhere.other.open("s", Options::default().access(Access::Shared)).unwrap();
    std::os::unix::fs::symlink(elsewhere.base.path().join("s"), bench.base.path().join("s"))
        .unwrap();
    replace(&bench.other).unwrap();
    assert_eq!(stored(&elsewhere.other), "new new new");
    assert!(elsewhere.other.read_meta("s").unwrap().shared());
}
