//! Following a session as it grows.

use std::fs;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use journal_fs::Relation;
use journal_remote::{Pushed, Result, Sink, Warning};

use crate::fixture::{
    CONFLICT, Folder, MODES, Machine, Shorthand, Warnings, assert_identical, at, fails, notes, turn,
};
use crate::subagents::work;

#[derive(Debug)]
enum Heard {
    Push(Pushed),
    Warning(Warning),
}

struct Forward(Sender<Heard>);

impl Sink for Forward {
    fn warning(&self, warning: Warning) {
        self.0.send(Heard::Warning(warning)).unwrap();
    }
}

/// What a follower says, in order.
struct Follower(Receiver<Heard>);

impl Follower {
    #[track_caller]
    fn next_push(&self) -> Pushed {
        match self.0.recv().unwrap() {
            Heard::Push(pushed) => pushed,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn next_warning(&self) -> Warning {
        match self.0.recv().unwrap() {
            Heard::Warning(warning) => warning,
            other => panic!("{other:?}"),
        }
    }
}

/// Runs `work` once a follower's first push is done. Then the follower is told to finish.
fn following(here: &Machine, remote: &Folder, work: impl FnOnce(&Follower)) -> Result<()> {
    let ((say, heard), (working, done)) = (mpsc::channel(), mpsc::channel::<()>());
    let follower = Follower(heard);
    std::thread::scope(|scope| {
        let thread = scope.spawn(move || {
            let on_push = |pushed| say.send(Heard::Push(pushed)).unwrap();
            let is_done = || done.try_recv() == Err(TryRecvError::Disconnected);
            remote.remote.follow(&here.store, "s", on_push, is_done, &Forward(say.clone()))
        });
        let working = working;
        follower.next_push();
        work(&follower);
        drop(working);
        thread.join().unwrap()
    })
}

#[test]
fn it_pushes_as_the_session_grows_and_what_is_left_at_the_end() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(1)), Folder::new());
        let writer = here.writer();
        let followed = following(&here, &remote, |follower| {
            writer.append("{}").unwrap();
            let push = follower.next_push();
            assert_eq!([push.last_offset.get(), push.traffic.requests], [2, 3]);
            writer.append("{}").unwrap();
            writer.close().unwrap();
        });
        followed.unwrap();
        assert_eq!(remote.copy().records(), here.records());
    }
}

#[test]
fn it_warns_of_records_that_a_live_writer_has_not_marked_durable_at_the_end() {
    let (here, remote) = (Machine::with(MODES[0], &notes(3)), Folder::new());
    let _writer = here.writer();
    here.rewind_head(1);
    let (warnings, mut pushes) = (Warnings::default(), Vec::new());
    remote.remote.follow(&here.store, "s", |it| pushes.push(it), || true, &warnings).unwrap();
    assert!(matches!(warnings.0.borrow()[..], [Warning::NotYetDurable]));
    assert!(matches!(pushes[..], [Pushed { pushed: 1, pending: 2, .. }]));
}

#[test]
fn it_pushes_what_a_dead_writer_left_and_lets_the_next_one_in() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(3)), Folder::new());
        here.rewind_head(1);
        let followed = following(&here, &remote, |follower| {
            assert_eq!(remote.sessions()[0].last_offset, 3);
            here.writer().append("{}").unwrap();
            assert_eq!(follower.next_push().last_offset, 4);
        });
        followed.unwrap();
    }
}

#[test]
fn it_rides_out_an_outage() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(1)), Folder::new());
        let followed = following(&here, &remote, |follower| {
            let (objects, aside) = (remote.path("records"), remote.path("aside"));
            fs::rename(&objects, &aside).unwrap();
            fs::write(&objects, "in the way").unwrap();
            here.append(&notes(1));
            assert!(matches!(follower.next_warning(), Warning::Retrying(_)));

            fs::remove_file(&objects).unwrap();
            fs::rename(aside, objects).unwrap();
            assert_eq!(follower.next_push().last_offset, 2);
        });
        followed.unwrap();
        assert_eq!(remote.copy().records(), here.records());
    }
}

#[test]
fn it_ends_in_a_conflict_once_another_copy_has_pushed() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(1)), Folder::new());
        let followed = following(&here, &remote, |follower| {
            let there = remote.copy();
            there.append(&turn("there"));
            remote.push_from(&there).unwrap();
            here.append(&notes(1));
            assert!(follower.0.recv().is_err(), "it must end by itself");
        });
        assert_eq!(fails(followed, CONFLICT).offset(), at(2));
    }
}

#[test]
fn it_starts_over_if_the_remote_was_emptied() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(2)), Folder::new());
        let followed = following(&here, &remote, |follower| {
            fs::remove_dir_all(remote.path("")).unwrap();
            here.append(&notes(1));
            assert_eq!(follower.next_push().pushed, 3);
        });
        followed.unwrap();
        assert_eq!(remote.copy().records(), here.records());
    }
}

#[test]
fn it_sends_a_snapshot_that_turns_up_once_that_is_whole() {
    let (here, remote) = (Machine::with(MODES[0], ""), Folder::new());
    let (snapshot, aside) = (here.work("first"), here.path("aside"));
    fs::rename(&snapshot, &aside).unwrap();
    let followed = following(&here, &remote, |follower| {
        fs::write(&snapshot, "").unwrap();
        assert!(matches!(follower.next_warning(), Warning::SnapshotCorrupt { .. }));
        assert_eq!(follower.next_push().snapshots, 0);
        fs::rename(&aside, &snapshot).unwrap();
        assert!(matches!(follower.next_push(), Pushed { pushed: 0, snapshots: 1, .. }));
    });
    followed.unwrap();
    assert_identical(&here, &remote.copy());
}

#[test]
fn it_pushes_subagents_as_they_appear_and_goes_on_when_one_is_removed() {
    let (here, remote) = (Machine::with(MODES[0], &notes(1)), Folder::new());
    let followed = following(&here, &remote, |follower| {
        work(&here, "first", "s", Relation::Spawn, "a");
        assert_eq!(follower.next_push().session.as_str(), "first");
        here.store.remove("first").unwrap();
        work(&here, "last", "s", Relation::Spawn, "b");
    });
    followed.unwrap();
    let there = remote.copy();
    assert_eq!(there.store.reader("last").unwrap().read_all(..).unwrap().len(), 1);
}
