//! Sessions as directories: names, metadata, modes and the lock.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use journal_core::JsonBuf;
use journal_fs::{Access, Chain, Error, Offset, Options, Parent, Relation, Store, UntrustedReason};
use tempfile::tempdir;

fn is_empty(dir: &Path) -> bool {
    fs::read_dir(dir).unwrap().next().is_none()
}

#[test]
fn every_entry_point_refuses_an_id_that_could_leave_the_base() {
    let dir = tempdir().unwrap();
    let store = Store::new(dir.path().join("base"));
    for id in ["../x", "..", "", "/tmp", "a/b"] {
        let errors = [
            store.open(id, Options::default()).err(),
            store.draft(id, Options::default()).err(),
            store.reader(id).err(),
            store.read_meta(id).err(),
            store.session_dir(id).err(),
            store.lock_path(id).err(),
            store.remove(id).err(),
        ];
        assert_eq!(errors.map(|error| error.map(|it| it.code())), [Some("invalid_session_id"); 7]);
    }
    assert!(is_empty(dir.path()));
}

#[test]
fn meta_is_written_once_by_the_first_opener() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    assert_eq!(store.read_meta("s").unwrap_err().code(), "session_not_found");
    let options = Options::default()
        .title("A \"title\"")
        .cwd("/src")
        .git_branch("dev")
        .schema_version("1.1.0");
    store.open("s", options).unwrap().append("{}").unwrap();
    store.open("s", Options::default().title("other")).unwrap();

    let meta = store.read_meta("s").unwrap();
    let fields = [meta.title(), meta.cwd(), meta.git_branch(), meta.schema_version()];
    assert_eq!(fields.map(Option::unwrap), ["A \"title\"", "/src", "dev", "1.1.0"]);
    assert_eq!(
        meta.json().get("created_at").unwrap().as_str().unwrap().len(),
        "2026-01-02T03:04:05.678901Z".len()
    );
    assert_eq!(
        store.reader("s").unwrap().read_all(..).unwrap()[0].line(),
        r#"{"id":1,"schema_version":"1.1.0"}"#
    );

    let path = store.session_dir("s").unwrap().join("meta.json");
    fs::write(&path, "[]").unwrap();
    assert!(matches!(store.read_meta("s"), Err(Error::BadMeta { .. })));
    fs::remove_file(&path).unwrap();
    assert!(matches!(store.read_meta("s"), Err(Error::BadMeta { .. })));
}

#[test]
fn an_open_that_is_refused_creates_nothing() {
    let dir = tempdir().unwrap();
    let rows = [
        (Options::default().create(false), "session_not_found"),
        (Options::default().chain(Chain::Required), "chain_required"),
        (Options::default().segment_cap(0), "invalid_option"),
        (Options::default().title(&"x".repeat(1 << 20)), "invalid_option"),
    ];
    for (options, code) in rows {
        assert_eq!(
            Store::new(dir.path().join("base")).open("s", options).unwrap_err().code(),
            code
        );
        assert!(is_empty(dir.path()));
    }
    assert_eq!(Store::new(&dir).reader("s").unwrap().high_watermark().unwrap(), Offset::ZERO);
}

#[test]
fn a_private_journal_vets_the_base_and_the_session_directory() {
    type Make = fn(&Path);
    fn with_mode(path: &Path, mode: u32) {
        fs::create_dir(path).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let rows: [(Make, UntrustedReason); 4] = [
        (|path| symlink(path.with_file_name("elsewhere"), path).unwrap(), UntrustedReason::Symlink),
        (|path| fs::write(path, "").unwrap(), UntrustedReason::NotADirectory),
        (|path| with_mode(path, 0o770), UntrustedReason::Writable),
        (|path| with_mode(path, 0o702), UntrustedReason::Writable),
    ];
    for (make, expected) in rows {
        for vetted in ["base", "base/s"] {
            let dir = tempdir().unwrap();
            let bad = dir.path().join(vetted);
            if vetted != "base" {
                with_mode(&dir.path().join("base"), 0o700);
            }
            with_mode(&bad.with_file_name("elsewhere"), 0o700);
            make(&bad);
            let error = Store::new(dir.path().join("base/"))
                .open("s", Options::default().access(Access::Private));
            assert!(
                matches!(error, Err(Error::UntrustedDir { path, reason }) if path == bad && reason == expected)
            );
            assert!(!bad.is_dir() || is_empty(&bad));
        }
    }
    let dir = tempdir().unwrap();
    Store::new(dir.path().join("a/b"))
        .open("s", Options::default().access(Access::Private))
        .unwrap();
}

#[test]
fn writer_lock_names_the_writer_until_it_closes() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    let journal = store.open("s", Options::default()).unwrap();
    let label = fs::read_to_string(store.lock_path("s").unwrap()).unwrap();
    assert!(label.starts_with(&format!("{} ", std::process::id())), "{label}");
    assert_eq!(journal.writer_pid().unwrap(), Some(std::process::id()));
    assert_eq!(store.remove("s").unwrap_err().code(), "journal_locked");

    // A copy of a live session is a session of its own.
    fs::create_dir(dir.path().join("copy")).unwrap();
    for name in ["meta.json", "HEAD", "writer.lock", "writer.flock"] {
        fs::copy(journal.dir().join(name), dir.path().join("copy").join(name)).unwrap();
    }
    store.open("copy", Options::default()).unwrap();

    journal.close().unwrap();
    assert!(!store.lock_path("s").unwrap().exists() && dir.path().join("s/writer.flock").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_live_raxol_writer_keeps_us_out_and_a_dead_one_does_not() {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    store.open("s", Options::default()).unwrap();
    symlink("/bin/sh", dir.path().join("beam.smp")).unwrap();
    let mut beam = Command::new(dir.path().join("beam.smp"));
    let mut beam = beam.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(beam.stdin.as_ref().unwrap(), "echo").unwrap();
    beam.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let stat = fs::read_to_string(format!("/proc/{}/stat", beam.id())).unwrap();
    let label = format!("{} ticks:{}", beam.id(), stat.split(' ').nth(21).unwrap());
    let open_under = |label: &str| {
        fs::write(store.lock_path("s").unwrap(), label).unwrap();
        store.open("s", Options::default()).map(drop)
    };

    assert!(matches!(open_under(&label), Err(Error::Locked { pid, .. }) if pid == Some(beam.id())));
    assert_eq!(fs::read_to_string(store.lock_path("s").unwrap()).unwrap(), label);
    // A start time that can't be compared with ours doesn't show that the process is another one.
    for start in ["", " lstart:Thu Jan  1 00:00:00 2026", " ticks:soon", " epoch:7"] {
        assert_eq!(
            open_under(&format!("{}{start}", beam.id())).unwrap_err().code(),
            "journal_locked"
        );
    }
    open_under(&format!("{label}0")).unwrap();
    beam.wait().unwrap();
    open_under(&label).unwrap();
}

#[test]
fn a_draft_appears_only_when_published_and_never_over_another_session() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    drop(store.draft("s", Options::default()).unwrap());
    assert!(is_empty(dir.path()));

    let (first, second) = (
        store.draft("s", Options::default()).unwrap(),
        store.draft("s", Options::default()).unwrap(),
    );
    first.append("{}").unwrap();
    assert!(store.sessions().unwrap().is_empty() && store.sweep(false).unwrap().is_empty());
    first.publish().unwrap();
    assert_eq!(second.publish().unwrap_err().code(), "session_exists");
    assert_eq!(store.reader("s").unwrap().high_watermark().unwrap(), 1);

    store.remove("s").unwrap();
    assert!(is_empty(dir.path()));
}

#[test]
fn a_pruned_plain_journal_reads_from_where_it_starts() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    store
        .open("s", Options::default().segment_cap(1))
        .unwrap()
        .append_each(vec![journal_fs::Event::from_json("{}").unwrap(); 4])
        .unwrap();
    fs::remove_file(dir.path().join("s/journal/000001.jsonl")).unwrap();
    let journal = store.open("s", Options::default()).unwrap();
    assert_eq!(journal.append("{}").unwrap(), 5);
    let view = journal.view().unwrap();
    assert_eq!(
        (view.first_offset().get(), view.len(), view.records(..).count(), view.backward().count()),
        (2, 4, 4, 4)
    );
}

#[test]
fn closing_leaves_a_lock_file_that_another_writer_has_put_in_place() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    let journal = store.open("s", Options::default()).unwrap();
    fs::write(store.lock_path("s").unwrap(), "1 ticks:1").unwrap();
    journal.close().unwrap();
    assert_eq!(fs::read_to_string(store.lock_path("s").unwrap()).unwrap(), "1 ticks:1");
}

#[test]
fn a_clone_of_a_draft_s_journal_ends_with_the_draft() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    let draft = store.draft("s", Options::default()).unwrap();
    let clone = journal_fs::Journal::clone(&draft);
    clone.append("{}").unwrap();
    draft.publish().unwrap();
    assert!(clone.append("{}").unwrap_err().needs_reopen());
    assert_eq!(store.reader("s").unwrap().durable_offset().unwrap(), 1);
    assert_eq!(store.open("s", Options::default()).unwrap().append("{}").unwrap(), 2);
}

#[test]
fn a_byte_order_mark_on_meta_or_head_changes_nothing() {
    let dir = tempdir().unwrap();
    let store = journal_chain::store(&dir);
    store.open("s", Options::default().title("Kept")).unwrap().append("{}").unwrap();
    for path in ["s/meta.json", "s/HEAD"].map(|name| dir.path().join(name)) {
        fs::write(&path, format!("\u{feff}{}\r\n", fs::read_to_string(&path).unwrap())).unwrap();
    }
    let journal = store.open("s", Options::default()).unwrap();
    assert_eq!((journal.is_chained(), journal.append("{}").unwrap().get()), (true, 2));
    assert_eq!(journal.meta().unwrap().title().as_deref(), Some("Kept"));
}

#[test]
fn parents_are_stored_at_creation_and_take_the_place_of_inherited_ones() {
    let dir = tempdir().unwrap();
    let store = Store::new(&dir);
    let parent = |id: &str, relation| Parent::new(&id.parse().unwrap(), Offset::new(7), relation);
    let merged = [parent("a", Relation::Merge), parent("b", Relation::Import)];
    let options = Options::default().parent(merged[0].clone()).parent(merged[1].clone());
    drop(store.open("s", options).unwrap());
    let again = store.open("s", Options::default().parent(parent("c", Relation::Spawn))).unwrap();
    let meta = again.meta().unwrap();
    assert_eq!(meta.parents(), merged);

    let fork = Options::default().like(&meta).parent(parent("s", Relation::Fork));
    let meta = store.open("fork", fork).unwrap().meta().unwrap();
    let stored = r#"[{"offset":7,"relation":"fork","session_id":"s"}]"#;
    assert_eq!(meta.json().get("parents").unwrap().text(), stored);
}

#[test]
fn parents_that_someone_else_wrote_never_keep_a_session_from_opening() {
    let mixed = r#"[null, "p", {"session_id":"../p","offset":1,"relation":"fork"},
        {"session_id":"p","offset":-1,"relation":"fork"}, {"session_id":"p"},
        {"session_id":"p","offset":1,"relation":"adopted"},
        {"session_id":"p","offset":1,"relation":"spawn","note":"more"}]"#;
    for (parents, readable) in [("7", 0), (r#"{"session_id":"p"}"#, 0), (mixed, 1)] {
        let dir = tempdir().unwrap();
        let (store, parents) = (Store::new(&dir), JsonBuf::parse(parents).unwrap());
        drop(store.open("s", Options::default().meta("parents", parents.clone())).unwrap());
        let meta = store.open("s", Options::default()).unwrap().meta().unwrap();
        assert_eq!(meta.parents().len(), readable);
        assert_eq!(meta.json().get("parents"), Some(parents.as_json()));
    }
}

#[test]
fn a_url_is_refused_as_a_base_by_its_scheme_alone() {
    for (url, scheme) in [
        ("postgresql://app:hunter2@db/app", "postgresql"),
        ("postgresql:/app:hunter2@db/app", "postgresql"),
        (" postgresql+psycopg://app:hunter2@db/app", "postgresql+psycopg"),
        ("jdbc:postgresql://db/app?password=hunter2", "jdbc"),
        ("S3://key:hunter2@bucket", "S3"),
        ("sqlite:///hunter2.db", "sqlite"),
        ("sqlite:", "sqlite"),
    ] {
        let store = Store::new(url);
        let errors = [
            store.open("s", Options::default()).err(),
            store.draft("s", Options::default()).err(),
            store.reader("s").err(),
            store.remove("s").err(),
            store.list().err(),
            store.sweep(false).err(),
            store.clone().checked().err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.code(), "unsupported_base");
            assert!(error.to_string().contains(&format!(" {scheme}:// ")));
            assert!(!format!("{error} {error:?} {store:?}").contains("hunter2"));
        }
    }
    for path in ["./s3://bucket", "/srv/s3:/bucket", "run:2/sessions", "12:/x", "c:/x", ""] {
        assert!(Store::new(path).checked().is_ok(), "{path}");
    }
}
