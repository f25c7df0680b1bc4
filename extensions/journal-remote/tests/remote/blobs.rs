//! Blobs travel once, are checked both ways, and stay erased.

use std::fs;
use std::path::PathBuf;

use journal_fs::BlobRef;
use journal_remote::{ErrorKind, Warning};
use serde_json::json;

use crate::fixture::{
    DAMAGED, Folder, MODES, Machine, Shorthand, StopIf, Warnings, assert_identical, drop_table,
    fails, notes, sha, without,
};
use crate::mock_s3::MockS3;

fn put(machine: &Machine, content: impl AsRef<[u8]>) -> BlobRef {
    machine.open().put_blob(content.as_ref(), None).unwrap()
}

fn mention(machine: &Machine, blob: &BlobRef) {
    machine.append(&json!({"seen": [blob]}).to_string());
}

fn file(machine: &Machine, blob: &BlobRef) -> PathBuf {
    machine.path(&BlobRef::path_of(&blob.hash))
}

#[test]
fn a_blob_is_sent_once_in_pieces_and_before_the_manifest() {
    let (here, server) = (Machine::with(MODES[0], &notes(1)), MockS3::start());
    let remote = server.remote();
    remote.push_from(&here).unwrap();
    let early = remote.copy();
    let large = put(&here, [vec![1; 8 << 20], vec![2; 5]].concat());
    put(&here, "");
    server.take_log();
    assert_eq!(remote.push_from(&here).unwrap().blobs, 2);
    let log = server.take_log();
    // Two pieces, and a list for each blob.
    assert_eq!(log.iter().filter(|request| request.puts("blobs")).count(), 4);
    assert!(log.last().unwrap().puts("manifests"));

    mention(&here, &large);
    let again = remote.push_from(&here).unwrap();
    assert_eq!((again.blobs, again.traffic.requests), (0, 5));
    here.append(&notes(1));
    assert_eq!(remote.push_from(&here).unwrap().traffic.requests, 4);
    assert_identical(&here, &remote.copy());
    assert_eq!(remote.pull_to(&early).unwrap().blobs, 2);
    assert_identical(&here, &early);
    assert_eq!(remote.pull_to(&early).unwrap().traffic.requests, 3);
}

#[test]
fn a_push_that_stops_among_the_pieces_publishes_neither_records_nor_blob() {
    let (here, remote) = (Machine::with(MODES[0], ""), Folder::new());
    put(&here, vec![1; 9 << 20]);
    let sink = StopIf(|| remote.path("blobs").exists());
    remote.remote.push(&here.store, "s", &sink).unwrap_err();
    assert_eq!(remote.sessions(), []);
    assert_eq!(remote.push_from(&here).unwrap().blobs, 1);
    assert_identical(&here, &remote.copy());
}

#[test]
fn an_absent_blob_is_no_damage_and_travels_once_it_turns_up() {
    for mode in MODES {
        for age in [|_: &Folder| (), drop_table] {
            let here = Machine::with(mode, "");
            let blob = put(&here, "late");
            let remote = without(&[file(&here, &blob)], || Folder::of(&here));
            age(&remote);
            let there = remote.copy();
            assert_eq!(remote.pull_to(&there).unwrap().blobs, 0);
            assert_eq!(remote.push_from(&here).unwrap().blobs, 1);
            assert_eq!(remote.push_from(&here).unwrap().traffic.requests, 2);
            age(&remote);
            assert_eq!(remote.pull_to(&there).unwrap().blobs, 1);
            assert_eq!(fs::read(file(&there, &blob)).unwrap(), b"late");

            fs::remove_dir_all(remote.path("blobs")).unwrap();
            assert_eq!(remote.copy().records(), here.records());
        }
    }
}

#[test]
fn an_erasure_travels_and_holds_until_the_content_is_put_again() {
    for mode in MODES {
        let here = Machine::with(mode, "");
        let blob = put(&here, "secret");
        let remote = Folder::of(&here);
        let there = remote.copy();
        let has_it = |machine: &Machine| {
            remote.pull_to(machine).unwrap();
            file(machine, &blob).exists()
        };
        here.open().erase_blob(&blob.hash).unwrap();
        assert!(!has_it(&here), "the erasure is not pushed yet");
        for _ in 0..2 {
            remote.push_from(&here).unwrap();
            assert_eq!([&here, &there, &Machine::new()].map(has_it), [false; 3]);
            mention(&here, &blob);
        }
        put(&here, "secret");
        assert_eq!(remote.push_from(&here).unwrap().blobs, 0);
        assert_eq!([&there, &Machine::new()].map(has_it), [true; 2]);
    }
}

#[test]
fn a_blob_that_is_erased_before_a_push_never_leaves() {
    let here = Machine::with(MODES[0], "");
    let blob = put(&here, "secret");
    here.open().erase_blob(&blob.hash).unwrap();
    // As a put leaves it that died before its record.
    fs::write(file(&here, &blob), "secret").unwrap();
    assert!(!Folder::of(&here).path("blobs").exists());
}

#[test]
fn a_corrupt_local_blob_is_never_sent() {
    let (here, remote) = (Machine::with(MODES[0], ""), Folder::new());
    let path = file(&here, &put(&here, "right"));
    fs::write(&path, "wrong").unwrap();
    fails(remote.push_from(&here), (ErrorKind::Corrupt, "blob_corrupt"));
    assert_eq!(remote.sessions(), []);

    without(&[path], || remote.push_from(&here).unwrap());
    here.append(&notes(1));
    let warnings = Warnings::default();
    assert_eq!(remote.remote.push(&here.store, "s", &warnings).unwrap().pushed, 1);
    assert!(matches!(warnings.0.take()[..], [Warning::BlobCorrupt(_)]));
    assert!(!remote.path("blobs").exists());
}

#[test]
fn a_corrupt_remote_blob_changes_nothing() {
    let list = |bytes: u64, of: &[u8]| json!({"pieces": [{"bytes": bytes, "sha256": sha(of)}]});
    for (name, body) in [
        (sha(b"right"), "wrong".to_owned()),
        ("pieces.json".to_owned(), "[".to_owned()),
        ("pieces.json".to_owned(), list(5, b"other").to_string()),
        ("pieces.json".to_owned(), list(1 << 40, b"right").to_string()),
    ] {
        let here = Machine::with(MODES[0], &notes(1));
        let remote = Folder::of(&here);
        let (there, fresh) = (remote.copy(), Machine::new());
        let dir = remote.path(&BlobRef::path_of(&put(&here, "right").hash));
        remote.push_from(&here).unwrap();
        fs::write(dir.join(sha(b"other")), "other").unwrap();
        fs::write(dir.join(name), body).unwrap();
        let before = there.files();
        fails(remote.pull_to(&there), DAMAGED);
        fails(remote.pull_to(&fresh), DAMAGED);
        assert!(there.files() == before && fresh.files().is_empty());
    }
}
