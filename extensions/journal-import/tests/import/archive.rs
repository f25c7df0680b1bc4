//! Archiving folders: what is found, what a second run does, and what bad files do.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::sync::mpsc;

use journal_checkpoint::ForkOptions;
use journal_import::{Archive, Error, Importer, Input, Options, Progress, Sink, Warning};
use journal_redact::{Redaction, fork};
use journal_usage::{Counter, GroupBy};
use serde_json::json;

use crate::fixture::{CLAUDE, CODEX, EVENTS, PI};
use crate::home::{CASES, Heard, Home, case, chat, files};

const ONE: &str = "projects/-app/one.jsonl";

#[test]
fn every_case_is_archived_and_given_back_identical() {
    let home = Home::new();
    for (name, content) in files(Path::new(CASES)) {
        match name.split('-').next().unwrap() {
            "claude" => {
                home.put(&format!("projects/-app/{}", name.replace("claude-side/", "")), content)
            }
            "codex" => home.put(&format!("sessions/2026/09/01/{name}"), content),
            "pi" => home.put(&format!("sessions/--app--/{name}"), content),
            _ => {}
        }
    }
    let sources = files(&home.path("tool"));
    let transcripts = sources.keys().filter(|name| name.ends_with(".jsonl")).count() as u64;
    assert!(transcripts > 30);
    assert_eq!(home.archive(), [transcripts, 0, 0, 0]);
    assert!(files(&home.path("tool")) == sources);
    home.assert_restores();

    // Without its caches, an archive finds the same sessions again, and adds nothing.
    let sessions = home.sessions();
    home.delete_caches();
    assert_eq!((home.archive(), home.sessions()), ([0, transcripts, 0, 0], sessions));
}

#[test]
fn a_second_run_and_a_vanished_source_change_no_file() {
    let home = Home::new();
    home.put_side_case("projects/-app");
    home.put("sessions/--notes--/x.jsonl", PI);
    assert_eq!(home.archive(), [3, 0, 0, 0]);
    let inodes =
        || {
            let names = files(&home.path("store")).into_iter();
            Vec::from_iter(names.map(|(name, bytes)| {
                (home.path("store").join(name).metadata().unwrap().ino(), bytes)
            }))
        };
    let before = inodes();
    assert_eq!(home.archive(), [0, 3, 0, 0]);
    fs::remove_dir_all(home.path("tool/projects")).unwrap();
    assert_eq!(home.archive(), [0, 1, 0, 0]);
    assert!(inodes() == before);
}

#[test]
fn subagents_and_side_files_come_with_their_session_and_are_kept_up_to_date() {
    let home = Home::new();
    home.put_side_case("projects/-app");
    home.archive();
    assert_eq!(home.sessions(), ["S1", "S1.agent-z9"]);
    assert_eq!(home.store.read_meta("S1.agent-z9").unwrap().spawned_by()[0].as_str(), "S1");
    assert_eq!(home.prompts("S1.agent-z9"), ["SUBTASK"]);

    home.put("projects/-app/S1/tool-results/big.txt", "changed");
    home.put("projects/-app/S1/subagents/agent-z9.meta.json", [0xff, 0]);
    assert_eq!(home.archive(), [1, 1, 0, 0]);
    home.assert_restores();
}

#[test]
fn an_import_takes_the_side_folder_too_and_warns_if_a_saved_result_is_not_in_it() {
    let home = Home::new();
    home.put_side_case("a");
    home.put("b/S1.jsonl", case("claude-side/S1"));
    let import = |session, name| {
        let (input, mut heard) = (Input::open(home.source(name)).unwrap(), Heard::default());
        let outcome = Importer::new().import(&home.store, session, input, &mut heard).unwrap();
        (outcome.subagents, outcome.side_files, heard.warnings)
    };
    assert_eq!(import("s", "a/S1.jsonl"), (1, 1, String::new()));
    assert_eq!(import("s", "a/S1.jsonl"), (0, 0, String::new()));
    assert_eq!(home.sessions(), ["s", "s.agent-z9"]);
    let warning = "line 5 names a saved result that is not beside the transcript\n";
    assert_eq!(import("t", "b/S1.jsonl"), (0, 0, warning.to_owned()));
}

#[test]
fn nothing_outside_a_side_folder_is_read_through_it() {
    let home = Home::new();
    fs::write(home.path("secret.txt"), "SECRET").unwrap();
    let named = case("claude-side/S1").replace(
        "/home/dev/.claude/projects/app/S1/tool-results/big.txt",
        home.path("secret.txt").to_str().unwrap(),
    );
    home.put("S1.jsonl", named);
    symlink(home.path("secret.txt"), home.source("S1/tool-results/secret.txt")).unwrap();
    symlink(home.path(""), home.source("S1/subagents")).unwrap();
    let mut heard = Heard::default();
    assert_eq!(home.archive_with(&mut heard), [1, 0, 2, 0]);
    assert_eq!(heard.warnings.matches("is not followed").count(), 2, "{}", heard.warnings);
    assert!(heard.warnings.contains("line 5 names a saved result"));
    assert!(
        files(&home.path("store"))
            .values()
            .all(|file| !String::from_utf8_lossy(file).contains("SECRET"))
    );
}

#[test]
fn a_large_file_that_grew_is_read_on_unless_anything_before_has_changed() {
    let (padding, edited) = ("x".repeat(4000), "y".repeat(4000));
    let mut prompts = vec![&*padding; 1000];
    let home = Home::new();
    home.put(ONE, chat("one", &prompts));
    home.archive();
    let (len, read) = (chat("one", &prompts).len(), home.store.bytes_read());
    prompts.push("the last");
    home.grow(ONE, &chat("one", &prompts)[len..]);
    assert_eq!(home.archive(), [1, 0, 0, 0]);
    // Opening a session checks its tail. Comparing the lines would read it several times more.
    let size = home.store.reader("one").unwrap().size().unwrap();
    assert!(home.store.bytes_read() - read < 2 * size);

    let at_once = Home::new();
    at_once.put(ONE, chat("one", &prompts));
    at_once.archive();
    assert!(home.stored("one") == at_once.stored("one"));

    // The edit is made in place and keeps the length, and the file grows before the next run.
    prompts[500] = &edited;
    prompts.push("one more");
    home.put(ONE, chat("one", &prompts));
    home.archive();
    assert!(home.prompts("one") == prompts);
    home.assert_restores();
}

#[test]
fn a_file_that_is_being_written_is_kept_as_far_as_it_goes() {
    let (home, whole) = (Home::new(), chat("one", &["first", "second"]));
    let first_line = whole.find('\n').unwrap();
    home.put(ONE, &whole[..20]);
    assert_eq!(home.archive(), [0, 0, 1, 0]);
    for len in
        [first_line, first_line + 1, first_line + 30, whole.len() - 9, whole.len() - 1, whole.len()]
    {
        home.put(ONE, &whole[..len]);
        assert_eq!(home.archive()[3], 0);
        home.assert_restores();
    }
    assert_eq!(
        (home.sessions(), home.prompts("one")),
        (vec!["one".into()], vec!["first".into(), "second".into()])
    );
}

#[test]
fn one_bad_file_stops_no_other_and_each_is_named() {
    let home = Home::new();
    let packed = zstd::encode_all(CODEX.as_bytes(), 3).unwrap();
    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for _ in 0..300 {
        bomb.write_all(&vec![b'\n'; 1 << 20]).unwrap();
    }
    home.put("bomb.jsonl.zst", bomb.finish().unwrap());
    home.put("cut.jsonl.zst", &packed[..packed.len() / 2]);
    home.put("utf16.jsonl", Vec::from_iter(PI.encode_utf16().flat_map(u16::to_le_bytes)));
    home.put("good.jsonl", CLAUDE);
    home.put("events.jsonl", EVENTS);
    home.put("other-tool.jsonl", case("not-pi"));
    home.put("empty.jsonl", "");
    home.put("README.md", "# Notes");
    symlink(home.path("tool"), home.source("deep/loop")).unwrap();
    symlink("self.jsonl", home.source("self.jsonl")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(home.source("socket.jsonl")).unwrap();

    let mut heard = Heard::default();
    assert_eq!(home.archive_with(&mut heard), [1, 0, 7, 3]);
    heard.failures.sort();
    let failures = [
        ("bomb.jsonl.zst", "too_large"),
        ("cut.jsonl.zst", "io"),
        ("utf16.jsonl", "invalid_event"),
    ];
    assert_eq!(heard.failures, failures.map(|(name, code)| (name.to_owned(), code)));
    for name in ["deep/loop: ", "self.jsonl: ", "socket.jsonl: "] {
        assert!(heard.warnings.contains(name), "{}", heard.warnings);
    }
    assert_eq!(home.sessions().len(), 1);
}

#[test]
fn a_name_that_something_else_has_is_left_alone() {
    let home = Home::new();
    home.store.open("one", Options::default()).unwrap().append(json!({"note": 1})).unwrap();
    fs::create_dir_all(home.path("store/one.2/not-a-session")).unwrap();
    home.put(ONE, chat("one", &["first"]));
    home.put("odd.jsonl", chat("../user:42/é", &["first"]));
    assert_eq!(home.archive(), [2, 0, 0, 0]);
    assert_eq!(home.sessions(), ["_user_42__", "one", "one.3"]);
    assert_eq!(home.stored("one").lines().count(), 1);
}

#[test]
fn a_picture_is_one_file_however_many_lines_and_sessions_have_it() {
    let home = Home::new();
    home.put("a.jsonl", case("codex-picture-copies"));
    // Some are archived side by side, and some after the first has been published.
    for number in 1..100 {
        home.put(
            &format!("{number}.jsonl"),
            case("codex-picture-copies").replace("thread-1", &format!("id{number}")),
        );
    }
    home.archive();
    let stored = files(&home.path("store"));
    let blobs = stored.keys().filter(|name| name.contains("/blobs/"));
    let inodes =
        Vec::from_iter(blobs.map(|name| home.path("store").join(name).metadata().unwrap().ino()));
    assert_eq!(inodes, [inodes[0]; 100]);
    assert!(home.stored(&home.sessions()[0]).len() < case("codex-picture-copies").len() / 5);
    home.assert_restores();
}

#[test]
fn a_run_removes_the_half_made_session_that_a_killed_one_left() {
    let (home, left) = (Home::new(), "store/.aside~7/session/journal");
    home.put(ONE, chat("one", &["first"]));
    for counts in [[1, 0, 0, 0], [0, 1, 0, 0]] {
        fs::create_dir_all(home.path(left)).unwrap();
        fs::write(home.path(left).join("000001.jsonl"), "{").unwrap();
        assert_eq!(home.archive(), counts);
        assert_eq!(fs::read_dir(home.path("store")).unwrap().count(), 1);
    }
}

#[test]
fn a_session_that_appears_while_its_transcript_is_read_is_not_replaced() {
    /// Archives the same folder a second time, once the first has its draft.
    struct Rival<'a>(&'a Home, bool);
    impl Sink for Rival<'_> {
        fn warning(&mut self, _: Warning) {
            if std::mem::take(&mut self.1) {
                assert_eq!(self.0.archive(), [1, 0, 0, 0]);
            }
        }
    }
    let home = Home::new();
    // There are more warnings than a worker can send before the sink has taken the first.
    home.put(ONE, chat("one", &["first"]) + &"not JSON\n".repeat(1000));
    assert_eq!(home.archive_with(&mut Rival(&home, true)), [0, 1, 0, 0]);
    assert_eq!(home.sessions(), ["one"]);
    home.assert_restores();
}

#[test]
fn a_watch_takes_in_new_folders_growth_side_files_and_silent_writes_until_it_is_stopped() {
    /// Stops once the sender has gone.
    struct Until(mpsc::Receiver<()>);
    impl Sink for Until {
        fn progress(&mut self, _: Progress) -> ControlFlow<()> {
            match self.0.try_recv() {
                Err(mpsc::TryRecvError::Disconnected) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        }
    }
    let home = Home::new();
    let ((reports, reported), (running, until)) = (mpsc::channel(), mpsc::channel());
    let (store, folder) = (home.store.clone(), home.path("tool/projects"));
    let watch = std::thread::spawn(move || {
        let mut archive = Archive::new(&store, Options::default()).unwrap();
        archive.watch(&[folder], &mut Until(until), |counts| reports.send(counts).unwrap())
    });
    let wait_for = |text: &str| {
        while !(home.sessions() == ["one"] && home.stored("one").contains(text)) {
            reported.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
        }
    };
    assert_eq!(reported.recv().unwrap().imported, 0);
    home.put(ONE, chat("one", &["first"]));
    wait_for("first");
    home.put(ONE, chat("one", &["first", "second"]));
    wait_for("second");
    home.put("projects/-app/one/tool-results/big.txt", "large");
    wait_for("big.txt");
    // No system tells the watched folder of a write through another name. macOS is as silent about a
    // file that is held open.
    fs::hard_link(home.source(ONE), home.path("elsewhere")).unwrap();
    for (count, prompt) in [(3, "third"), (4, "fourth")] {
        let prompts = &["first", "second", "third", "fourth"][..count];
        fs::write(home.path("elsewhere"), chat("one", prompts)).unwrap();
        wait_for(prompt);
    }
    drop(running);
    assert!(matches!(watch.join().unwrap(), Err(Error::Stopped)));
}

#[test]
fn the_start_of_a_line_or_a_side_file_is_not_kept_once_there_is_more() {
    let (home, whole) = (Home::new(), chat("one", &["first", "the key is sk-0123456789"]));
    let cut = whole.find("789").unwrap();
    for len in [cut - 2, cut, whole.len()] {
        home.put(ONE, &whole[..len]);
        home.put("projects/-app/one/tool-results/log.txt", format!("log: {}", &whole[..len]));
        home.archive();
        home.assert_restores();
    }
    assert_eq!(home.store.reader("one").unwrap().blob_files().unwrap().len(), 1);
    let redaction = Redaction::of_pattern("sk-0123456789").unwrap();
    fork(&home.store, "one", "clean", ForkOptions::default(), redaction).unwrap();
    assert!(
        files(&home.path("store/clean"))
            .values()
            .all(|file| !String::from_utf8_lossy(file).contains("sk-"))
    );
}

#[test]
fn a_linked_folder_keeps_the_layout_and_is_one_place_however_it_is_reached() {
    let home = Home::new();
    fs::create_dir(home.path("disk")).unwrap();
    symlink(home.path("disk"), home.source("projects/-app")).unwrap();
    for (prompts, path) in
        [(&["a"][..], "tool/projects/-app"), (&["a", "b"], "disk"), (&["c"], "tool")]
    {
        home.put(ONE, chat("one", prompts));
        home.archive_at(path);
        assert_eq!(home.sessions(), ["one"]);
        assert_eq!(
            home.export_to("one", &prompts.concat()).unwrap(),
            [home.path(&prompts.concat()).join(ONE)]
        );
    }
}

#[test]
fn a_session_is_counted_before_it_is_packed() {
    let home = Home::new();
    home.put("old.jsonl", case("claude-compaction").replace("\"2026-", "\"2020-"));
    home.put("new.jsonl", chat("new", &["This session has no time, and so is not idle"]));
    home.archive();
    let is_counted = |id: &&String| home.path(&format!("store/{id}/usage.cache")).exists();
    let is_packed = |id: &&String| !home.store.reader(id).unwrap().has_plain_records().unwrap();
    let sessions = home.sessions();
    let packed = Vec::from_iter(sessions.iter().filter(is_packed));
    assert_eq!(Vec::from_iter(sessions.iter().filter(is_counted)), packed);

    let (counter, session) =
        (Counter::new(GroupBy::Model), [home.store.reader(packed[0]).unwrap()]);
    let rows = counter.count(&session).rows;
    assert!(!rows.is_empty());
    assert_eq!(rows, counter.check_all(true).count(&session).rows);
}

#[test]
fn a_session_that_is_being_written_takes_no_import() {
    let home = Home::new();
    home.put("a.jsonl", chat("a", &["One"]));
    home.archive();
    home.put("a.jsonl", chat("a", &["One", "Two"]));
    let _writer = home.store.open("a", Options::default().exclusive(true)).unwrap();
    let input = Input::open(home.source("a.jsonl")).unwrap();
    let error = Importer::new().import(&home.store, "a", input, &mut ()).unwrap_err();
    assert_eq!(error.code(), "journal_locked");
}

#[test]
fn a_side_file_that_fails_stops_no_other_in_an_import_or_an_archive() {
    let home = Home::new();
    home.put("a.jsonl", chat("a", &["One"]));
    home.put("a/tool-results/2.txt", "small");
    let too_large = fs::File::create(home.source("a/tool-results/1.txt")).unwrap();
    too_large.set_len(2 << 30).unwrap();

    let input = Input::open(home.source("a.jsonl")).unwrap();
    let error = Importer::new().import(&home.store, "named", input, &mut ()).unwrap_err();
    assert!(matches!(error, Error::InFile { path, .. } if path.ends_with("1.txt")));
    // The archive tries the file again in each run.
    assert_eq!([home.archive()[3], home.archive()[3]], [1, 1]);
    for session in ["named", "a"] {
        assert!(home.stored(session).contains("tool-results/2.txt"), "{session}");
    }
}
