//! Requests and bytes, however long the session.

use journal_remote::Options;
use serde_json::json;

use crate::fixture::{Folder, MODES, Machine, Shorthand, assert_identical, notes, turn};

#[test]
fn one_more_turn_costs_its_own_bytes_and_four_requests() {
    let filler = format!("{}\n", json!({"filler": "x".repeat(100_000)}));
    for mode in MODES {
        for length in [0, 5, 200] {
            let here = Machine::with(mode, &(notes(1) + &filler.repeat(length)));
            let remote = Folder::of(&here);
            let there = remote.copy();
            assert_identical(&here, &there);
            let before = here.records().len();
            here.append(&turn("one more"));
            let own = (here.records().len() - before) as u64;

            let push = remote.push_from(&here).unwrap().traffic;
            let pull = remote.pull_to(&there).unwrap().traffic;
            assert_eq!([push.requests, pull.requests], [4, 4]);
            for traffic in [push, pull] {
                assert!((1..own + 2_000).contains(&traffic.bytes), "{traffic:?}");
            }
        }
    }
}

#[test]
fn many_small_pushes_are_pulled_in_few_requests() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(1));
        let remote = Folder::of(&here);
        let (early, first_objects) = (remote.copy(), remote.files());
        for _ in 0..50 {
            here.append(&notes(1));
            assert_eq!(remote.push_from(&here).unwrap().traffic.requests, 4);
        }
        for copy in [early, Machine::new()] {
            assert!(remote.pull_to(&copy).unwrap().traffic.requests <= 12);
            assert_identical(&here, &copy);
        }
        let files = remote.files();
        assert!(first_objects.iter().all(|(name, bytes)| files.get(name) == Some(bytes)));
    }
}

#[test]
fn manifests_stay_small_as_snapshots_fill_index_pages() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(1));
        let remote = Folder::of(&here);
        let mut copies = vec![remote.copy()];
        for snapshots in [60, 3, 3, 5, 2] {
            (0..snapshots).for_each(|_| drop(here.work("again")));
            assert_eq!(remote.push_from(&here).unwrap().snapshots, snapshots);
            assert!(remote.newest_manifest().metadata().unwrap().len() < 2_000);
            copies.push(remote.copy());
        }
        for copy in copies {
            remote.pull_to(&copy).unwrap();
            assert_identical(&here, &copy);
        }
    }
}

#[test]
fn ten_times_the_segments_take_the_same_requests_and_ten_times_the_reading() {
    for mode in MODES {
        let [few, many] = [20, 200].map(|segments| {
            let options = Options::default().chain(mode).segment_cap(1);
            let here = Machine::with_options(options, &notes(segments));
            let (remote, there, before) = (Folder::new(), Machine::new(), here.store.bytes_read());
            let push = remote.push_from(&here).unwrap().traffic;
            let pull = remote.pull_to(&there).unwrap().traffic;
            let read = here.store.bytes_read() - before + there.store.bytes_read();
            (push.requests + pull.requests, read)
        });
        assert!(many.0 == few.0 && many.1 <= 12 * few.1, "{few:?} {many:?}");
    }
}
