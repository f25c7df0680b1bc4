//! Rewinds: what they refuse, what they end, and what they cost.

use journal_checkpoint::folds::{Context, Summary};
use journal_checkpoint::{
    AgentEvent, Checkpointer, Content, Offset, OnBranch, Options, Projection, Reason, interrupted,
    resume, rewind, undo_turn,
};

use crate::fixture::{Everything, Fixture};
use crate::fs;

#[test]
fn undo_and_redo_change_the_state_but_not_what_was_spent() {
    let fixture = Fixture::new(true);
    let journal = &fixture.journal;
    fixture.turn("kept");
    journal.append(AgentEvent::turn_started("open", "taken back")).unwrap();
    journal.append(AgentEvent::reserve("r")).unwrap();
    let mut view = Projection::resume(journal, Everything).unwrap();
    let undone = view.undo_turn().unwrap();
    assert_eq!(view.state(), &[1, 2, 3, 5]);
    let closer = journal.latest().unwrap().get(undone.offset.previous()).unwrap().unwrap();
    assert_eq!(closer.event_type().unwrap(), "turn_canceled");
    assert_eq!((view.interrupted().turns.len(), view.interrupted().reserves.len()), (0, 1));
    assert_eq!(resume(journal, &Summary).unwrap().state.turns, 2);

    view.rewind(undone.redo).unwrap();
    assert_eq!(view.state(), &[1, 2, 3, 4, 5]);
    assert_eq!(interrupted(journal).unwrap().turns.len(), 1);
    view.rewind(Offset::ZERO).unwrap();
    assert_eq!(view.undo_turn().unwrap_err().code(), "nothing_to_undo");
}

#[test]
fn a_rewind_to_nowhere_or_to_another_branch_is_refused() {
    let fixture = Fixture::new(true);
    fixture.turn("a");
    let elsewhere = fixture.journal.append(AgentEvent::message("t", "b").branch("alt")).unwrap();
    for to in [elsewhere, elsewhere.next(), Offset::new(u64::MAX)] {
        assert_eq!(rewind(&fixture.journal, "main", to).unwrap_err().code(), "invalid_rewind");
    }
    assert_eq!(fixture.journal.last_offset(), elsewhere);
}

#[test]
fn a_stored_bad_rewind_is_reported_until_a_valid_one_passes_over_it() {
    for to in ["4", "5", "99", "-1"] {
        let fixture = Fixture::new(false);
        let good = fixture.turn("a");
        fixture.journal.append(AgentEvent::message("t", "b").branch("alt")).unwrap();
        fixture.journal.append(AgentEvent::meta("unwind").with("to", 0)).unwrap();
        let (segment, Fixture { store, journal, dir: _dir }) =
            (fixture.path("journal/000001.jsonl"), fixture);
        journal.close().unwrap();
        let text = fs::read_to_string(&segment).unwrap();
        let text = text.replace("unwind", "rewind").replace(r#""to":0"#, &format!(r#""to":{to}"#));
        fs::write(segment, text).unwrap();

        let journal = store.open("s", Options::default()).unwrap();
        let error = resume(&journal, &Everything).unwrap_err();
        assert_eq!((error.code(), error.offset()), ("invalid_rewind", Some(5.into())));
        let content = Content::External {
            state: "{}",
            tip: journal.append(AgentEvent::message("t", "c")).unwrap(),
        };
        let saved = Checkpointer::new(&journal).savepoint("main", content, Reason::Manual);
        assert_eq!(saved.unwrap_err().code(), "invalid_rewind");
        rewind(&journal, "main", good).unwrap();
        assert_eq!(resume(&journal, &Everything).unwrap().state, [1, 2, 3]);
    }
}

#[test]
fn a_state_as_of_an_undone_record_is_not_saved() {
    let fixture = Fixture::new(true);
    let [kept, undone] = ["a", "b"].map(|text| fixture.turn(text));
    undo_turn(&fixture.journal, "main").unwrap();
    let save = |tip| {
        let content = Content::External { state: "{}", tip };
        Checkpointer::new(&fixture.journal).checkpoint("main", content, Reason::Manual)
    };
    assert_eq!(save(undone).unwrap_err().code(), "invalid_tip");
    assert_eq!(save(kept).unwrap().through, Some(kept));
}

#[test]
fn an_undo_reads_no_more_after_many() {
    let fixture = Fixture::new(true);
    fixture.turn("kept");
    let mut view = Projection::resume(&fixture.journal, Context).unwrap();
    let mut undo_many = |count| {
        fixture.bytes_read_by(|| {
            for _ in 0..count {
                fixture.turn(&"x".repeat(5000));
                drop(view.save_if_due().unwrap());
                view.undo_turn().unwrap();
            }
        })
    };
    let [first, _, last] = [20, 200, 20].map(&mut undo_many);
    assert!(last < 3 * first, "{first} bytes, and later {last}");
    assert_eq!(view.state().items.len(), 2);
}

#[test]
fn an_undo_without_a_projection_reads_no_more_after_many() {
    for content in [None, Some(Content::BuiltIn("context"))] {
        let fixture = Fixture::new(true);
        fixture.turn("kept");
        let mut checkpointer = Checkpointer::new(&fixture.journal);
        let mut undo_many = |count| {
            fixture.bytes_read_by(|| {
                for _ in 0..count {
                    fixture.turn(&"x".repeat(20_000));
                    if let Some(content) = content {
                        checkpointer.checkpoint("main", content, Reason::Auto).unwrap();
                    }
                    undo_turn(&fixture.journal, "main").unwrap();
                }
            })
        };
        let [_, first, _, last] = [20, 20, 140, 20].map(&mut undo_many);
        assert!(last < 2 * first, "{first} bytes, and later {last}");
    }
}

#[test]
fn a_turn_is_not_undone_alone_if_another_went_on_meanwhile() {
    let fixture = Fixture::new(true);
    fixture.journal.append(AgentEvent::turn_started("waits", "")).unwrap();
    fixture.turn("between");
    let ran = fixture.journal.append(AgentEvent::tool_result("waits", "c", "rm", "gone")).unwrap();
    let error = undo_turn(&fixture.journal, "main").unwrap_err();
    assert_eq!((error.code(), error.offset()), ("turns_overlap", Some(ran)));
    assert_eq!(
        rewind(&fixture.journal, "mian", Offset::ZERO).unwrap_err().code(),
        "nothing_to_undo"
    );
}

#[test]
fn passing_over_undone_savepoints_costs_no_search_for_each() {
    let fixture = Fixture::new(true);
    let journal = &fixture.journal;
    let mut view = Projection::resume(journal, Everything).unwrap();
    let ends = Vec::from_iter((0..60).map(|_| {
        let end = fixture.turn(&"x".repeat(10_000));
        view.savepoint(Reason::Manual).unwrap();
        end
    }));
    for &end in ends[10..].iter().rev() {
        journal.append(AgentEvent::rewind(end)).unwrap();
        view.savepoint(Reason::Manual).unwrap();
    }
    journal.append(AgentEvent::rewind(ends[0])).unwrap();
    let read = fixture
        .bytes_read_by(|| assert_eq!(resume(journal, &Everything).unwrap().state, [1, 2, 3]));
    assert!(read < 2 * journal.size().unwrap(), "{read} of {}", journal.size().unwrap());
}

#[test]
fn an_undo_reads_no_more_after_many_in_a_row() {
    for by_name in [false, true] {
        let fixture = Fixture::new(true);
        let journal = &fixture.journal;
        let mut view = Projection::resume(journal, Context).unwrap();
        for _ in 0..400 {
            journal.append(AgentEvent::compaction("so far", None)).unwrap();
            fixture.turn(&"x".repeat(2000));
            drop(view.save_if_due().unwrap());
        }
        let mut checkpointer = Checkpointer::new(journal);
        let mut undo = || match by_name {
            false => assert!(view.undo_turn().is_ok()),
            true => {
                undo_turn(journal, "main").unwrap();
                let content = Content::BuiltIn("context");
                drop(checkpointer.savepoint_if_due("main", content, Reason::Auto).unwrap());
            }
        };
        let undo_many = |count| fixture.bytes_read_by(|| (0..count).for_each(|_| undo()));
        let [_, first, _, last] = [20, 20, 330, 20].map(undo_many);
        assert!(last < 2 * first, "{first} bytes, and later {last}");
        assert_eq!(view.catch_up().unwrap().items.len(), 0);
    }
}

#[test]
fn no_reserve_and_no_other_branch_is_skipped_with_the_undone_records() {
    for spared in [AgentEvent::reserve("r"), AgentEvent::turn_started("t", "").branch("alt")] {
        let fixture = Fixture::new(true);
        let kept = fixture.turn("kept");
        let mut view = Projection::resume(&fixture.journal, Everything).unwrap();
        for turn in 0..40 {
            fixture.journal.append_many((turn == 20).then(|| spared.clone())).unwrap();
            fixture.turn("undone");
            view.savepoint(Reason::Manual).unwrap();
        }
        fixture.journal.append(AgentEvent::rewind(kept)).unwrap();
        let open = interrupted(&fixture.journal).unwrap();
        assert_eq!(open.reserves.len() + open.turns.len(), 1);
        assert_eq!(view.catch_up().unwrap().len(), 3 + open.reserves.len());
    }
}

#[test]
fn skipping_one_branchs_undone_records_leaves_anothers_path_whole() {
    let fixture = Fixture::new(true);
    let journal = &fixture.journal;
    let on_alt = |event: AgentEvent| journal.append(event.branch("alt")).unwrap();
    let start = on_alt(AgentEvent::turn_started("t", "kept"));
    let mut view = Projection::resume(journal, Everything).unwrap();
    for _ in 0..20 {
        fixture.turn("undone");
    }
    view.savepoint(Reason::Manual).unwrap();
    journal.append(AgentEvent::rewind(Offset::ZERO)).unwrap();
    let message = on_alt(AgentEvent::message("t", "kept"));
    on_alt(AgentEvent::message("t", "undone"));
    on_alt(AgentEvent::rewind(message));
    let resumed = resume(journal, &OnBranch(Everything, "alt".into())).unwrap();
    assert_eq!(resumed.state, [start.get(), message.get()]);
    assert_eq!(resumed.interrupted.turns.len(), 1);
}

#[test]
fn an_undo_that_is_stored_succeeds_though_the_save_after_it_fails() {
    let fixture = Fixture::new(true);
    let long = "x".repeat(400_000);
    let ends = [&long, "second", "third"].map(|text| fixture.turn(text));
    // No snapshot can be stored while a file has the name of their folder.
    let _ = fs::remove_dir(fixture.path("snapshots"));
    fs::write(fixture.path("snapshots"), "").unwrap();

    let mut view = Projection::resume(&fixture.journal, Context).unwrap();
    assert_eq!(view.undo_turn().unwrap().to, ends[1]);
    assert_eq!(view.state().items.len(), 4);
    view.rewind(ends[0]).unwrap();
    assert_eq!(view.state().items.len(), 2);
    assert!(view.save_if_due().is_err());
}
