//! Pushing and pulling all the sessions of a store.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use journal_fs::Chain;
use journal_remote::{
    Options, PullOptions, PushOptions, Remote, Result, SessionId, Settings, Tally,
};

use crate::fixture::{
    Folder, IO, Machine, NOT_FOUND, STOPPED, Shorthand, StopIf, fails, files, has_secret, notes,
    said, turn, with_each_kind,
};
use crate::mock_s3::{Answer, MockS3, error};

/// For each session that changed, `changed`; for each that failed, the error's name.
type Heard = BTreeMap<String, &'static str>;

fn heard<const N: usize>(sessions: [(&str, &'static str); N]) -> Heard {
    sessions.into_iter().map(|(id, what)| (id.to_owned(), what)).collect()
}

fn hear<T>(heard: &mut Heard, id: &SessionId, result: Result<T>) {
    assert_eq!(
        heard.insert(id.to_string(), result.map_or_else(|error| error.code(), |_| "changed")),
        None
    );
}

fn push_all(remote: &Remote, from: &Machine, replace: bool) -> (Tally, Heard) {
    let (mut heard, options) = (Heard::new(), PushOptions::default().replace(replace));
    (remote.push_all(&from.store, options, |id, it| hear(&mut heard, id, it), &()).unwrap(), heard)
}

fn pull_all(remote: &Remote, to: &Machine, replace: bool) -> (Tally, Heard) {
    let (mut heard, options) = (Heard::new(), PullOptions::default().replace(replace));
    (remote.pull_all(&to.store, options, |id, it| hear(&mut heard, id, it), &()).unwrap(), heard)
}

fn append(machine: &Machine, id: &str, lines: &str) {
    let journal = machine.store.open(id, Options::default()).unwrap();
    journal.append_many(lines.lines()).unwrap();
    journal.close().unwrap();
}

/// A machine with the sessions `s0`, `s1` and so on.
fn with_sessions(count: usize) -> Machine {
    let machine = Machine::new();
    (0..count)
        .for_each(|number| append(&machine, &format!("s{number}"), &said(1, &number.to_string())));
    machine
}

/// The files of its sessions, without the caches.
fn contents(machine: &Machine) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    files(machine.store.base())
        .into_iter()
        .filter(|(name, _)| name.extension().is_none_or(|it| it != "cache"))
        .collect()
}

#[test]
fn every_session_goes_there_and_back_and_only_those_that_changed_are_told_of() {
    with_each_kind(|remote, _| {
        let (here, there) = (with_sessions(40), Machine::new());
        here.store.open("s", Options::default().chain(Chain::Plain)).unwrap().close().unwrap();
        here.work("first");
        here.open().put_blob(&b"picture"[..], None).unwrap();
        assert_eq!(
            [push_all(remote, &here, false).1.len(), pull_all(remote, &there, false).1.len()],
            [41; 2]
        );
        assert!(contents(&here) == contents(&there));

        append(&there, "s7", &notes(1));
        assert_eq!(push_all(remote, &there, false).1, heard([("s7", "changed")]));
        assert_eq!(
            push_all(remote, &here, false).0.unchanged,
            41,
            "a remote that is ahead is no failure"
        );
        assert_eq!(pull_all(remote, &here, false).1, heard([("s7", "changed")]));

        for lost in ["blobs", "snapshots"] {
            fs::remove_dir_all(there.path(lost)).unwrap();
            assert_eq!(pull_all(remote, &there, false).1, heard([("s", "changed")]));
        }
        assert!(contents(&here) == contents(&there));
    });
}

#[test]
fn an_unchanged_session_costs_no_request_and_an_emptied_bucket_is_noticed() {
    let (server, here, there) = (MockS3::start(), with_sessions(20), Machine::new());
    let remote = server.remote();
    _ = push_all(&remote, &here, false);
    _ = pull_all(&remote, &there, false);
    for machine in [&here, &there] {
        for transfer in [push_all, pull_all] {
            server.take_log();
            let (tally, _) = transfer(&remote, machine, false);
            assert_eq!(
                (tally.unchanged, tally.traffic.requests, server.take_log().len()),
                (20, 1, 1)
            );
        }
    }
    append(&here, "s3", &notes(1));
    _ = push_all(&remote, &here, false);
    assert!(server.take_log().iter().all(|it| it.key.is_empty() || it.key.starts_with("team/s3/")));

    let mut objects = server.objects();
    objects.retain(|key, _| !key.starts_with("team/s5/records/"));
    server.set_objects(objects);
    assert_eq!(push_all(&remote, &here, false).1, heard([("s5", "damaged")]));

    // Another session of that name now has a manifest of the same number.
    server.set_objects(BTreeMap::new());
    let stranger = Machine::new();
    append(&stranger, "s1", &said(1, "another"));
    _ = push_all(&remote, &stranger, false);
    let (tally, heard) = push_all(&remote, &here, false);
    assert_eq!((tally.changed, heard["s1"]), (19, "conflict"));
}

#[test]
fn a_listing_of_many_pages_is_read_whole() {
    let (server, here) = (MockS3::start(), with_sessions(3));
    let remote = server.remote();
    _ = push_all(&remote, &here, false);
    (0..2500).for_each(|number| server.put(&format!("team/s0/other/{number}"), b""));
    let (tally, _) = push_all(&remote, &here, false);
    assert_eq!((tally.unchanged, tally.traffic.requests), (3, 3));
}

#[test]
fn a_bad_session_stops_no_other() {
    with_each_kind(|remote, _| {
        let (here, there) = (with_sessions(5), Machine::new());
        append(&there, "s1", &said(1, "another"));
        _ = push_all(remote, &there, false);
        fs::write(here.store.base().join("s2/journal/000001.jsonl"), "not a record\n").unwrap();
        let (tally, found) = push_all(remote, &here, false);
        assert_eq!(
            (tally.changed, tally.failed, found["s1"], found["s2"]),
            (3, 2, "conflict", "damaged")
        );
        here.store.quarantine("s2").unwrap();
        assert_eq!(push_all(remote, &here, false).0.left_out, 1);

        append(&there, "s3", &said(1, "another"));
        assert_eq!(
            pull_all(remote, &there, false).1,
            heard([("s0", "changed"), ("s3", "conflict"), ("s4", "changed")])
        );
    });
}

#[test]
fn a_run_that_is_stopped_goes_on_where_it_was() {
    let (server, here, there) = (MockS3::start(), with_sessions(60), Machine::new());
    let (remote, done) = (server.remote(), Cell::new(0));
    // The session that would be last never gets a reply, so the run can't end by itself.
    server.answer(
        |request| if request.key.contains("/s9/") { Answer::Never } else { Answer::Honestly },
    );
    let (count, sink) = (|| done.set(done.get() + 1), StopIf(|| done.get() >= 5));
    fails(remote.push_all(&here.store, PushOptions::default(), |_, _| count(), &sink), STOPPED);
    server.answer(|_| Answer::Honestly);
    let (tally, _) = push_all(&remote, &here, false);
    assert!(tally.unchanged >= done.get() && tally.changed + tally.unchanged == 60, "{tally:?}");
    _ = pull_all(&remote, &there, false);
    assert!(contents(&here) == contents(&there));
}

#[test]
fn a_server_that_stops_answering_ends_the_run() {
    let (server, here) = (MockS3::start(), with_sessions(100));
    server.answer(
        |request| if request.key.is_empty() { Answer::Honestly } else { error(503, "SlowDown") },
    );
    let mut failed = 0;
    fails(
        server.remote().push_all(&here.store, PushOptions::default(), |_, _| failed += 1, &()),
        IO,
    );
    assert!(failed < 10, "{failed}");
}

#[test]
fn records_that_a_live_writer_has_not_marked_durable_go_with_a_later_run() {
    let (here, remote) = (Machine::with(Chain::Required, &notes(3)), Folder::new());
    let writer = here.writer();
    here.rewind_head(2);
    _ = push_all(&remote.remote, &here, false);
    assert_eq!(remote.sessions()[0].records, 2);
    drop(writer);
    assert_eq!(push_all(&remote.remote, &here, false).1, heard([("s", "changed")]));
}

#[test]
fn a_name_that_was_removed_here_comes_back_only_when_it_is_pulled_by_its_id() {
    with_each_kind(|remote, _| {
        let (here, id) = (Machine::with(Chain::Required, &notes(1)), "s".parse().unwrap());
        _ = push_all(remote, &here, false);
        here.store.set_removed(&id, true).unwrap();
        here.store.remove("s").unwrap();
        assert_eq!(pull_all(remote, &here, true).0.left_out, 1);
        assert!(remote.pull_to(&here).unwrap().created && !here.store.is_removed(&id).unwrap());
    });
}

#[test]
fn replacements_and_erasures_go_only_with_a_run_that_may_replace() {
    with_each_kind(|remote, dir| {
        let (here, there) = (Machine::with(Chain::Required, &said(1, "SECRET")), Machine::new());
        let journal = here.store.open("t", Options::default()).unwrap();
        let blob = journal.put_blob(&b"SECRET"[..], None).unwrap();
        _ = push_all(remote, &here, false);
        _ = pull_all(remote, &there, false);
        here.replace(&said(1, "clean"));
        journal.erase_blob(&blob.hash).unwrap();
        journal.close().unwrap();
        assert_eq!(
            push_all(remote, &here, false).1,
            heard([("s", "session_replaced"), ("t", "changed")])
        );
        assert_eq!(pull_all(remote, &here, true).1, heard([("s", "session_replaced")]));
        assert_eq!(push_all(remote, &here, true).0.failed, 0);
        assert_eq!(
            pull_all(remote, &there, false).1,
            heard([("s", "session_replaced"), ("t", "changed")])
        );
        assert_eq!(pull_all(remote, &there, true).1, heard([("s", "changed")]));
        assert!(
            ![dir, here.store.base(), there.store.base()]
                .into_iter()
                .any(|it| has_secret(&files(it)))
        );
    });
}

#[test]
fn records_rest_compressed_and_a_pull_packs_what_was_packed_even_after_its_last_push() {
    let here = Machine::with(Chain::Required, "");
    append(&here, "s", &turn(&"the same words ".repeat(500)).repeat(100));
    let (remote, early, late) = (Folder::new(), Machine::new(), Machine::new());
    let is_packed =
        |machine: &Machine| !machine.store.reader("s").unwrap().has_plain_records().unwrap();
    _ = push_all(&remote.remote, &here, false);
    _ = pull_all(&remote.remote, &early, false);
    assert!(!is_packed(&early));

    let packed = here.store.pack("s").unwrap().bytes_after;
    assert_eq!(push_all(&remote.remote, &here, false).1, heard([]));
    assert!(remote.files().values().map(Vec::len).sum::<usize>() as u64 <= packed * 13 / 10);
    for machine in [&early, &late] {
        _ = pull_all(&remote.remote, machine, false);
        assert!(is_packed(machine) && machine.records() == here.records());
    }
}

#[test]
fn a_follower_pushes_new_and_grown_sessions_through_an_outage_and_tells_of_a_failure_once() {
    let (server, here, other) = (MockS3::start(), with_sessions(2), Machine::new());
    let (remote, log, refusals) = (server.remote(), RefCell::new(Vec::new()), AtomicUsize::new(0));
    append(&other, "s1", &said(1, "another"));
    _ = push_all(&remote, &other, false);
    // A request is tried six times before its push fails.
    server.answer(move |request| {
        match request.key.contains("/new/") && refusals.fetch_add(1, SeqCst) < 12 {
            true => error(503, "SlowDown"),
            false => Answer::Honestly,
        }
    });
    let on_session = |id: &SessionId, result: Result<_>| {
        log.borrow_mut().push((id.to_string(), result.is_ok()));
        if log.borrow().len() == 2 {
            ["s0", "s1", "new"].into_iter().for_each(|id| append(&here, id, &notes(1)));
        }
    };
    let tally = remote.follow_all(
        &here.store,
        PushOptions::default(),
        on_session,
        || log.borrow().len() >= 4,
        &(),
    );
    let (tally, mut log) = (tally.unwrap(), log.into_inner());
    log.sort();
    let expected = [("new", true), ("s0", true), ("s0", true), ("s1", false)];
    assert_eq!(log, expected.map(|(id, is_pushed)| (id.to_owned(), is_pushed)));
    assert_eq!((tally.changed, tally.failed), (2, 1));
}

#[test]
fn a_pull_completes_the_start_of_a_uuid_and_of_no_other_id() {
    let [first, second] =
        ["3f2a", "3f9b"].map(|start| format!("{start}8c1e-7a44-4c0b-9d55-0e6f1a2b3c4d"));
    let server = MockS3::start();
    let check = |remote: &Remote| {
        let here = Machine::new();
        for id in [&first, &second, &format!("{first}.agent-1"), "abc-12"] {
            append(&here, id, &notes(1));
        }
        _ = push_all(remote, &here, false);
        let pull = |id| remote.pull(&Machine::new().store, id, PullOptions::default(), &());
        assert_eq!(pull("3f2").unwrap().session.as_str(), first);
        assert_eq!(pull("3f").unwrap_err().code(), "ambiguous_session");
        fails(pull("abc"), NOT_FOUND);
        remote.remove(&first, &()).unwrap();
        assert_eq!(pull("3f").unwrap().session.as_str(), second);
    };
    with_each_kind(|remote, _| check(remote));
    check(&server.remote());
}

#[test]
fn a_listing_has_each_title_or_first_prompt_and_date() {
    with_each_kind(|remote, _| {
        let here = Machine::with_options(Options::default().title("A title"), &said(7, "a"));
        append(&here, "t", &turn("The first prompt"));
        _ = push_all(remote, &here, false);
        let [titled, prompted] = remote.sessions().try_into().unwrap();
        assert_eq!((titled.title.as_deref(), titled.last_activity), (Some("A title"), Some(7)));
        assert_eq!(prompted.title.as_deref(), Some("The first prompt"));

        let there = remote.copy();
        here.open().update_meta([("title", "Another".into())]).unwrap();
        here.append(&notes(1));
        remote.push_from(&here).unwrap();
        remote.pull_to(&there).unwrap();
        assert_eq!(there.store.read_meta("s").unwrap().title().as_deref(), Some("Another"));
    });
}

#[test]
fn a_path_is_a_folder_only_if_it_starts_like_one() {
    let connect = |path| Remote::connect(path, &Settings::default());
    assert_eq!(connect("/mnt/a b#1/").unwrap().url(), "/mnt/a b#1");
    assert_eq!(
        connect("./backup").unwrap().url(),
        std::env::current_dir().unwrap().join("backup").to_str().unwrap()
    );
    assert_eq!(connect("backup").unwrap_err().code(), "usage");
}
