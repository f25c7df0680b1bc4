//! A remote that is itself a store. The Python package's tests do the same with a database.

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{Projection, Reason, resume};
use journal_fs::{Chain, Parent, Relation};
use journal_remote::{Head, Offset, Options, PullOptions, Pulled, Pushed, Remote, Result};

use crate::fixture::{CONFLICT, LOCKED, MODES, Machine, at, fails, notes, turn};

fn push(from: &Machine, to: &Machine) -> Result<Pushed> {
    Remote::of_store(to.store.clone()).push(&from.store, "s", &())
}

fn pull(to: &Machine, from: &Machine, options: PullOptions) -> Result<Pulled> {
    Remote::of_store(from.store.clone()).pull(&to.store, "s", options, &())
}

fn lines(machine: &Machine) -> Vec<String> {
    let records = machine.store.reader("s").unwrap().read_all(..).unwrap();
    records.into_iter().map(|record| record.into_line()).collect()
}

#[test]
fn a_session_goes_there_and_back_with_its_lines_snapshots_blobs_and_subagents() {
    for mode in MODES {
        let (laptop, server) = (Machine::with(mode, &turn("first")), Machine::new());
        let blob = laptop.open().put_blob(&b"picture"[..], None).unwrap();
        Projection::resume(&laptop.open(), Transcript).unwrap().checkpoint(Reason::Manual).unwrap();
        let spawn = Parent::new(&"s".parse().unwrap(), Offset::ZERO, Relation::Spawn);
        laptop.store.open("child", Options::default().parent(spawn)).unwrap().append("{}").unwrap();

        let pushed = push(&laptop, &server).unwrap();
        assert_eq!(
            [pushed.pushed, pushed.snapshots, pushed.blobs, pushed.subagent_records],
            [4, 1, 1, 1]
        );
        assert!(resume(&server.open(), &Transcript).unwrap().checkpoint.is_some());
        assert_eq!(server.open().read_blob(&blob.hash).unwrap(), b"picture");
        assert_eq!(push(&laptop, &server).unwrap().traffic.bytes, 0);

        server.open().erase_blob(&blob.hash).unwrap();
        assert_eq!(fails(push(&laptop, &server), CONFLICT).offset(), at(5));
        assert_eq!(server.open().blob_len(&blob.hash).unwrap(), None);
        assert_eq!(pull(&laptop, &server, PullOptions::default()).unwrap().pulled, 1);
        assert_eq!(laptop.open().blob_len(&blob.hash).unwrap(), None);
        assert_eq!(lines(&laptop), lines(&server));

        let pulled = pull(&Machine::new(), &server, PullOptions::default()).unwrap();
        assert_eq!(
            (pulled.created, pulled.blobs, pulled.subagents),
            (true, 0, vec!["child".parse().unwrap()])
        );
    }
}

#[test]
fn copies_that_differ_are_a_conflict_at_the_first_such_record_and_neither_changes() {
    for mode in MODES {
        let (laptop, server) = (Machine::with(mode, &notes(3)), Machine::new());
        push(&laptop, &server).unwrap();
        laptop.append(&format!("{{\"here\":1}}\n{}", notes(2)));
        server.append(&format!("{{\"there\":1}}\n{}", notes(2)));
        let before = [lines(&laptop), lines(&server)];
        let offsets = [
            push(&laptop, &server).map(drop),
            pull(&laptop, &server, PullOptions::default()).map(drop),
        ];
        assert_eq!(offsets.map(|result| fails(result, CONFLICT).offset()), [at(4); 2]);
        assert_eq!([lines(&laptop), lines(&server)], before);
    }
}

#[test]
fn a_push_needs_the_lock_only_if_it_has_something_to_store() {
    let (laptop, server) = (Machine::with(Chain::Required, &notes(1)), Machine::new());
    push(&laptop, &server).unwrap();
    let _writer = server.writer();
    assert_eq!(push(&laptop, &server).unwrap().pushed, 0);
    laptop.append(&notes(1));
    fails(push(&laptop, &server), LOCKED);
}

#[test]
fn a_pull_checks_the_head_that_it_is_given() {
    let (server, laptop) = (Machine::with(Chain::Required, &notes(1)), Machine::new());
    let head = server.open().latest().unwrap().head().unwrap();
    server.append(&notes(1));
    for offset in [2, 3] {
        let wrong = PullOptions::default().head(Head { offset: offset.into(), ..head });
        assert_eq!(pull(&laptop, &server, wrong).unwrap_err().code(), "head_mismatch");
    }
    assert!(pull(&laptop, &server, PullOptions::default().head(head)).unwrap().created);
}

#[test]
fn a_follower_pushes_what_is_appended_and_a_listing_shows_it() {
    let (laptop, server) = (Machine::with(Chain::Required, &notes(1)), Machine::new());
    let (remote, pushes) = (Remote::of_store(server.store.clone()), std::cell::Cell::new(0));
    let on_push = |_| {
        if pushes.replace(pushes.get() + 1) == 0 {
            laptop.append(&notes(2));
        }
    };
    remote.follow(&laptop.store, "s", on_push, || pushes.get() > 0, &()).unwrap();
    let listed = Vec::from_iter(remote.list(&()).map(|info| info.unwrap().last_offset));
    assert_eq!((pushes.get(), listed), (2, vec![3.into()]));
}
