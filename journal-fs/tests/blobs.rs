//! Putting, reading and erasing blobs.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::sync::mpsc;

use journal_fs::{
    Access, AgentEvent, BlobError, BlobFault, BlobRef, Digest, Journal, Offset, Options, Record,
    Store,
};
use serde_json::json;
use tempfile::TempDir;

/// The SHA-256 of `abc`, from the standard.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

struct Fixture {
    base: TempDir,
    store: Store,
    journal: Journal,
}

impl Fixture {
    fn new() -> Self {
        let base = tempfile::tempdir().unwrap();
        let store = journal_chain::store(&base);
        let journal = store.open("s", Options::default()).unwrap();
        Self { base, store, journal }
    }

    fn put(&self, content: &[u8]) -> Digest {
        self.journal.put_blob(content, None).unwrap().hash
    }

    fn path(&self, hash: &Digest) -> PathBuf {
        self.journal.dir().join(BlobRef::path_of(hash))
    }

    fn files(&self) -> usize {
        fs::read_dir(self.journal.dir().join("blobs")).unwrap().count()
    }

    fn fault(&self, hash: &Digest) -> BlobFault {
        match self.journal.open_blob(hash) {
            Err(BlobError::Corrupt { why, .. }) => why,
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_put_stores_the_content_once_and_appends_a_record_that_names_it() {
    let fixture = Fixture::new();
    let blob = fixture.journal.put_blob(&b"abc"[..], Some("text/plain")).unwrap();
    let value = json!({"$blob": format!("blobs/{ABC}"), "bytes": 3, "media": "text/plain"});
    assert_eq!(json!(blob), value);
    assert_eq!(serde_json::from_value::<BlobRef>(value).unwrap(), blob);
    let first = fs::metadata(fixture.path(&blob.hash)).unwrap();
    assert_eq!(first.mode() & 0o777, 0o600);

    assert_eq!(fixture.put(b"abc"), blob.hash);
    assert_eq!(fs::metadata(fixture.path(&blob.hash)).unwrap().ino(), first.ino());
    assert_eq!(fixture.files(), 1);
    let records = fixture.journal.read_all(..).unwrap();
    assert_eq!((records.len(), records[0].stored_blob()), (2, Some(blob.clone())));
    assert_eq!(fixture.store.reader("s").unwrap().read_blob(&blob.hash).unwrap(), b"abc");
    assert_eq!(fixture.journal.read_blob(&fixture.put(b"")).unwrap(), b"");
}

#[test]
fn a_reference_counts_anywhere_but_only_in_its_exact_shape() {
    let path = format!("blobs/{ABC}");
    let named = |payload: String| {
        Record::parse(&format!(r#"{{"id":1,"payload":{payload}}}"#)).unwrap().blobs().len()
    };
    let reference = json!({"$blob": path});
    assert_eq!(named(json!([1, {"a": [reference]}, reference]).to_string()), 2);
    assert_eq!(named(format!(r#"{{ "\u0024bl\u006fb" : "blobs\/{ABC}" }}"#)), 1);
    for other in [
        json!({"$json": reference.to_string()}),
        json!({"blob": path}),
        json!({"$blob": [path]}),
        json!({"$blob": ABC}),
        json!({"$blob": format!("blobs/{}", ABC.to_uppercase())}),
        json!({"$blob": format!("{path}/../../meta.json")}),
        json!({"$blob": format!("../other/{path}")}),
    ] {
        assert_eq!(named(other.to_string()), 0, "{other}");
    }
}

#[test]
fn content_that_is_too_large_or_unreadable_leaves_nothing_behind() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let fixture = Fixture::new();
    let broken = fixture.journal.put_blob(b"half".chain(Broken), None);
    assert!(matches!(broken, Err(BlobError::Input(_))));
    let sparse = fixture.base.path().join("sparse");
    fs::File::create(&sparse).unwrap().set_len(BlobRef::MAX_BYTES + 1).unwrap();
    assert!(matches!(fixture.journal.put_blob_file(&sparse, None), Err(BlobError::TooLarge)));
    assert_eq!((fixture.files(), fixture.journal.last_offset()), (0, Offset::ZERO));
}

#[test]
#[ignore = "writes 2 GiB"]
fn a_stream_is_taken_up_to_the_limit_and_refused_at_once_past_it() {
    let fixture = Fixture::new();
    let mut endless = io::repeat(0).take(u64::MAX);
    assert!(matches!(fixture.journal.put_blob(&mut endless, None), Err(BlobError::TooLarge)));
    assert!(u64::MAX - endless.limit() <= BlobRef::MAX_BYTES + (1 << 20));
    let blob = fixture.journal.put_blob(io::repeat(0).take(BlobRef::MAX_BYTES), None).unwrap();
    assert_eq!(fixture.journal.open_blob(&blob.hash).unwrap().size(), BlobRef::MAX_BYTES);
    assert_eq!(fixture.files(), 1);
}

#[test]
fn a_file_that_was_changed_or_replaced_is_not_read_and_a_put_mends_it() {
    let fixture = Fixture::new();
    let hash = fixture.put(b"abc");
    let (path, outside) = (fixture.path(&hash), fixture.base.path().join("outside"));
    fs::write(&outside, "abc").unwrap();
    let fifo = || std::process::Command::new("mkfifo").arg(&path).status().unwrap().success();
    let huge = || fs::File::create(&path).unwrap().set_len(BlobRef::MAX_BYTES + 1).unwrap();
    let cases: [(&dyn Fn(), _); 4] = [
        (&|| fs::write(&path, "abd").unwrap(), BlobFault::WrongHash),
        (&|| symlink(&outside, &path).unwrap(), BlobFault::NotRegular),
        (&|| assert!(fifo()), BlobFault::NotRegular),
        (&huge, BlobFault::TooLarge),
    ];
    for (spoil, fault) in cases {
        fs::remove_file(&path).unwrap();
        assert_eq!(fixture.journal.read_blob(&hash).unwrap_err().code(), "blob_missing");
        spoil();
        assert_eq!(fixture.fault(&hash), fault);
        assert_eq!(fixture.journal.read_blob_text(&hash).unwrap_err().code(), "blob_corrupt");
        assert_eq!(fixture.journal.read_blob(&fixture.put(b"abc")).unwrap(), b"abc");
    }
}

#[test]
fn a_link_in_place_of_the_folder_leads_nowhere() {
    let fixture = Fixture::new();
    let hash = fixture.put(b"abc");
    let (folder, outside) = (fixture.journal.dir().join("blobs"), fixture.base.path().join("out"));
    fs::rename(&folder, &outside).unwrap();
    symlink(&outside, &folder).unwrap();
    assert_eq!(fixture.fault(&hash), BlobFault::NotRegular);
    assert_eq!(fixture.journal.put_blob(&b"new"[..], None).unwrap_err().code(), "damaged");
    assert_eq!(fixture.journal.erase_blob(&hash).unwrap_err().code(), "damaged");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
}

#[test]
fn text_is_told_from_other_content_wherever_the_chunks_end() {
    let fixture = Fixture::new();
    let text = |content: &[u8]| fixture.journal.read_blob_text(&fixture.put(content)).unwrap();
    let long = "€".repeat(100_000);
    assert_eq!(text(long.as_bytes()), Some(long.clone()));
    assert_eq!(text(&long.as_bytes()[..long.len() - 1]), None);
    assert_eq!([text(b"\x89PNG"), text(b"a\0b\0")], [None, Some("a\0b\0".into())]);
}

#[test]
fn an_erasure_holds_until_the_same_content_is_put_again() {
    let Fixture { journal, .. } = &Fixture::new();
    let blob = journal.put_blob(&b"abc"[..], None).unwrap();
    let crashed_put = journal.dir().join("blobs/7.0.tmp");
    fs::write(&crashed_put, "abc").unwrap();
    let erased = journal.erase_blob(&blob.hash).unwrap();
    assert!(erased.deleted && !crashed_put.exists());
    assert_eq!(journal.read_blob(&blob.hash).unwrap_err().code(), "blob_missing");
    let again = journal.erase_blob(&blob.hash).unwrap();
    assert_eq!((again.offset, again.deleted), (erased.offset, false));

    let is_wanted = || journal.view().unwrap().blobs().unwrap().is_wanted(&blob.hash);
    journal.append(AgentEvent::message("t1", &blob)).unwrap();
    assert!(!is_wanted());
    journal.put_blob(&b"abc"[..], None).unwrap();
    assert!(is_wanted());
}

#[test]
fn an_erasure_that_died_before_its_record_is_finished_by_the_next() {
    let fixture = Fixture::new();
    let hash = fixture.put(b"abc");
    fs::remove_file(fixture.path(&hash)).unwrap();
    let erased = fixture.journal.erase_blob(&hash).unwrap();
    assert_eq!(fixture.journal.read_all(erased.offset..).unwrap()[0].erased_blob(), Some(hash));

    let unknown = fixture.journal.erase_blob(&Digest::GENESIS).unwrap_err();
    assert_eq!((unknown.code(), fixture.journal.last_offset()), ("blob_missing", erased.offset));
}

#[test]
fn a_sweep_waits_for_the_record_of_a_put_that_is_under_way() {
    /// Empty content, which starts the sweep when it is first read.
    struct Signal(mpsc::Sender<()>);
    impl Read for Signal {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0.send(()).map(|()| 0).map_err(io::Error::other)
        }
    }
    let Fixture { journal, .. } = &Fixture::new();
    let (start, started) = mpsc::channel();
    std::thread::scope(|scope| {
        let content = Signal(start).chain(io::repeat(7).take(4 << 20));
        scope.spawn(|| journal.put_blob(content, None).unwrap());
        started.recv().unwrap();
        let named =
            journal.sweep(|_| Ok::<_, BlobError>(journal.view()?.blobs()?.wanted().count()));
        assert_eq!(named.unwrap(), 1);
    });
}

#[test]
fn staging_checks_the_hash_and_sharing_links_only_a_file_that_is_as_private() {
    let fixture = Fixture::new();
    let hash = Digest::from_hex(ABC).unwrap();
    assert_eq!(fixture.journal.stage_blob(&hash, &b"abd"[..]).unwrap_err().code(), "blob_corrupt");
    assert_eq!(fixture.files(), 0);
    fixture.journal.stage_blob(&hash, &b"abc"[..]).unwrap();
    assert_eq!(fixture.journal.last_offset(), 0);

    let links_of_copy = |name, access| {
        let copy = fixture.store.open(name, Options::default().access(access)).unwrap();
        copy.share_blob(&fixture.journal, &hash).unwrap();
        assert_eq!(copy.read_blob(&hash).unwrap(), b"abc");
        fs::metadata(copy.dir().join(BlobRef::path_of(&hash))).unwrap().nlink()
    };
    assert_eq!(links_of_copy("linked", Access::default()), 2);
    let readable_by_all = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    fs::set_permissions(fixture.path(&hash), readable_by_all).unwrap();
    assert_eq!(links_of_copy("copied", Access::default()), 1);
}
