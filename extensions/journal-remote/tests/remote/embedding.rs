//! Inside someone else's program: its runtime, its threads, its Ctrl-C and its process.

use std::cell::{Cell, RefCell};
use std::thread::{self, ThreadId};

use journal_remote::{PullOptions, Remote, Sink};
use tokio::runtime::Builder;

use crate::fixture::{
    Folder, MODES, Machine, STOPPED, Shorthand, StopIf, assert_identical, fails, notes,
};
use crate::mock_s3::MockS3;

/// Connects to both kinds of remote, makes every call, and drops them.
fn use_and_drop_remotes() {
    let (folder, server) = (Folder::new(), MockS3::start());
    for remote in [&folder.remote, &server.remote()] {
        let here = Machine::with(MODES[0], &notes(2));
        remote.push_from(&here).unwrap();
        here.work("more");
        remote.follow(&here.store, "s", drop, || true, &()).unwrap();
        assert_eq!(remote.sessions()[0].last_offset, 5);
        assert_identical(&here, &remote.copy());
    }
}

#[test]
fn it_works_with_no_runtime() {
    use_and_drop_remotes();
}

#[test]
fn it_works_inside_a_current_thread_runtime() {
    Builder::new_current_thread().build().unwrap().block_on(async { use_and_drop_remotes() });
}

#[test]
fn it_works_inside_a_multi_thread_runtime() {
    Builder::new_multi_thread().worker_threads(1).build().unwrap().block_on(async {
        use_and_drop_remotes();
        tokio::spawn(async { use_and_drop_remotes() }).await.unwrap();
        tokio::task::spawn_blocking(use_and_drop_remotes).await.unwrap();
    });
}

#[test]
fn it_leaves_the_choice_of_a_tls_provider_to_the_program() {
    let server = MockS3::start();
    server.remote().push_from(&Machine::with(MODES[0], &notes(1))).unwrap();
    let secure = server.endpoint().replace("http:", "https:");
    let settings = server.settings().set("AWS_DISABLE_SYSTEM_CERTIFICATES", "true");
    Remote::connect("s3://bucket", &settings.set("AWS_ENDPOINT_URL", &secure)).unwrap();
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

#[derive(Default)]
struct Progress(RefCell<Vec<(u64, ThreadId)>>);

impl Sink for Progress {
    fn progress(&self, bytes: u64) {
        self.0.borrow_mut().push((bytes, thread::current().id()));
    }
}

#[test]
fn progress_counts_up_to_what_moved_on_the_caller_s_thread() {
    let (here, folder, server) =
        (Machine::with(MODES[0], &notes(50)), Folder::new(), MockS3::start());
    for remote in [&folder.remote, &server.remote()] {
        let (sink, there) = (Progress::default(), Machine::new());
        let check = |bytes| {
            let (counts, threads): (Vec<_>, Vec<_>) = sink.0.take().into_iter().unzip();
            assert!(counts.is_sorted() && counts[0] == 0 && counts.last() >= Some(&bytes));
            assert!(threads.iter().all(|&id| id == thread::current().id()));
        };
        check(remote.push(&here.store, "s", &sink).unwrap().traffic.bytes);
        check(remote.pull(&there.store, "s", PullOptions::default(), &sink).unwrap().traffic.bytes);
    }
}

/// A sink that stops a call when it is asked for the time after `count`.
fn stop_after(count: usize) -> impl Sink {
    let asked = Cell::new(0);
    StopIf(move || asked.replace(asked.get() + 1) >= count)
}

#[test]
fn a_transfer_that_is_stopped_at_any_point_is_finished_by_the_next() {
    for count in 0.. {
        let here = Machine::with(MODES[0], &notes(1));
        let remote = Folder::of(&here);
        let behind = remote.copy();
        // Enough snapshots for an index page.
        (0..5).for_each(|_| drop(here.work("more")));
        let mut errors =
            Vec::from_iter(remote.remote.push(&here.store, "s", &stop_after(count)).err());
        assert!([1, 16].contains(&remote.sessions()[0].records));
        remote.push_from(&here).unwrap();
        for there in [behind, Machine::new()] {
            let pulled =
                remote.remote.pull(&there.store, "s", PullOptions::default(), &stop_after(count));
            errors.extend(pulled.err());
            remote.pull_to(&there).unwrap();
            assert_identical(&here, &there);
        }
        if errors.is_empty() {
            assert!(count > 3);
            break;
        }
        assert!(errors.iter().all(|error| error.code() == STOPPED.1), "{errors:?}");
    }
}

#[test]
fn the_sink_can_stop_an_idle_follower_and_a_listing() {
    let (here, remote, has_pushed) =
        (Machine::with(MODES[0], &notes(1)), Folder::new(), Cell::new(false));
    let sink = StopIf(|| has_pushed.get());
    fails(
        remote.remote.follow(&here.store, "s", |_| has_pushed.set(true), || false, &sink),
        STOPPED,
    );
    fails(remote.remote.list(&sink).next().unwrap(), STOPPED);
}
