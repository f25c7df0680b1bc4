//! How much each call reads.

use journal_checkpoint::folds::Summary;
use journal_checkpoint::{
    AgentEvent, Checkpointer, Content, Due, Keep, Offset, Projection, Query, Reason, Start,
    checkpoint, checkpoint_tip_only, close_and_resume_by_name, close_interrupted, interrupted,
    json, restore, restore_by_name, resume,
};

use crate::fixture::{Fixture, Seen};

/// About the size of each of a turn's two large records.
const TEXT_BYTES: usize = 5_000;

/// A session of `turns` turns of about 10 KB, on the main branch.
fn session(turns: usize) -> Fixture {
    let fixture = Fixture::new(true);
    add_turns(&fixture, "main", turns);
    fixture
}

fn add_turns(fixture: &Fixture, branch: &str, turns: usize) -> Offset {
    let text = "x".repeat(TEXT_BYTES);
    let turn = [
        AgentEvent::turn_started("t", &*text),
        AgentEvent::message("t", &*text),
        AgentEvent::turn_completed("t", json!({})),
    ];
    let events = turn.map(|event| event.branch(branch)).into_iter().cycle().take(3 * turns);
    fixture.journal.append_many(events).unwrap().last()
}

/// The most that a call may read for one new turn: it and the recheck, each rounded up by buffers.
const TURN_COST: u64 = 64 << 10;

#[test]
fn a_request_reads_what_is_new_whatever_it_asks_for_and_on_whichever_branch() {
    type Branch = fn(usize) -> String;
    let branches: [Branch; 3] = [|_| "main".into(), |n| format!("{}", n % 7), |n| format!("{n}")];
    for branch_of_turn in branches {
        for (kind, if_due) in (0..5).flat_map(|kind| [(kind, true), (kind, false)]) {
            let fixture = session(100);
            let mut checkpointer = Checkpointer::new(&fixture.journal);
            let mut written = 0;
            let mut turn_and_request = |number| {
                let branch = branch_of_turn(number);
                let tip = add_turns(&fixture, &branch, 1);
                let content = match kind {
                    0 => Content::BuiltIn("transcript"),
                    1 => Content::BuiltIn("summary"),
                    2 => Content::BuiltIn("applied"),
                    3 => Content::External { state: "{}", tip },
                    _ => Content::TipOnly { tip: None },
                };
                let due = match if_due {
                    true => checkpointer.checkpoint_if_due(&branch, content, Reason::Auto),
                    false => {
                        checkpointer.checkpoint(&branch, content, Reason::Auto).map(Due::Written)
                    }
                };
                written += u32::from(matches!(due.unwrap(), Due::Written(_)));
            };
            // The first request has the older records to look through.
            turn_and_request(0);
            let read = fixture.bytes_read_by(|| (1..=20).for_each(&mut turn_and_request));
            assert!(read < 20 * TURN_COST, "kind {kind}, if_due {if_due}: {read}");
            assert!(written > 0);
        }
    }
}

#[test]
fn requests_that_are_refused_do_not_read_the_open_turn_again() {
    let fixture = Fixture::new(true);
    fixture.journal.append(AgentEvent::turn_started("open", "")).unwrap();
    let mut checkpointer = Checkpointer::new(&fixture.journal);
    for _ in 0..50 {
        let tip = add_turns(&fixture, "main", 1);
        let read = fixture.bytes_read_by(|| {
            for content in [Content::BuiltIn("transcript"), Content::External { state: "{}", tip }]
            {
                let error = checkpointer.checkpoint("main", content, Reason::Manual).unwrap_err();
                assert_eq!(error.code(), "mid_turn");
            }
        });
        assert!(read < TURN_COST, "{read}");
    }
}

#[test]
fn no_call_on_an_open_journal_reads_further_back_than_the_last_checkpoint() {
    let fixture = session(200);
    let journal = &fixture.journal;
    let mut view = Projection::resume(journal, Summary).unwrap();
    view.checkpoint(Reason::Manual).unwrap();
    type Call<'a> = (&'a str, &'a mut dyn FnMut(Offset) -> bool);
    let calls: [Call<'_>; _] = [
        ("Projection::checkpoint", &mut |_| view.checkpoint(Reason::Manual).is_ok()),
        ("Projection::resume", &mut |_| Projection::resume(journal, Summary).is_ok()),
        ("resume", &mut |_| resume(journal, &Summary).is_ok()),
        ("restore", &mut |_| restore(journal, &Summary).is_ok()),
        ("interrupted", &mut |_| interrupted(journal).is_ok()),
        ("close_interrupted", &mut |_| close_interrupted(journal).is_ok()),
        ("checkpoint", &mut |tip| {
            checkpoint(journal, &Seen(1), &vec![], tip, Reason::Auto).is_ok()
        }),
        ("tip only", &mut |_| checkpoint_tip_only(journal, "main", None, Reason::Auto).is_ok()),
    ];
    for (name, call) in calls {
        let tip = add_turns(&fixture, "main", 1);
        let read = fixture.bytes_read_by(|| assert!(call(tip)));
        assert!(read < TURN_COST, "{name}: {read}");
        Projection::resume(journal, Summary).unwrap().checkpoint(Reason::Manual).unwrap();
    }
}

#[test]
fn a_restore_checks_the_end_of_the_journal_once_and_reads_its_tail_once() {
    for content in [Content::BuiltIn("summary"), Content::External { state: "{}", tip: 300.into() }]
    {
        let fixture = session(100);
        Checkpointer::new(&fixture.journal).checkpoint("main", content, Reason::Manual).unwrap();
        let before_tail = fixture.journal.size().unwrap();
        add_turns(&fixture, "main", 200);
        fixture.journal.append(AgentEvent::turn_started("open", "")).unwrap();
        let Fixture { store, journal, .. } = &fixture;
        let tail = journal.size().unwrap() - before_tail;
        let slack = tail / 5;

        let read_all_of = |state: journal_checkpoint::NamedState| {
            assert!(state.tail.is_none_or(|tail| tail.records().count() > 600));
        };
        let read = fixture.bytes_read_by(|| {
            read_all_of(
                close_and_resume_by_name(journal, None, "main", &Keep::Nothing).unwrap().state,
            );
        });
        assert!(read < tail + slack, "{read} for a tail of {tail}");

        let (store, _dir) = (store.clone(), fixture.dir);
        fixture.journal.close().unwrap();
        let reader = store.reader("s").unwrap();
        let start = store.bytes_read();
        reader.view().unwrap();
        let check = store.bytes_read() - start;
        for start in [Start::Newest, Start::NewestGood] {
            let (query, before) =
                (Query { fold: None, branch: "main", start, to: None }, store.bytes_read());
            read_all_of(restore_by_name(&reader, query).unwrap().state);
            let read = store.bytes_read() - before;
            assert!(
                read < check + tail + slack,
                "{read} for a check of {check} and a tail of {tail}"
            );
        }
    }
}

#[test]
fn a_transcript_that_cannot_fit_is_given_up_on_early_and_not_folded_again() {
    let fixture = Fixture::new(false);
    let megabyte = "x".repeat(1 << 20);
    for _ in 0..50 {
        fixture.turn(&megabyte);
    }
    let mut checkpointer = Checkpointer::new(&fixture.journal);
    let mut ask = || {
        let due =
            checkpointer.checkpoint_if_due("main", Content::BuiltIn("transcript"), Reason::Auto);
        assert!(matches!(due, Ok(Due::Skipped(why)) if why.to_string().contains("64 MiB")));
    };
    // All of it backward, in search of a checkpoint, and then forward as far as the limit.
    let read = fixture.bytes_read_by(&mut ask) >> 20;
    let whole =
        fixture.bytes_read_by(|| fixture.journal.latest().unwrap().records(..).count()) >> 20;
    assert!(read < 100 + whole * 3 / 4, "{read} MiB, where a pass forward reads {whole}");
    fixture.turn("more");
    assert!(fixture.bytes_read_by(&mut ask) < TURN_COST);
}
