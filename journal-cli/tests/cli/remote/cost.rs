//! Requests and bytes, however long the session.

use serde_json::{Value, json};

use super::{Remote, assert_identical, records, turn, work};
use crate::sandbox::{MODES, Sandbox, notes};

fn number(result: &Value, key: &str) -> usize {
    result[key].as_u64().unwrap() as usize
}

#[test]
fn one_more_turn_costs_its_own_bytes_and_four_requests() {
    let filler = format!("{}\n", json!({"filler": "x".repeat(100_000)}));
    for mode in MODES {
        for length in [0, 5, 200] {
            let here = Sandbox::with(mode, &(notes(1) + &filler.repeat(length)));
            let remote = Remote::of(&here);
            let there = remote.copy();
            assert_identical(&here, &there);
            let before = records(&here).len();
            here.feed("append s", turn("one more")).ok();
            let own = records(&here).len() - before;

            let (pushed, pulled) = (remote.push(&here).json(), remote.pull(&there).json());
            assert_eq!([&pushed["requests"], &pulled["requests"]], [4, 3]);
            for result in [pushed, pulled] {
                assert!((own..own + 2_000).contains(&number(&result, "bytes")), "{result}");
            }
        }
    }
}

#[test]
fn many_small_pushes_are_pulled_in_few_requests() {
    for mode in MODES {
        let here = Sandbox::with(mode, &notes(1));
        let remote = Remote::of(&here);
        let (early, first_objects) = (remote.copy(), remote.files());
        for _ in 0..50 {
            here.feed("append s", notes(1)).ok();
            assert_eq!(remote.push(&here).json()["requests"], 4);
        }
        for copy in [early, Sandbox::new()] {
            assert!(number(&remote.pull(&copy).json(), "requests") <= 12);
            assert_identical(&here, &copy);
        }
        let files = remote.files();
        assert!(first_objects.iter().all(|(name, bytes)| files.get(name) == Some(bytes)));
    }
}

#[test]
fn manifests_stay_small_as_snapshots_fill_index_pages() {
    for mode in MODES {
        let here = Sandbox::with(mode, &notes(1));
        let remote = Remote::of(&here);
        let mut copies = vec![remote.copy()];
        for snapshots in [60, 3, 3, 5, 2] {
            (0..snapshots).for_each(|_| drop(work(&here, "again")));
            assert_eq!(remote.push(&here).json()["snapshots"], snapshots);
            assert!(remote.newest_manifest().metadata().unwrap().len() < 2_000);
            copies.push(remote.copy());
        }
        for copy in copies {
            remote.pull(&copy).ok();
            assert_identical(&here, &copy);
        }
    }
}
