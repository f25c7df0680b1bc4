//! Checking a whole session.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use journal_checkpoint::{ErrorKind, Reason, check_snapshots, checkpoint, verify, verify_against};

use crate::fixture::{Fixture, Seen};
use crate::fs;

/// Checkpoints `state` after a new turn, and returns the snapshot's path.
fn save(fixture: &Fixture, state: Vec<u64>) -> PathBuf {
    let written = checkpoint(&fixture.journal, &Seen(1), &state, fixture.turn("a"), Reason::Manual);
    fixture.path(written.unwrap().file().unwrap())
}

#[test]
fn any_snapshot_that_is_there_must_be_intact_and_an_absent_one_is_counted() {
    type Replace = fn(&Path);
    let stand_ins: [(Replace, &str); 4] = [
        (|path| fs::write(path, r#"{"seen":[9]}"#).unwrap(), "does not match its hash"),
        (
            |path| fs::File::create(path).unwrap().set_len(10 << 30).unwrap(),
            "is larger than 64 MiB",
        ),
        (
            |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
            "is not a regular file",
        ),
        (|path| std::os::unix::fs::symlink("moved", path).unwrap(), "is not a regular file"),
    ];
    for (replace, why) in stand_ins {
        let fixture = Fixture::new(true);
        let [oldest, _, _] = [1, 2, 3].map(|seen| save(&fixture, vec![seen]));
        fs::rename(&oldest, oldest.with_file_name("moved")).unwrap();
        let verified = verify(&fixture.journal).unwrap();
        assert_eq!((verified.snapshots, verified.snapshots_missing), (2, 1));

        replace(&oldest);
        for verdict in [verify(&fixture.journal), verify_against(&fixture.journal, &verified.head)]
        {
            let error = verdict.unwrap_err();
            assert_eq!(
                (error.code(), error.kind(), error.offset()),
                ("snapshot_corrupt", ErrorKind::Corrupt, Some(4.into()))
            );
            assert_eq!(error.source().unwrap().to_string(), why);
        }
        fixture.journal.append("{}").unwrap();
    }
}

#[test]
fn a_snapshot_is_read_once_however_many_checkpoints_point_at_it() {
    // With few records the checkpoints are found in one pass, and with many, one by one.
    for notes in [0, 2000] {
        let fixture = Fixture::new(true);
        fixture.journal.append_many(vec!["{}"; notes]).unwrap();
        let [path, ..] = [(); 5].map(|()| save(&fixture, (0..300_000).collect()));
        let (journal, size) = (&fixture.journal, fs::read(path).unwrap().len() as u64);
        let status = journal.status().unwrap();
        let read = fixture.bytes_read_by(|| {
            assert_eq!(check_snapshots(journal, &status).unwrap().intact, 1);
        });
        assert!((size..size * 3 / 2).contains(&read), "{read} for a snapshot of {size}");
    }
}

#[test]
fn damage_stops_the_writer_only_if_its_own_handle_is_verified() {
    let fixture = Fixture::new(true);
    fixture.turn("victim");
    let segment = fixture.path("journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("victim", "victor")).unwrap();
    assert_eq!(verify(&fixture.store.reader("s").unwrap()).unwrap_err().code(), "damaged");
    fixture.journal.append("{}").unwrap();
    assert_eq!(verify(&fixture.journal).unwrap_err().code(), "damaged");
    assert!(fixture.journal.append("{}").unwrap_err().needs_reopen());
}
