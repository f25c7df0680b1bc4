//! Ending what an interruption left open, and leaving alone what should go on.

use journal_checkpoint::folds::{Context, Outcome, Transcript, TurnStatus};
use journal_checkpoint::{
    AgentEvent, Checkpointer, Content, Journal, Keep, Offset, Options, Projection, Reason,
    close_interrupted, close_interrupted_keeping, decide, interrupted, json, resume,
};

use crate::fixture::Fixture;

/// Starts a turn whose one call waits for an approval, and returns the request.
fn wait_for_approval(journal: &Journal, turn: &str) -> Offset {
    let events = [
        AgentEvent::turn_started(turn, "tidy up"),
        AgentEvent::tool_use(turn, turn, "rm", json!({})),
        AgentEvent::approval_requested(turn, turn, "rm"),
    ];
    journal.append_many(events).unwrap().last()
}

fn outcomes(journal: &Journal) -> Vec<Outcome> {
    resume(journal, &Context).unwrap().state.items.iter().filter_map(|item| item.outcome).collect()
}

#[test]
fn the_work_of_another_open_is_ended_only_once_that_has_gone() {
    let Fixture { store, journal: first, .. } = &Fixture::new(true);
    let second = store.open("s", Options::default()).unwrap();
    second.append(AgentEvent::turn_started("t", "go")).unwrap();
    second.append(AgentEvent::tool_use("t", "c", "ls", json!({}))).unwrap();
    assert!(close_interrupted(first).unwrap().is_empty());
    drop(second);
    assert_eq!(close_interrupted(first).unwrap().calls.len(), 1);
    assert_eq!(outcomes(first), [Outcome::Unknown]);
}

#[test]
fn a_turn_waits_across_restarts_and_is_decided_once() {
    let Fixture { store, journal, dir: _dir } = Fixture::new(true);
    let request = wait_for_approval(&journal, "waits");
    journal.close().unwrap();
    for restart in 0..3 {
        let journal = store.open("s", Options::default()).unwrap();
        let mut view = Projection::resume(&journal, Context).unwrap();
        assert_eq!(view.close_interrupted(&Keep::Waiting).unwrap().turns.len(), restart.min(1));
        assert_eq!(view.interrupted().approvals[0].offset, request);
        view.savepoint(Reason::Manual).unwrap();
        journal.append(AgentEvent::turn_started(&format!("crashes-{restart}"), "")).unwrap();
        journal.close().unwrap();
    }
    let journal = store.open("s", Options::default()).unwrap();
    decide(&journal, request, "allow").unwrap();
    assert_eq!(decide(&journal, request, "deny").unwrap_err().code(), "already_decided");
    assert_eq!(decide(&journal, request.previous(), "deny").unwrap_err().code(), "no_such_request");
    journal.append(AgentEvent::tool_result("waits", "waits", "rm", "gone")).unwrap();
    assert_eq!(outcomes(&journal), [Outcome::Answered]);
}

#[test]
fn a_call_is_not_run_only_if_its_approval_was_never_given() {
    let journal = &Fixture::new(true).journal;
    wait_for_approval(journal, "undecided");
    decide(journal, wait_for_approval(journal, "denied"), "denied").unwrap();
    decide(journal, wait_for_approval(journal, "allowed"), "allow").unwrap();
    close_interrupted(journal).unwrap();
    assert_eq!(outcomes(journal), [Outcome::NotRun, Outcome::NotRun, Outcome::Unknown]);
}

#[test]
fn the_caller_chooses_which_turns_go_on() {
    let journal = &Fixture::new(true).journal;
    let [first, _] = ["a", "b"].map(|turn| {
        let events = [AgentEvent::turn_started(turn, ""), AgentEvent::tool_use(turn, "c", "ls", 1)];
        journal.append_many(events).unwrap().first()
    });
    let counts = |keep| {
        let closed = close_interrupted_keeping(journal, &keep).unwrap();
        (closed.turns.len(), closed.calls.len())
    };
    assert_eq!(
        [Keep::Only(vec![first]), Keep::Turns, Keep::Nothing].map(counts),
        [(1, 1), (0, 1), (1, 0)]
    );
}

#[test]
fn an_unanswered_call_outlives_checkpoints() {
    let start = || AgentEvent::turn_started("t", "go");
    let call = || AgentEvent::tool_use("t", "c", "ls", json!({}));
    let round = AgentEvent::turn_completed("t", json!({})).with("final", false);
    let histories = [
        vec![call()],
        vec![start(), round, call()],
        vec![start(), AgentEvent::error("t", "overloaded"), call()],
        vec![
            start(),
            call(),
            AgentEvent::error("t", "overloaded"),
            AgentEvent::compaction("so far", None),
            AgentEvent::message("t", "on"),
        ],
    ];
    for history in histories {
        let journal = &Fixture::new(true).journal;
        journal.append_many(history).unwrap();
        for content in [Content::BuiltIn("context"), Content::TipOnly { tip: None }] {
            Checkpointer::new(journal).checkpoint("main", content, Reason::Manual).unwrap();
            assert_eq!(interrupted(journal).unwrap().calls.len(), 1);
        }
        assert_eq!(outcomes(journal), [Outcome::Pending]);
        close_interrupted(journal).unwrap();
        assert_eq!(outcomes(journal), [Outcome::Unknown]);
    }
}

#[test]
fn a_retry_ends_nothing() {
    let journal = &Fixture::new(true).journal;
    journal
        .append_many([AgentEvent::turn_started("t", "go"), AgentEvent::retry("t", "429")])
        .unwrap();
    let resumed = resume(journal, &Transcript).unwrap();
    assert_eq!(resumed.interrupted.turns.len(), 1);
    let turn = &resumed.state.turns()[0];
    assert_eq!((turn.status, turn.items.len()), (TurnStatus::Open, 1));
}

#[test]
fn closing_a_journal_frees_it_beside_a_projection() {
    let Fixture { store, journal, dir: _dir } = Fixture::new(true);
    let mut view = Projection::resume(&journal, Context).unwrap();
    let _checkpointer = Checkpointer::new(&journal);
    journal.close().unwrap();
    assert_eq!(store.reader("s").unwrap().writer_pid().unwrap(), None);
    assert_eq!(view.catch_up().unwrap_err().code(), "journal_closed");
}
