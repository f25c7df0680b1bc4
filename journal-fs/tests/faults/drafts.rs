//! A draft's syncs, which wait until it is published.

use journal_fs::Options;
use rustix::io::Errno;

use crate::{Bench, EVENT, SEGMENT};

/// The names under which the files that have been synced were opened.
fn synced(bench: &Bench) -> Vec<String> {
    let log = bench.rig.with(|state| state.log.clone());
    let paths = log.iter().filter(|(op, _)| *op == "sync").map(|(_, path)| path);
    paths.map(|path| path.file_name().unwrap().to_string_lossy().into_owned()).collect()
}

#[test]
fn each_file_that_is_published_is_synced_once_and_no_other() {
    let bench = Bench::new();
    let draft = bench.store.draft("s", Options::default()).unwrap();
    for _ in 0..100 {
        draft.append(EVENT).unwrap();
    }
    assert_eq!(synced(&bench), [""; 0]);
    draft.publish().unwrap();
    assert_eq!(synced(&bench), ["meta.json.0.tmp", SEGMENT, "HEAD.0.tmp"]);
    assert_eq!(bench.other.reader("s").unwrap().read_all(..).unwrap().len(), 100);
}

#[test]
fn a_failed_sync_of_an_earlier_file_keeps_a_draft_from_being_published() {
    let bench = Bench::new();
    let draft = bench.store.draft("s", Options::default()).unwrap();
    draft.append(EVENT).unwrap();
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    // So many files can't all wait. The put that meets the failure is not that of the segment.
    let mut puts = (0..100).map(|number| draft.put_blob(&[number][..], None));
    assert!(puts.any(|put| put.is_err()));
    assert_eq!(draft.publish().unwrap_err().code(), "io");
    assert_eq!(std::fs::read_dir(&bench.base).unwrap().count(), 0);
}

#[test]
fn few_files_wait_for_their_sync_however_many_drafts_there_are() {
    let bench = Bench::new();
    let draft = |number: u8| {
        let draft = bench.store.draft(number.to_string(), Options::default()).unwrap();
        for content in 0..10 {
            draft.put_blob(&[content][..], None).unwrap();
        }
        draft
    };
    let drafts = Vec::from_iter((0..20).map(draft));
    let blobs_synced = synced(&bench)
        .iter()
        .filter(|name| name.starts_with(char::is_numeric) && name.ends_with(".tmp"))
        .count();
    assert!(blobs_synced > 200 - 48, "{blobs_synced}");

    // Those that are dropped make room again.
    drop(drafts);
    let before = synced(&bench);
    let _waiting = draft(0);
    assert_eq!(synced(&bench), before);
}

#[test]
fn a_draft_is_synced_on_a_file_system_that_counts_no_links() {
    let bench = Bench::new();
    bench.rig.with(|state| state.counts_no_links = true);
    let draft = bench.store.draft("s", Options::default()).unwrap();
    draft.append(EVENT).unwrap();
    draft.publish().unwrap();
    assert_eq!(synced(&bench), ["meta.json.0.tmp", "HEAD.0.tmp", SEGMENT, "HEAD.0.tmp"]);
}
