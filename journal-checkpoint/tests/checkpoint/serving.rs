//! A harness in a server: approvals, starts, cancels, late replies, steering and retried undos.

use journal_checkpoint::folds::{Context, ContextItemType, ItemType, Transcript};
use journal_checkpoint::{AgentEvent as E, *};
use tempfile::TempDir;

fn open(base: &TempDir) -> Journal {
    crate::store(base).open("s", Options::default()).unwrap()
}

fn session(events: impl IntoIterator<Item = E>) -> (TempDir, Journal) {
    let base = tempfile::tempdir().unwrap();
    let journal = open(&base);
    journal.append_many(events).unwrap();
    (base, journal)
}

fn restart(base: &TempDir, journal: Journal) -> Journal {
    journal.close().unwrap();
    open(base)
}

fn call(id: &str) -> E {
    E::tool_use("t1", id, "rm", json!({})).deferred()
}

/// A turn whose call at offset 2 waits for the request at offset 3.
fn waiting() -> [E; 3] {
    [E::turn_started("t1", "go"), call("c1"), E::approval_requested("t1", "c1", "rm")]
}

fn at(offset: u64) -> Offset {
    Offset::new(offset)
}

fn code<T: std::fmt::Debug>(result: Result<T>) -> &'static str {
    result.unwrap_err().code()
}

/// The context in a few words for each item. A resume must give the same as the full fold.
fn context(journal: &Journal) -> Vec<String> {
    let state = resume(journal, &Context).unwrap().state;
    let full = fold_all(journal, &Context).unwrap().state;
    assert_eq!(json!(state), json!(full));
    let words = state.items.iter().map(|item| {
        let field = |name| item.get(name).map(|it| it.to_text().into_owned());
        match item.item_type {
            ContextItemType::ToolUse => field("call_id"),
            ContextItemType::ToolResult => field("outcome").or_else(|| field("result")),
            _ => field("prompt").or_else(|| field("content")),
        }
    });
    words.map(Option::unwrap).collect()
}

#[test]
fn a_call_starts_only_on_an_explicit_allow() {
    for (word, expected) in [
        ("allow", "ok"),
        ("Approved", "ok"),
        ("deny", "not_allowed"),
        ("block", "not_allowed"),
        ("reject_once", "not_allowed"),
        ("deny: too risky", "invalid_option"),
        ("allow ", "invalid_option"),
        ("", "invalid_option"),
    ] {
        let (_base, journal) = session(waiting());
        let mut turns = Turns::new(&journal);
        assert_eq!(code(turns.start(at(2))), "not_allowed");
        let started = turns.decide(at(3), word, None).and_then(|_| turns.start(at(2)));
        assert_eq!(started.map_or_else(|error| error.code(), |_| "ok"), expected, "{word:?}");
        assert_eq!(turns.interrupted().unwrap().calls[0].not_run, expected != "ok", "{word:?}");
    }
}

#[test]
fn an_approval_in_any_other_form_still_keeps_the_gate_shut() {
    let (start, ask) = (E::turn_started("t1", "go"), E::approval_requested("t1", "c1", "rm"));
    let ask_for_all = E::new("loop", "approval_requested").key("turn_id", "t1");
    let decided = |request, word| E::approval_decided(at(request), word);
    let histories = [
        (2, vec![call("c1"), ask.clone(), decided(3, "maybe later")]),
        (4, vec![ask.clone(), decided(2, "deny"), call("c1")]),
        (2, vec![call("c1"), ask.clone(), ask.clone(), decided(3, "deny"), decided(4, "allow")]),
        (2, vec![call("c1"), ask_for_all.clone()]),
        (2, vec![call("c1"), ask_for_all, decided(3, "deny")]),
    ];
    for (call, events) in histories {
        let (_base, journal) = session([start.clone()]);
        for event in &events {
            journal.append(event.clone()).unwrap();
            Projection::resume(&journal, Context).unwrap().catch_up().unwrap();
        }
        Projection::resume(&journal, Context).unwrap().savepoint(Reason::Manual).unwrap();
        assert_eq!(code(Turns::new(&journal).start(at(call))), "not_allowed", "{events:?}");
    }

    // The user may be asked again.
    let (_base, journal) = session(waiting());
    journal.append_many([decided(3, "deny"), ask, decided(5, "allow")]).unwrap();
    Turns::new(&journal).start(at(2)).unwrap();
}

#[test]
fn a_second_decision_is_told_what_the_first_was() {
    let (_base, journal) = session(waiting());
    let mut turns = Turns::new(&journal);
    let decided = |turns: &mut Turns| match turns.decide(at(3), Decision::Allow, None) {
        Err(Error::AlreadyDecided { decision, .. }) => decision,
        other => panic!("{other:?}"),
    };
    turns.decide(at(3), Decision::Allow, None).unwrap();
    assert_eq!(decided(&mut turns), Some(Decision::Allow));

    turns.undo(Undo::to(at(3))).unwrap();
    let denial = turns.decide(at(3), Decision::Deny, Some("too risky")).unwrap();
    assert_eq!(decided(&mut turns), Some(Decision::Deny));
    assert_eq!(turns.interrupted().unwrap().calls[0].denial, Some(denial));
    assert!(journal.latest().unwrap().get(denial).unwrap().unwrap().line().contains("too risky"));

    turns.undo(Undo::last_turn()).unwrap();
    assert_eq!(decided(&mut turns), None);
}

#[test]
fn of_many_workers_only_one_starts_a_call() {
    let (_base, journal) = session([E::turn_started("t1", "go"), call("c1")]);
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let start =
            || Turns::new(&journal.clone()).start(at(2)).map_or_else(|it| it.code(), |_| "ok");
        Vec::from_iter((0..8).map(|_| scope.spawn(start)))
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    });
    results.sort();
    assert_eq!(results, [["already_started"; 7].as_slice(), &["ok"]].concat());

    let mut turns = Turns::new(&journal);
    journal.append(E::tool_result("t1", "c1", "rm", "done")).unwrap();
    assert_eq!(code(turns.start(at(2))), "already_started");
    assert_eq!(code(turns.start(at(1))), "no_such_call");
    turns.cancel(MAIN_BRANCH, "t1").unwrap();
    assert_eq!(code(turns.start(at(2))), "turn_closed");
    let late = journal.append(call("c2")).unwrap();
    assert_eq!(code(turns.start(late)), "turn_closed");
}

#[test]
fn recovery_through_a_clone_leaves_the_others_work_alone() {
    let (_base, journal) = session([E::turn_started("t1", "go"), call("c1")]);
    assert!(close_interrupted(&journal.clone()).unwrap().is_empty());

    // The worker's last record is neither the first nor the newest of its turn.
    let (base, journal) = session([E::state("model", "m")]);
    let worker = journal.clone();
    journal.clone().append(E::turn_started("t1", "go")).unwrap();
    worker.append(E::message("t1", "On it.")).unwrap();
    journal.clone().append(E::message("t1", "A note from a request.")).unwrap();
    assert!(close_interrupted(&journal).unwrap().is_empty());
    drop(worker);
    // To another open, the clone's work has gone back to the open that it came from.
    assert!(close_interrupted(&open(&base)).unwrap().is_empty());
    assert_eq!(close_interrupted(&journal.clone()).unwrap().turns.len(), 1);
}

#[test]
fn a_turn_that_a_worker_has_taken_up_is_spared_while_the_worker_lives() {
    let base = tempfile::tempdir().unwrap();
    let (worker, keeper) = (open(&base), open(&base));
    let turn = open(&base).append(E::turn_started("t1", "go")).unwrap();
    worker.take_up(turn).unwrap();
    assert!(close_interrupted(&keeper).unwrap().is_empty());
    drop(worker);
    assert_eq!(close_interrupted(&keeper).unwrap().turns.len(), 1);
}

#[test]
fn a_call_that_was_never_started_stays_pending_across_restarts() {
    for keep in [Keep::Turns, Keep::Waiting] {
        let (base, journal) = session(waiting().into_iter().chain([call("c2")]));
        let journal = restart(&base, journal);
        assert!(close_interrupted_keeping(&journal, &keep).unwrap().is_empty());
        decide(&journal, at(3), Decision::Allow).unwrap();
        let journal = restart(&base, journal);
        assert!(close_interrupted_keeping(&journal, &keep).unwrap().is_empty());
        Turns::new(&journal).start(at(4)).unwrap();

        let journal = restart(&base, journal);
        close_interrupted_keeping(&journal, &keep).unwrap();
        assert_eq!(context(&journal), ["go", "c1", "c2", "unknown"]);
        close_interrupted(&journal).unwrap();
        assert_eq!(context(&journal), ["go", "c1", "c2", "unknown", "not_run"]);
    }
}

#[test]
fn a_safe_call_is_handed_back_for_one_more_start() {
    let (base, journal) = session([E::turn_started("t1", "go"), call("safe"), call("unsafe")]);
    let mut turns = Turns::new(&journal);
    turns.start(at(2)).and_then(|_| turns.start(at(3))).unwrap();
    let keep = Keep::TurnsRepeating(vec![at(2)]);
    assert!(close_interrupted_keeping(&journal.clone(), &keep).unwrap().is_empty());
    assert_eq!(code(turns.start(at(2))), "already_started");

    let journal = restart(&base, journal);
    let mut turns = Turns::new(&journal);
    assert_eq!(turns.close_interrupted(&keep).unwrap().calls[0].offset, 3);
    let end = journal.last_offset();
    turns.close_interrupted(&keep).unwrap();
    assert_eq!(journal.last_offset(), end);
    assert!(!turns.interrupted().unwrap().calls[0].not_run);
    turns.start(at(2)).unwrap();
    assert_eq!(code(turns.start(at(2))), "already_started");
}

#[test]
fn a_cancel_answers_each_open_call_and_changes_nothing_the_second_time() {
    let (_base, journal) =
        session(waiting().into_iter().chain([call("c2"), E::reserve("r").key("turn_id", "t1")]));
    journal.append(E::turn_started("t1", "elsewhere").branch("side")).unwrap();
    let mut turns = Turns::new(&journal);
    turns.start(at(4)).unwrap();
    assert_eq!(turns.cancel(MAIN_BRANCH, "t1").unwrap().calls.len(), 2);
    assert_eq!(context(&journal), ["go", "c1", "c2", "not_run", "unknown"]);
    for result in &resume(&journal, &Context).unwrap().state.items[3..] {
        assert!(result.get("result").unwrap().text().contains("user canceled"));
    }
    let (end, open) = (journal.last_offset(), turns.interrupted().unwrap());
    assert_eq!((&*open.turns[0].branch, open.reserves.len(), open.approvals.len()), ("side", 0, 0));
    assert!(turns.cancel(MAIN_BRANCH, "t1").unwrap().is_empty());
    assert_eq!(journal.last_offset(), end);
}

#[test]
fn a_late_reply_is_refused_on_request_and_never_enters_the_context() {
    let reply = || [E::reasoning("t1", "late"), call("c1")];
    type Stop = fn(&mut Turns) -> Result<()>;
    let cancel: Stop = |turns| turns.cancel(MAIN_BRANCH, "t1").map(drop);
    let undo: Stop = |turns| turns.undo(Undo::last_turn()).map(drop);
    for (stops, left) in [(&[cancel][..], &["go"][..]), (&[undo], &[]), (&[cancel, undo], &[])] {
        let (_base, journal) = session([E::turn_started("t1", "go")]);
        let (mut turns, mut view) =
            (Turns::new(&journal), Projection::resume(&journal, Context).unwrap());
        stops.iter().for_each(|stop| stop(&mut turns).unwrap());
        assert_eq!(
            code(turns.append_while_open("t1", reply(), AppendOptions::default())),
            "turn_closed"
        );
        journal.append_many(reply()).unwrap();
        assert_eq!(context(&journal), left);

        // It doesn't block the next undo, and neither does that undo make the context forget.
        journal.append_many([E::turn_started("t2", "next"), E::message("t1", "later")]).unwrap();
        view.savepoint(Reason::Manual).unwrap();
        turns.undo(Undo::last_turn()).unwrap();
        journal.append(E::message("t1", "latest")).unwrap();
        assert_eq!(context(&journal), left);
        assert_eq!(view.catch_up().unwrap().items.len(), left.len());
    }
}

#[test]
fn items_outside_a_turn_that_was_not_stopped_stay_in_the_context() {
    let (_base, journal) = session([
        E::message("greeting", "Hello"),
        E::turn_started("t1", "go"),
        E::turn_completed("t1", json!({})),
        E::message("t1", "The job has finished."),
        E::turn_started("t2", "more"),
    ]);
    let undone = undo_turn(&journal, MAIN_BRANCH).unwrap();
    rewind(&journal, MAIN_BRANCH, undone.redo).unwrap();
    journal.append(E::message("t2", "redone")).unwrap();
    assert_eq!(context(&journal), ["Hello", "go", "The job has finished.", "more", "redone"]);
}

#[test]
fn undoing_an_open_turn_gives_back_the_state_as_it_is_shown() {
    let (_base, journal) =
        session([E::turn_started("t1", "go"), E::turn_completed("t1", json!({}))]);
    let query =
        Query { fold: Some("context"), branch: MAIN_BRANCH, start: Start::NewestGood, to: None };
    let shown = || {
        (
            restore_by_name(&journal, query).unwrap().state.json,
            resume(&journal, &Context).unwrap().state,
        )
    };
    let before = shown();
    journal.append(E::turn_started("t2", "next")).unwrap();
    undo_turn(&journal, MAIN_BRANCH).unwrap();
    assert_eq!(shown(), before);
}

#[test]
fn a_retried_append_succeeds_though_its_own_batch_ended_the_turn() {
    let (base, journal) = session([E::turn_started("t1", "go")]);
    let send = |journal: &Journal, text| {
        let events = [E::message("t1", text), E::turn_completed("t1", json!({}))];
        Turns::new(journal).append_while_open("t1", events, AppendOptions::default().key("k"))
    };
    assert!(!send(&journal, "done").unwrap().is_repeated());
    let journal = restart(&base, journal);
    assert!(send(&journal, "done").unwrap().is_repeated());
    assert_eq!(code(send(&journal, "other")), "conflict");
}

#[test]
fn an_edit_and_resend_is_stored_once_however_often_it_is_sent() {
    let turn = |id| [E::turn_started(id, id), E::turn_completed(id, json!({}))];
    let (base, journal) =
        session([turn("t1"), turn("t2")].concat().into_iter().chain([E::turn_started("t3", "t3")]));
    let edit = |text| Undo::last_turn().key("request-9").then([E::turn_started("t4", text)]);
    let first = Turns::new(&journal).undo(edit("edited")).unwrap();
    assert_eq!((first.offset.get(), first.batch.last().get()), (7, 8));
    journal.append(E::message("t4", "ok")).unwrap();

    let journal = restart(&base, journal);
    let mut view = Projection::resume(&journal, Context).unwrap();
    let again = view.undo(edit("edited")).unwrap();
    assert!(again.batch.is_repeated());
    assert_eq!((again.offset, again.to, again.redo), (first.offset, first.to, first.redo));
    assert_eq!(code(view.undo(edit("something else"))), "conflict");
    assert_eq!(code(view.undo(Undo::last_turn().then(["not JSON"]))), "invalid_event");
    assert_eq!(context(&journal), ["t1", "t2", "edited", "ok"]);
}

#[test]
fn a_message_in_the_middle_of_a_turn_follows_the_reply_that_never_saw_it() {
    let (_base, journal) = session([E::turn_started("t1", "go")]);
    let seen = journal.last_offset();
    journal.append(E::reasoning("t1", "hm").seen_through(seen)).unwrap();
    journal.append(E::injected("t1", "use tabs")).unwrap();
    let call = journal.append(call("c1").seen_through(seen)).unwrap();
    let seen = journal.append(E::tool_result("t1", "c1", "rm", "done")).unwrap();
    journal.append(E::message("t1", "with tabs").seen_through(seen)).unwrap();
    assert_eq!(context(&journal), ["go", "hm", "c1", "done", "use tabs", "with tabs"]);

    journal.append(E::compaction("so far", Some(call))).unwrap();
    assert_eq!(context(&journal), ["hm", "c1", "done", "use tabs", "with tabs"]);
    let transcript = resume(&journal, &Transcript).unwrap().state;
    let [turn] = transcript.turns() else { panic!("{transcript:?}") };
    assert_eq!(
        (turn.items[1].item_type, &turn.items[1].content),
        (ItemType::Injected, &Some("use tabs".into()))
    );
    undo_turn(&journal, MAIN_BRANCH).unwrap();
    assert!(context(&journal).is_empty());
}

#[test]
fn a_copy_keeps_a_steer_in_its_place_and_a_started_call_started() {
    let (base, journal) = session([E::turn_started("t1", "go")]);
    let seen =
        Projection::resume(&journal, Context).unwrap().savepoint(Reason::Manual).unwrap().offset;
    journal.append_many([E::injected("t1", "use tabs"), call("c1").seen_through(seen)]).unwrap();
    Turns::new(&journal).start(at(4)).unwrap();

    let (copy, mut lines) =
        (crate::store(&base).open("copy", Options::default()).unwrap(), EventLines::default());
    for record in journal.read_all(..).unwrap() {
        copy.append_many(lines.line_for(&record)).unwrap();
    }
    assert_eq!(context(&copy), ["go", "c1", "use tabs"]);
    assert_eq!(code(Turns::new(&copy).start(at(3))), "already_started");
}

#[test]
fn an_undo_takes_back_all_of_a_turn_that_was_started_twice() {
    let (_base, journal) = session([
        E::turn_started("t1", "first"),
        E::turn_completed("t1", json!({})),
        E::turn_started("t1", "go"),
        E::message("t1", "ok"),
        E::turn_started("t1", "use tabs"),
        E::turn_completed("t1", json!({})),
    ]);
    assert_eq!(undo_turn(&journal, MAIN_BRANCH).unwrap().to, 2);
    assert!(interrupted(&journal).unwrap().is_empty());
}

#[test]
fn a_compaction_keeps_a_response_whole_wherever_it_cuts() {
    let result = |id| E::tool_result("t1", id, "rm", "done");
    let of_response = |event: E| event.with("response_id", "r2");
    let history = [
        E::turn_started("t1", "go"),
        E::reasoning("t1", "first"),
        E::message("t1", "Look."),
        call("c1"),
        call("c2"),
        result("c1"),
        result("c2"),
        of_response(E::reasoning("t1", "second")),
        of_response(call("c3")),
        result("c3"),
        of_response(call("c4")),
    ];
    let first = ["first", "Look.", "c1", "c2", "done", "done"];
    let second = ["second", "c3", "c4", "done"];
    for keep_from in (2..=11).map(Some).chain([None]) {
        let (_base, journal) = session(history.clone());
        journal.append(E::compaction("so far", keep_from.map(at))).unwrap();
        let kept = if keep_from.is_some_and(|from| from <= 7) { &first[..] } else { &[] };
        assert_eq!(context(&journal), [kept, &second].concat(), "{keep_from:?}");
    }
}

#[test]
fn json_text_can_be_checked_under_our_own_result() {
    let wrap = |text| -> Result<JsonBuf> { Ok(JsonBuf::verbatim(text)?) };
    assert_eq!(code(wrap("{")), "invalid_event");
}
