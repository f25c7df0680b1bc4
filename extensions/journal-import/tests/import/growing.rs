//! Importing again: after the file grew, after a crash or a stop, and after the session was used.

use std::error::Error as _;
use std::fs;
use std::io::{self, Read};
use std::ops::ControlFlow;

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{
    AgentEvent, ForkOptions, Journal, Offset, Projection, Reason, fork, interrupted, resume,
    undo_turn,
};
use journal_import::{Error, Importer, Input, Progress, Sink};
use serde_json::{Value, json};

use crate::fixture::{CLAUDE, CODEX, EVENTS, Fixture, PI, SAMPLES, head, imported, values};

#[test]
fn a_file_imported_as_it_grows_gives_the_records_of_one_import() {
    for sample in SAMPLES {
        let (fixture, mut start) = (Fixture::new(), 0);
        for (number, line) in (1..).zip(sample.split_inclusive('\n')) {
            let import = |len| fixture.import(&sample.as_bytes()[..start + len]).unwrap();
            let half = import(line.len() / 2);
            assert_eq!((half.waiting_line, half.appended), (Some(number), 0));
            assert_eq!(import(line.len() - 1).new_lines, 1, "a whole object needs no newline");
            assert_eq!(import(line.len()).appended, 0);
            start += line.len();
        }
        assert_eq!(fixture.stored(), imported(sample).stored());
    }
}

#[test]
fn a_power_cut_at_any_record_is_completed_by_the_next_import() {
    for sample in SAMPLES {
        let whole = imported(sample).stored();
        let fixture = imported(head(sample, 1));
        let early_head = fs::read(fixture.path("sessions/s/HEAD")).unwrap();
        for (end, _) in whole.match_indices('\n') {
            for cut in [end + 1, whole.len().min(end + 40)] {
                fs::write(fixture.segment(), &whole.as_bytes()[..cut]).unwrap();
                fs::write(fixture.path("sessions/s/HEAD"), &early_head).unwrap();
                fixture.import(sample).unwrap();
                assert!(fs::read(fixture.segment()).unwrap() == whole.as_bytes(), "cut at {cut}");
            }
        }
    }
}

/// Stops a call once it has read this many bytes.
struct StopAt(u64);

impl Sink for StopAt {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        if progress.bytes >= self.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[test]
fn a_sink_can_stop_any_part_of_a_call_and_the_next_import_completes_it() {
    let (fixture, long) = (Fixture::new(), CODEX.repeat(400));
    let size = long.len() as u64;
    let import = |stop_at| {
        Importer::new().import(&fixture.store, "s", fixture.file(&long), &mut StopAt(stop_at))
    };
    // While the format is recognised.
    assert!(matches!(import(1), Err(Error::Stopped)));
    assert!(!fixture.path("sessions").exists());
    // While lines are stored, and while the stored ones are checked.
    assert!(matches!(import(size * 3 / 4), Err(Error::Stopped)));
    let part = fixture.stored();
    assert!(matches!(import(size / 2), Err(Error::Stopped)));
    assert!(!part.is_empty() && fixture.stored() == part);

    let outcome = import(u64::MAX).unwrap();
    assert!((1..outcome.lines).contains(&outcome.new_lines));
    assert!(fixture.stored() == imported(&long).stored());
    assert!(matches!(fixture.export("s", &mut StopAt(1)), Err(Error::Stopped)));
}

#[test]
fn a_reader_that_fails_keeps_what_was_stored_and_is_the_errors_source() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let (fixture, long) = (Fixture::new(), CODEX.repeat(200));
    let input = Input::from_reader("the socket", long.as_bytes().chain(Broken));
    let error = Importer::new().import(&fixture.store, "s", input, &mut ()).unwrap_err();
    assert!(matches!(error, Error::Incomplete { .. }) && error.is_retryable(), "{error}");
    assert_eq!(error.code(), "io");
    assert!(error.source().and_then(|it| it.source()).unwrap().is::<io::Error>());
    assert_eq!(fixture.import(&long).unwrap().new_lines, 0);
}

#[test]
fn a_fork_that_ends_among_the_records_of_a_line_is_completed() {
    let fixture = imported(PI);
    let last_offset = fixture.reader().high_watermark().unwrap();
    for offset in 1..=last_offset.get() {
        let name = format!("f{offset}");
        fork(&fixture.store, "s", &name, ForkOptions::default().at(offset.into())).unwrap();
        let outcome = Importer::new().import(&fixture.store, &name, fixture.file(PI), &mut ());
        assert_eq!(outcome.unwrap().last_offset, last_offset);
        assert_eq!(fixture.turns(&name), fixture.turns("s"));
    }
}

#[test]
fn an_unfinished_turn_stays_open() {
    let fixture = Fixture::new();
    assert!(fixture.import(head(CLAUDE, 7)).unwrap().open_turn);
    assert_eq!(fixture.checkpoint().unwrap_err().code(), "mid_turn");
    assert_eq!(json!(interrupted(&fixture.reader()).unwrap().calls[0].call_id), "toolu_01");
}

#[test]
fn after_a_turn_is_closed_later_items_go_in_a_new_one() {
    let fixture = imported(head(CLAUDE, 7));
    fixture.close_open_turns();
    fixture.checkpoint().unwrap();
    fixture.open().append(json!({"note": 1})).unwrap();
    fixture.import(head(CLAUDE, 10)).unwrap();
    fixture.import(CLAUDE).unwrap();

    let turns = fixture.turns("s");
    assert_eq!(turns[0]["status"], "canceled");
    assert_eq!((&turns[1]["prompt"], &turns[1]["status"]), (&Value::Null, &json!("completed")));
    let late = &turns[1]["items"][0];
    assert_eq!((&late["type"], &late["name"]), (&json!("tool_result"), &json!("Bash")));
    assert_eq!(fixture.exported_values(), values(CLAUDE));
}

#[test]
fn closing_at_any_line_loses_no_item_and_counts_usage_once() {
    for sample in SAMPLES {
        let whole = imported(sample).summary();
        for lines in 1..sample.lines().count() {
            let fixture = imported(head(sample, lines));
            fixture.close_open_turns();
            fixture.import(sample).unwrap();
            let after = fixture.summary();
            for key in ["usage", "messages", "tool_calls", "errors"] {
                assert_eq!(after[key], whole[key], "{key}, closed after line {lines}");
            }
            for turn in fixture.turns("s").as_array().unwrap() {
                assert!(turn["status"] != "open" && turn["status"] != "implicit", "{turn}");
            }
        }
    }
}

#[test]
fn a_rewind_at_any_line_undoes_no_source_line_and_later_items_get_a_turn() {
    let rewinds: [fn(&Journal, &str); 3] = [
        |journal, _| _ = undo_turn(journal, "main").unwrap(),
        // These two leave the turn that they undo without an end.
        |journal, _| _ = journal.append(AgentEvent::rewind(Offset::ZERO)).unwrap(),
        |journal, id| {
            _ = journal.append(AgentEvent::meta("rewind").with("dropped_turn", id)).unwrap()
        },
    ];
    for (sample, rewind) in SAMPLES.into_iter().flat_map(|it| rewinds.map(|rewind| (it, rewind))) {
        for lines in (1..sample.lines().count()).step_by(3) {
            let fixture = imported(head(sample, lines));
            let before = fixture.turns("s");
            let Some(newest) = before.as_array().unwrap().last() else { continue };
            let journal = fixture.open();
            let save =
                || Projection::resume(&journal, Transcript).unwrap().savepoint(Reason::Manual);
            save().unwrap();
            rewind(&journal, newest["turn_id"].as_str().unwrap());
            save().unwrap();
            journal.close().unwrap();

            fixture.import(sample).unwrap();
            assert_eq!(fixture.import(sample).unwrap().appended, 0);
            assert_eq!(fixture.exported_values(), values(sample));
            let turns = fixture.turns("s");
            assert_eq!(json!(resume(&fixture.reader(), &Transcript).unwrap().state.turns()), turns);
            let stored = values(&fixture.stored());
            for turn in turns.as_array().unwrap() {
                let first = &stored[turn["offset"].as_u64().unwrap() as usize - 1];
                assert_eq!(first["type"], "turn_started", "rewound after line {lines}");
            }
        }
    }
}

#[test]
fn a_file_that_does_not_continue_the_session_is_a_conflict_and_changes_nothing() {
    let (continued, notes) = (imported(head(CLAUDE, 15)), Fixture::new());
    continued.open().append_many(EVENTS.lines()).unwrap();
    notes.open().append_many([json!({"note": 1}), json!({"note": 2})]).unwrap();
    let rewritten = CLAUDE.replace("whole suite", "other suite");
    for (fixture, file, cause) in [
        (imported(head(CLAUDE, 20)), &*rewritten, "line 16 is not the one"),
        (imported(CLAUDE), &head(CLAUDE, 9), "the file has 9 lines"),
        (imported(CLAUDE), &CLAUDE[..20], "no whole line"),
        (imported(CLAUDE), PI, "another format"),
        (notes, CLAUDE, "records that were not imported"),
        (continued, CLAUDE, "a turn that was not imported"),
    ] {
        let before = fixture.files();
        let error = fixture.import(file).unwrap_err();
        assert!(error.code() == "conflict" && error.to_string().contains(cause), "{error}");
        assert!(fixture.files() == before, "{cause}");
    }
}
