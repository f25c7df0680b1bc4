//! Several opens of one session in one process.

use journal_fs::{AppendOptions, Error, Journal, Offset};

use crate::fixture::{Fixture, note};

/// The offsets that `journal` takes for those of other live opens.
fn by_other_handles(journal: &Journal) -> Vec<u64> {
    (0..20).filter(|&offset| journal.appended_by_other_handle(Offset::new(offset))).collect()
}

#[test]
fn a_record_belongs_to_another_handle_only_while_the_open_that_appended_it_lasts() {
    let fixture = Fixture::new(true);
    fixture.fill(1, 1 << 20);
    let (first, second, third) = (fixture.open(), fixture.open(), fixture.open());
    first.append(note(2)).unwrap();
    first.dependent().append_many([note(3), note(4)]).unwrap();
    second.submit([note(5)]).wait().unwrap();
    first.append_each(vec![note(6)]).unwrap();
    second.append_checked(|_| Ok::<_, Error>([note(7)])).unwrap();
    first.append_many(["{}", "refused"]).unwrap_err();
    third.append(note(8)).unwrap();
    assert_eq!(by_other_handles(&first), [5, 7, 8]);
    assert_eq!(by_other_handles(&second.dependent()), [2, 3, 4, 6, 8]);
    assert_eq!(by_other_handles(&second.clone()), [2, 3, 4, 5, 6, 7, 8]);

    let (clone, _dependent) = (first.clone(), first.dependent());
    first.close().unwrap();
    assert_eq!(by_other_handles(&third), [2, 3, 4, 5, 6, 7]);
    clone.close().unwrap();
    let check = |_: &_| {
        assert_eq!(by_other_handles(&third), [5, 7]);
        Ok::<_, Error>([note(9)])
    };
    third.append_checked(check).unwrap();

    let pending = second.submit([note(10)]);
    drop(second);
    pending.wait().unwrap();
    assert_eq!(by_other_handles(&third), [0; 0]);
}

#[test]
fn copied_lines_belong_to_the_open_that_copied_them() {
    let (source, target) = (Fixture::new(true), Fixture::new(true));
    source.fill(2, 1 << 20);
    let (copier, other) = (target.open(), target.open());
    let lines = source.reader().records(..).unwrap().map(|it| it.map(|it| it.into_line()));
    copier.copy_lines(lines).unwrap();
    assert_eq!((by_other_handles(&other), by_other_handles(&copier)), (vec![1, 2], vec![]));
}

#[test]
fn a_retry_takes_over_the_records_of_an_open_that_has_ended() {
    let fixture = Fixture::new(true);
    let (first, second, third) = (fixture.open(), fixture.open(), fixture.open());
    let send = |journal: &Journal| {
        journal.append_with([note(1), note(2)], AppendOptions::default().key("k")).unwrap()
    };
    send(&first);
    second.append(note(3)).unwrap();
    send(&second);
    assert_eq!((by_other_handles(&first), by_other_handles(&second)), (vec![3], vec![1, 2]));
    drop(first);
    assert_eq!(by_other_handles(&third), [3]);
    send(&second);
    assert_eq!((by_other_handles(&third), by_other_handles(&second)), (vec![1, 2, 3], vec![]));
}

#[test]
fn an_exclusive_open_joins_no_other_and_is_joined_by_none() {
    let fixture = Fixture::new(true);
    let open = |exclusive| fixture.store.open("s", fixture.options().exclusive(exclusive));
    let shared = fixture.open();
    let error = open(true).unwrap_err();
    assert_eq!((error.code(), error.is_retryable()), ("journal_locked", true));
    assert!(error.to_string().contains("another open in this process"), "{error}");
    shared.append(note(1)).unwrap();
    drop(shared);

    let exclusive = open(true).unwrap();
    let clone = exclusive.clone();
    exclusive.close().unwrap();
    for is_exclusive in [false, true] {
        assert_eq!(open(is_exclusive).unwrap_err().code(), "journal_locked");
    }
    clone.append(note(2)).unwrap();
    drop(clone);
    let (_one, other) = (fixture.open(), fixture.open());
    assert_eq!(other.append(note(3)).unwrap(), 3);
}

#[test]
fn a_name_stays_noted_as_removed_until_the_note_is_taken_back() {
    let fixture = Fixture::new(true);
    let store = &fixture.store;
    let [one, two] = ["one", "two"].map(|name| name.parse().unwrap());
    store.set_removed(&one, false).unwrap();
    assert!(store.removed_names().unwrap().is_empty());
    for name in [&one, &two, &one] {
        store.set_removed(name, true).unwrap();
    }
    store.set_removed(&two, false).unwrap();
    store.sweep(false).unwrap();
    assert_eq!([&one, &two].map(|name| store.is_removed(name).unwrap()), [true, false]);
    assert_eq!(store.removed_names().unwrap(), [one].into());
    assert!(store.sessions().unwrap().is_empty());
}
