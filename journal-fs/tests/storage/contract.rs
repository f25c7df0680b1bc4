//! What holds for whole sessions, their files and their summaries, in a directory and on any backend.

use std::io::Read;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use journal_core::{JsonBuf, Offset, SessionId};
use journal_fs::{
    BlobError, Dating, Depth, Error, IdleFamily, Options, Parent, Period, Relation, Selection,
    Store, Summary, SummaryQuery,
};

use crate::fixture::{Fixture, both, note, offsets};
use crate::fs;

fn names(ids: impl IntoIterator<Item = SessionId>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

#[test]
fn an_empty_store_has_nothing() {
    let Fixture { store, .. } = &Fixture::new(true);
    assert!(store.sessions().unwrap().is_empty() && store.list().unwrap().is_empty());
    assert!(!store.reader("s").unwrap().exists().unwrap());
    let open = store.open("s", Options::default().create(false)).map(drop);
    for result in [open, store.remove("s").map(drop), store.reader("s").unwrap().view().map(drop)] {
        assert_eq!(result.unwrap_err().code(), "session_not_found");
    }
}

#[test]
fn a_draft_appears_whole_or_not_at_all_and_never_over_a_session() {
    for fixture in both() {
        let store = &fixture.store;
        let [dropped, winner, loser] = [1, 2, 3].map(|number| {
            let draft = store.draft("s", fixture.options()).unwrap();
            draft.append(note(number)).unwrap();
            draft
        });
        let blob = winner.put_blob(&b"content"[..], None).unwrap();
        drop(dropped);
        assert!(store.sessions().unwrap().is_empty());
        winner.publish().unwrap();
        assert_eq!(loser.publish().unwrap_err().code(), "session_exists");
        let first = fixture.reader().read_all(..).unwrap().remove(0);
        assert_eq!(first.json().get("n").unwrap().as_u64(), Some(2));
        assert_eq!(fixture.reader().read_blob(&blob.hash).unwrap(), b"content");
    }
}

#[test]
fn a_replacement_ends_the_old_version_unless_that_has_grown() {
    for fixture in both() {
        let journal = fixture.open();
        let blob = journal.put_blob(&b"secret"[..], None).unwrap();
        let late = fixture.store.replacement(&journal).unwrap();
        journal.append(note(1)).unwrap();
        assert_eq!(late.publish().unwrap_err().code(), "conflict");

        let (view, mut follower) =
            (fixture.reader().view().unwrap(), fixture.reader().follow(3.into()).unwrap());
        let draft = fixture.store.replacement(&journal).unwrap();
        draft.append(note(2)).unwrap();
        draft.publish().unwrap();
        assert_eq!(offsets(fixture.reader().records(..).unwrap()), [1]);
        assert!(matches!(fixture.reader().read_blob(&blob.hash), Err(BlobError::Missing { .. })));
        assert!(journal.append(note(3)).is_err());
        assert!(matches!(view.refresh(), Err(Error::Replaced { .. })));
        assert!(matches!(follower.poll(), Err(Error::Replaced { .. })));
    }
}

#[test]
fn a_replacement_records_its_generation_and_where_the_old_version_ended() {
    for fixture in both() {
        let meta = || fixture.reader().meta().unwrap();
        fixture.open().close().unwrap();
        assert_eq!((meta().generation(), meta().replacements()), (0, vec![]));
        for generation in 1..=66 {
            let (journal, before) = (fixture.open(), meta());
            let ts = 1_800_000_000_000_000 + generation as i64;
            journal.append_many(["{}", &format!(r#"{{"ts":{ts}}}"#)]).unwrap();
            fixture.store.replacement(&journal).unwrap().publish().unwrap();
            let newest = meta().replacements().pop().unwrap();
            assert_eq!((meta().generation(), newest.generation), (generation, generation));
            assert_eq!((newest.offset.get(), newest.ts), (2, Some(ts)));
            assert_eq!(newest.created_at, before.created_at());
            assert_eq!(meta().first_created_at(), before.first_created_at());
        }
        assert!(meta().replacements().iter().map(|it| it.generation).eq(3..=66));
    }
}

#[test]
fn a_session_that_is_open_is_not_removed_and_one_that_is_removed_starts_anew() {
    for fixture in both() {
        let journal = fixture.open();
        let blob = journal.put_blob(&b"content"[..], None).unwrap();
        assert_eq!(fixture.store.remove("s").unwrap_err().code(), "journal_locked");
        assert_eq!(fixture.reader().writer_pid().unwrap(), Some(std::process::id()));
        journal.close().unwrap();
        fixture.store.remove("s").unwrap();
        assert_eq!(fixture.open().append(note(1)).unwrap(), 1);
        assert_eq!(fixture.reader().blob_len(&blob.hash).unwrap(), None);
    }
}

#[test]
fn a_follower_gets_each_new_record_once() {
    for fixture in both() {
        let journal = fixture.open();
        journal.append(note(1)).unwrap();
        let mut follower = fixture.reader().follow(Offset::FIRST).unwrap();
        let mut take = || {
            Vec::from_iter(std::iter::from_fn(|| Some(follower.poll().unwrap()?.offset().get())))
        };
        assert_eq!((take(), take()), (vec![1], vec![]));
        journal.append_many([note(2), note(3)]).unwrap();
        assert_eq!(take(), [2, 3]);
    }
}

#[test]
fn a_blob_of_any_size_streams_back_until_it_is_erased() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    for size in [0, 1, (1 << 20) - 1, 1 << 20, (3 << 20) + 7] {
        let content = Vec::from_iter((0..size).map(|at: u32| (at % 251) as u8));
        let blob = journal.put_blob(&content[..], None).unwrap();
        assert_eq!(journal.put_blob(&content[..], None).unwrap(), blob);
        let mut read = Vec::new();
        fixture.reader().open_blob(&blob.hash).unwrap().read_to_end(&mut read).unwrap();
        assert!(read == content);
        assert!(journal.erase_blob(&blob.hash).unwrap().deleted);
        assert!(matches!(fixture.reader().read_blob(&blob.hash), Err(BlobError::Missing { .. })));
    }
}

#[test]
fn any_text_and_the_largest_record_come_back_as_they_went() {
    let fixture = Fixture::new(true);
    let odd = JsonBuf::verbatim(r#""\u0000 \ud800 ' \\ $$ %s @ ;--""#).unwrap();
    let large = JsonBuf::from("x".repeat((64 << 20) - 400));
    let journal = fixture.store.open("s", fixture.options().title("\0 ' \" $1 @")).unwrap();
    for value in [&odd, &large, &"\0é😀\u{2028}".into()] {
        let offset = journal.append(JsonBuf::object([("value", value.clone())])).unwrap();
        let record = fixture.reader().view().unwrap().get(offset).unwrap().unwrap();
        assert!(record.json().get("value").unwrap().text() == value.text());
    }
    assert_eq!(fixture.reader().meta().unwrap().title().unwrap(), "\0 ' \" $1 @");
}

#[test]
fn a_line_that_was_changed_or_deleted_is_damage_at_its_offset() {
    let changes: [fn(&mut Vec<String>, usize); 3] = [
        |lines, at| lines[at] = lines[at].replace("\"n\":", "\"m\":"),
        |lines, at| drop(lines.remove(at)),
        |lines, at| lines.truncate(at),
    ];
    for change in changes {
        for at in 0..4 {
            let fixture = Fixture::new(true);
            fixture.fill(4, 1 << 20);
            fixture.edit(1, |lines| change(lines, at));
            assert_eq!(fixture.damaged_at(), Some(at as u64 + 1));
            assert_eq!(fixture.store.open("s", fixture.options()).unwrap_err().code(), "damaged");
        }
    }
}

#[test]
fn a_listing_goes_by_the_last_event_and_puts_subagents_under_their_parent() {
    let Fixture { store, .. } = &Fixture::new(true);
    let spawn = Parent::new(&"a".parse().unwrap(), Offset::ZERO, Relation::Spawn);
    let sessions = [
        ("a", 1, Options::default()),
        ("a_b", 3, Options::default().parent(spawn)),
        ("b", 2, Options::default()),
    ];
    for (id, days, options) in sessions {
        let journal = store.open(id, options.meta("cwd", format!("/{id}"))).unwrap();
        journal.append(format!(r#"{{"ts":{}}}"#, (20_000 + days) * 86_400_000_000_i64)).unwrap();
        journal.append("{}").unwrap();
    }
    let list = |selection, limit| {
        names(
            store
                .list_tree(&selection, Period::default(), limit)
                .unwrap()
                .into_iter()
                .map(|it| it.overview.id),
        )
    };
    assert_eq!(list(Selection::default(), None), ["b", "a", "a_b"]);
    assert_eq!(list(Selection::default(), Some(1)), ["b"]);
    assert_eq!(list(Selection::default().directory("/a_b"), None), ["a_b"]);
    let newest = |limit| names(store.list_newest(limit).unwrap().into_iter().map(|it| it.id));
    assert_eq!([0, 2, 9].map(newest), [vec![], vec!["a_b", "b"], vec!["a_b", "b", "a"]]);
    assert_eq!(names(store.sessions_starting_with("a_").unwrap()), ["a_b"]);
    assert!(store.sessions_starting_with("%").unwrap().is_empty());
}

fn summarize(store: &Store, id: &str, time: i64, json: &str) {
    let journal = store.open(id, Options::default()).unwrap();
    journal.append(note(1)).unwrap();
    journal.set_summary(Summary { time, json: JsonBuf::parse(json).unwrap() }).unwrap();
}

fn summaries(store: &Store, query: &SummaryQuery) -> [Vec<String>; 2] {
    let summaries = store.summaries(query).unwrap();
    [names(summaries.found.into_iter().map(|(id, _)| id)), names(summaries.unknown)]
}

#[test]
fn summaries_come_newest_first_and_in_pages() {
    let Fixture { store, .. } = &Fixture::new(true);
    for (id, time, user) in
        [("t-a", 2, "5%"), ("t-b", 3, "55"), ("t-c", 2, "5%"), ("t-d", 1, "5%"), ("u", 9, "5%")]
    {
        summarize(store, id, time, &format!(r#"{{"user":"{user}"}}"#));
    }
    let mut query = SummaryQuery { prefix: "t-".into(), ..SummaryQuery::default() };
    assert_eq!(summaries(store, &query)[0], ["t-b", "t-c", "t-a", "t-d"]);
    (query.containing, query.limit) = (vec![r#""user":"5%""#.into()], Some(1));
    assert_eq!(summaries(store, &query)[0], ["t-c"]);
    (query.before, query.limit) = (Some((2, "t-c".parse().unwrap())), Some(5));
    assert_eq!(summaries(store, &query)[0], ["t-a", "t-d"]);
}

#[test]
fn a_summary_holds_only_until_the_next_record() {
    let fixture = Fixture::new(true);
    let (store, all) = (&fixture.store, &SummaryQuery::default());
    summarize(store, "s", 1, "{}");
    let (old, journal) = (fixture.reader().survey(Depth::Glance).unwrap(), fixture.open());
    assert_eq!(summaries(store, all), [vec!["s"], vec![]]);
    // In a directory, `HEAD` has yet to show this.
    journal.append(note(2)).unwrap();
    assert_eq!(summaries(store, all), [vec![], vec!["s"]]);
    journal.close().unwrap();

    let summary = Summary { time: 2, json: JsonBuf::parse("{}").unwrap() };
    summary.store(&old).unwrap();
    assert_eq!(summaries(store, all), [vec![], vec!["s"]]);
    let lines = fs::read(fixture.segment(1)).unwrap();
    summary.store(&fixture.reader().view().unwrap()).unwrap();
    assert_eq!(store.summaries(all).unwrap().found, [("s".parse().unwrap(), summary)]);
    assert_eq!(fs::read(fixture.segment(1)).unwrap(), lines);
}

const DAY: Duration = Duration::from_secs(86_400);

/// Appends an event for each of `ages`, which is that many days old or has no time.
fn write_aged(store: &Store, id: &str, parents: &[&str], ages: &[Option<i64>]) {
    let spawn = |id: &&str| Parent::new(&id.parse().unwrap(), Offset::ZERO, Relation::Spawn);
    let options = parents.iter().map(spawn).fold(Options::default(), Options::parent);
    let (journal, now) = (store.open(id, options).unwrap(), SystemTime::now());
    let now = now.duration_since(UNIX_EPOCH).unwrap().as_micros() as i64;
    for age in ages {
        let ts = age.map(|days| now - days * 86_400_000_000);
        journal.append(JsonBuf::object([("ts", ts)])).unwrap();
    }
    journal.close().unwrap();
}

fn idle(store: &Store, idle: Duration, prefix: &str, dating: Dating) -> Vec<IdleFamily> {
    let families = store.idle_families(idle, prefix, |_, _| Ok(dating)).unwrap();
    families.map(Result::unwrap).collect()
}

fn members(families: &[IdleFamily]) -> Vec<String> {
    families.iter().map(|family| names(family.sessions().cloned()).join(" ")).collect()
}

fn remove(families: Vec<IdleFamily>) -> Vec<String> {
    let mut removed = Vec::new();
    for family in families {
        family.remove(|id, _| removed.push(id.to_string())).unwrap();
    }
    removed.sort();
    removed
}

#[test]
fn a_session_is_idle_by_its_newest_date_or_else_by_its_last_write() {
    let fixture = Fixture::new(true);
    let store = &fixture.store;
    let sessions: [(&str, &[Option<i64>]); 9] = [
        ("active", &[Some(40), Some(1)]),
        ("empty", &[]),
        ("future", &[Some(-400)]),
        ("no-calendar", &[Some(15_000)]),
        ("old", &[None, Some(40)]),
        ("old-after-recent", &[Some(1), Some(40)]),
        ("s", &[Some(40), Some(40)]),
        ("undated", &[None]),
        ("undated-after-old", &[Some(40), None]),
    ];
    for (id, ages) in sessions {
        write_aged(store, id, &[], ages);
    }
    fixture.edit(1, |lines| lines[0] = lines[0].replace("\"ts\":", "\"tt\":"));
    assert_eq!(members(&idle(store, 30 * DAY, "", Dating::Events)), ["old"]);
    assert!(idle(store, 50 * DAY, "", Dating::Events).is_empty());
    assert!(idle(store, Duration::MAX, "", Dating::Events).is_empty());
    assert!(idle(store, 30 * DAY, "", Dating::EventsAndWrites).is_empty());
    assert!(idle(store, Duration::ZERO, "", Dating::Exempt).is_empty());
    let all = idle(store, Duration::ZERO, "", Dating::EventsAndWrites);
    assert_eq!(remove(all), sessions.map(|(id, _)| id));
    assert!(store.sessions().unwrap().is_empty());
}

#[test]
fn a_family_is_idle_only_as_a_whole_and_is_named_by_its_top() {
    let Fixture { store, .. } = &Fixture::new(true);
    let sessions: [(&str, &[&str], i64); 10] = [
        ("t-a", &[], 40),
        ("child", &["t-a"], 40),
        ("a-grandchild", &["child"], 40),
        ("t-b", &[], 40),
        ("t-c", &[], 40),
        ("shared", &["t-b", "t-c"], 40),
        ("t-c.busy", &["t-c"], 1),
        ("orphan", &["gone"], 40),
        ("x", &["y"], 40),
        ("y", &["x"], 40),
    ];
    for (id, parents, age) in sessions {
        write_aged(store, id, parents, &[Some(age)]);
    }
    let found = |prefix| idle(store, 30 * DAY, prefix, Dating::Events);
    assert_eq!(members(&found("")), ["t-a child a-grandchild", "orphan", "x y"]);
    assert!(found("child").is_empty());
    assert_eq!(remove(found("t-")), ["a-grandchild", "child", "t-a"]);
    assert_eq!(store.sessions().unwrap().len(), 7);
}

#[test]
fn a_family_stays_whole_if_one_session_is_written_or_locked_after_it_was_found_idle() {
    let Fixture { store, .. } = &Fixture::new(true);
    // A directory doesn't keep this many sessions locked at once.
    let children = Vec::from_iter((10..76).map(|number| format!("s.{number}")));
    write_aged(store, "s", &[], &[Some(40)]);
    children.iter().for_each(|id| write_aged(store, id, &["s"], &[Some(40)]));
    let found = || {
        let families = idle(store, 30 * DAY, "", Dating::Events);
        assert_eq!(families.len(), 1);
        families
    };
    for id in ["s", "s.74"] {
        let families = found();
        write_aged(store, id, &[], &[Some(40)]);
        assert!(remove(families).is_empty());
    }

    let families = found();
    store.remove("s.10").unwrap();
    write_aged(store, "s.10", &["s"], &[Some(40)]);
    assert!(remove(families).is_empty());

    let (families, journal) = (found(), store.open("s.11", Options::default()).unwrap());
    assert!(remove(families).is_empty() && idle(store, DAY, "", Dating::Events).is_empty());
    journal.close().unwrap();

    let (first, second) = (found(), found());
    assert_eq!((remove(first).len(), remove(second).len()), (67, 0));
    assert!(store.sessions().unwrap().is_empty());
}
