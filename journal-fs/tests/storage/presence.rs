//! What counts as a session.

use std::fs;
use std::path::Path;

use journal_fs::{Error, Options, Removal};

use crate::fixture::{Fixture, both};

type Files<'a> = &'a [(&'a str, &'a str)];

fn lay_out(dir: &Path, files: Files<'_>) {
    fs::create_dir_all(dir).unwrap();
    for (name, content) in files {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), content).unwrap();
    }
}

#[test]
fn someone_else_s_folder_is_never_listed_read_written_or_deleted() {
    let folders: [Files<'_>; 8] = [
        &[("HEAD", "ref: refs/heads/main\n"), ("config", "[core]\n"), ("objects/info/packs", "")],
        &[("HEAD", r#"{"offset":3}"#)],
        &[("meta.json", r#"{"schema_version":"1.2.0","created_at":"2026-01-01T00:00:00Z"}"#)],
        &[("meta.json", "{}"), ("weights.bin", "…")],
        &[("journal/202601.jsonl", "{\"id\":1,\"dear\":\"diary\"}\n")],
        &[("journal/000001.jsonl", "{\"id\":1}\n"), ("README.md", "Notes")],
        &[("journal", "a program of that name")],
        &[("notes.txt", "…")],
    ];
    for files in folders {
        let fixture = Fixture::new(true);
        lay_out(&fixture.path(""), files);
        let (store, before) = (&fixture.store, fixture.files(""));
        assert!(
            store.sessions().unwrap().is_empty() && store.list().unwrap().is_empty(),
            "{files:?}"
        );
        let codes = [
            fixture.reader().status().map(drop),
            fixture.reader().read_all(..).map(drop),
            store.remove("s").map(drop),
            store.open("s", Options::default().create(false)).map(drop),
        ];
        assert_eq!(codes.map(|it| it.unwrap_err().code()), ["session_not_found"; 4], "{files:?}");
        assert!(
            matches!(store.open("s", Options::default()), Err(Error::NameTaken { .. })),
            "{files:?}"
        );
        assert_eq!(fixture.files(""), before);
    }
}

#[test]
fn a_damaged_session_is_recognised_by_whatever_is_left_of_it() {
    let parts = ["writer.flock", "meta.json", "HEAD", "journal/000001.jsonl"];
    for intact in parts {
        for fixture in both() {
            fixture.fill(3, 1 << 20);
            fs::write(fixture.path(".DS_Store"), "").unwrap();
            for part in parts.into_iter().filter(|part| *part != intact) {
                match part {
                    "writer.flock" => fs::remove_file(fixture.path(part)).unwrap(),
                    _ => fs::write(fixture.path(part), [0; 100]).unwrap(),
                }
            }
            assert_eq!(fixture.store.list().unwrap().len(), 1, "by {intact}");
            assert_eq!(fixture.store.remove("s").unwrap(), Removal::Deleted);
        }
    }
}

#[test]
fn a_creation_that_died_early_can_be_finished_or_removed() {
    let leftovers: [Files<'_>; 3] = [
        &[],
        &[("writer.flock", ""), ("meta.json.0.tmp", "{\"cre")],
        &[("writer.lock", "0"), ("meta.json.tmp.17", "")],
    ];
    for files in leftovers {
        let fixture = Fixture::new(true);
        lay_out(&fixture.path(""), files);
        assert!(fixture.store.sessions().unwrap().is_empty());
        fixture.store.remove("s").unwrap();
        lay_out(&fixture.path(""), files);
        fs::create_dir(fixture.path("journal")).unwrap();
        assert!(fixture.open().is_chained());
    }
}

#[test]
fn a_view_of_a_session_that_was_made_anew_is_not_found_rather_than_damaged() {
    for fixture in both() {
        fixture.fill(20, 200);
        let view = fixture.reader().view().unwrap();
        let mut follower = view.follow(21.into());
        fixture.store.remove("s").unwrap();
        fixture.fill(2, 200);
        let errors = [
            view.records(..).find_map(Result::err),
            view.backward().find_map(Result::err),
            follower.poll().err(),
        ];
        assert_eq!(errors.map(|it| it.unwrap().code()), ["session_not_found"; 3]);
    }
}
