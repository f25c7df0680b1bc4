//! Two handles that start, decide, cancel, undo and retry in any order, against a model.

use std::collections::BTreeMap;

use journal_checkpoint::folds::{Context, ContextItemType};
use journal_checkpoint::{AgentEvent as E, *};
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Clone, Debug)]
enum Step {
    Prompt,
    /// A reply with one call, for any turn that there has been.
    Reply {
        turn: Index,
        needs_approval: bool,
        is_checked: bool,
    },
    Decide(Index, Decision),
    Start(Index),
    Answer(Index),
    Steer(Index),
    Cancel(Index),
    Edit,
    RetryEdit(Index),
    Recover {
        repeats: bool,
    },
    Save,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let (index, decision) =
        (any::<Index>, prop_oneof![2 => Just(Decision::Allow), 1 => Just(Decision::Deny)]);
    prop_oneof![
        2 => Just(Step::Prompt),
        5 => any::<(Index, bool, bool)>()
            .prop_map(|(turn, needs_approval, is_checked)| Step::Reply { turn, needs_approval, is_checked }),
        3 => (index(), decision).prop_map(|(call, decision)| Step::Decide(call, decision)),
        6 => index().prop_map(Step::Start),
        1 => index().prop_map(Step::Answer),
        1 => index().prop_map(Step::Steer),
        1 => index().prop_map(Step::Cancel),
        1 => Just(Step::Edit),
        1 => index().prop_map(Step::RetryEdit),
        2 => any::<bool>().prop_map(|repeats| Step::Recover { repeats }),
        1 => Just(Step::Save),
        1 => Just(Step::Restart),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum TurnState {
    Open,
    Canceled,
    Undone,
}

#[derive(Debug)]
struct Turn {
    state: TurnState,
    /// Which of the two handles have worked on it since the last restart.
    workers: [bool; 2],
    steers: usize,
}

#[derive(Debug)]
struct Call {
    turn: usize,
    offset: Offset,
    needs_approval: bool,
    decision: Option<Decision>,
    was_started: bool,
    is_running: bool,
    outcome: Option<&'static str>,
}

struct World {
    base: tempfile::TempDir,
    handles: Vec<(Journal, Turns)>,
    turns: Vec<Turn>,
    calls: Vec<Call>,
    /// The turn that each edit began, and where its rewind is.
    edits: Vec<(usize, Offset)>,
}

fn code<T>(result: &Result<T>) -> &'static str {
    result.as_ref().map_or_else(Error::code, |_| "ok")
}

/// One of the newest few, since those are the ones that race.
fn recent(index: &Index, len: usize) -> Option<usize> {
    (len > 0).then(|| len - 1 - index.index(len.min(3)).saturating_sub(index.index(2)))
}

fn edit(turn: usize) -> Undo {
    Undo::last_turn()
        .key(format!("edit-{turn}"))
        .then([E::turn_started(&turn.to_string(), "edited")])
}

impl World {
    fn restart(&mut self) {
        self.handles.clear();
        let first = crate::store(&self.base)
            .open("s", Options::default().durability(Durability::Batched))
            .unwrap();
        for journal in [first.clone(), first] {
            let turns = Turns::new(&journal);
            self.handles.push((journal, turns));
        }
        self.turns.iter_mut().for_each(|turn| turn.workers = [false; 2]);
    }

    fn begin_turn(&mut self, handle: usize) {
        self.turns.push(Turn {
            state: TurnState::Open,
            workers: [handle == 0, handle == 1],
            steers: 0,
        });
    }

    fn take(&mut self, handle: usize, step: &Step) -> Option<()> {
        let (journal, turns) = &mut self.handles[handle];
        let open_turn = self.turns.iter().position(|turn| turn.state == TurnState::Open);
        let options = AppendOptions::default();
        match step {
            Step::Prompt if open_turn.is_none() => {
                journal.append(E::turn_started(&self.turns.len().to_string(), "go")).unwrap();
                self.begin_turn(handle);
            }
            Step::Prompt => {}
            &Step::Reply { turn, needs_approval, is_checked } => {
                let turn = recent(&turn, self.turns.len())?;
                let (id, call) = (turn.to_string(), format!("c{}", journal.last_offset()));
                let mut events = vec![E::tool_use(&id, &call, "rm", json!({})).deferred()];
                events.extend(needs_approval.then(|| E::approval_requested(&id, &call, "rm")));
                let stored = match is_checked {
                    true => turns.append_while_open(&id, events, options),
                    false => journal.append_many(events).map_err(Error::from),
                };
                if open_turn == Some(turn) {
                    let (offset, decision, outcome) = (stored.unwrap().first(), None, None);
                    let (was_started, is_running) = (false, false);
                    self.calls.push(Call {
                        turn,
                        offset,
                        needs_approval,
                        decision,
                        was_started,
                        is_running,
                        outcome,
                    });
                    self.turns[turn].workers[handle] = true;
                } else {
                    assert_eq!(code(&stored), if is_checked { "turn_closed" } else { "ok" });
                }
            }
            Step::Decide(index, decision) => {
                let index = recent(index, self.calls.len())?;
                let call = Some(&mut self.calls[index]).filter(|call| call.needs_approval)?;
                let is_live = self.turns[call.turn].state != TurnState::Undone;
                match turns.decide(call.offset.next(), decision, None) {
                    Ok(_) => assert_eq!(
                        (open_turn, call.decision.replace(*decision)),
                        (Some(call.turn), None)
                    ),
                    Err(Error::AlreadyDecided { decision, .. }) => {
                        assert!(call.decision.is_some() || !is_live);
                        assert_eq!(decision, call.decision.filter(|_| is_live));
                    }
                    Err(error) => panic!("{error}"),
                }
            }
            Step::Start(index) => {
                let index = recent(index, self.calls.len())?;
                let call = &mut self.calls[index];
                let expected = match call {
                    _ if open_turn != Some(call.turn) => "turn_closed",
                    Call { is_running: true, .. } | Call { outcome: Some(_), .. } => {
                        "already_started"
                    }
                    Call {
                        needs_approval: true, decision: None | Some(Decision::Deny), ..
                    } => "not_allowed",
                    _ => "ok",
                };
                assert_eq!(code(&turns.start(call.offset)), expected);
                if expected == "ok" {
                    (call.was_started, call.is_running) = (true, true);
                    self.turns[call.turn].workers[handle] = true;
                }
            }
            Step::Answer(index) => {
                let index = recent(index, self.calls.len())?;
                let call = Some(&mut self.calls[index])
                    .filter(|it| it.is_running && open_turn == Some(it.turn))?;
                let open = turns
                    .interrupted()
                    .unwrap()
                    .calls
                    .into_iter()
                    .find(|it| it.offset == call.offset);
                journal.append(open.unwrap().result("done")).unwrap();
                (call.is_running, call.outcome) = (false, Some("answered"));
                self.turns[call.turn].workers[handle] = true;
            }
            Step::Steer(index) => {
                let turn = recent(index, self.turns.len())?;
                let (id, is_open) = (turn.to_string(), open_turn == Some(turn));
                let stored = turns.append_while_open(&id, [E::injected(&id, "use tabs")], options);
                assert_eq!(code(&stored), if is_open { "ok" } else { "turn_closed" });
                self.turns[turn].steers += usize::from(is_open);
            }
            Step::Cancel(index) => {
                let turn = recent(index, self.turns.len())?;
                let canceled = turns.cancel(MAIN_BRANCH, &turn.to_string()).unwrap();
                assert_eq!(!canceled.is_empty(), open_turn == Some(turn));
                open_turn.filter(|open| *open == turn)?;
                self.turns[turn].state = TurnState::Canceled;
                for call in self.calls.iter_mut().filter(|call| call.turn == turn) {
                    call.outcome.get_or_insert(if call.was_started {
                        "unknown"
                    } else {
                        "not_run"
                    });
                    call.decision.get_or_insert(Decision::Deny);
                }
            }
            Step::Edit => {
                let (new, undone) = (
                    self.turns.len(),
                    self.turns.iter().rposition(|it| it.state != TurnState::Undone)?,
                );
                self.edits.push((new, turns.undo(edit(new)).unwrap().offset));
                self.turns[undone].state = TurnState::Undone;
                self.begin_turn(handle);
            }
            Step::RetryEdit(index) => {
                let (turn, offset) = self.edits[recent(index, self.edits.len())?];
                let (end, again) = (journal.last_offset(), turns.undo(edit(turn)).unwrap());
                assert_eq!(
                    (again.offset, again.batch.is_repeated(), journal.last_offset()),
                    (offset, true, end)
                );
                // Whoever retries goes on with the turn, unless the other handle does.
                let is_taken = journal.appended_by_other_handle(offset);
                self.turns[turn].workers[handle] |= !is_taken;
            }
            &Step::Recover { repeats } => {
                let safe = self.calls.iter().filter(|_| repeats).map(|call| call.offset).collect();
                let (end, closed) = (
                    journal.last_offset(),
                    turns.close_interrupted(&Keep::TurnsRepeating(safe)).unwrap(),
                );
                let turn = open_turn?;
                let running =
                    self.calls.iter_mut().filter(|call| call.turn == turn && call.is_running);
                let (mut running, open) = (running.peekable(), turns.interrupted().unwrap());
                let first = running.peek()?.offset;
                let is_spared =
                    open.calls.iter().any(|call| call.offset == first && !call.deferred);
                // A handle that only made the turn's newest decision spares it too, so this holds one way.
                assert!(is_spared || !self.turns[turn].workers[1 - handle], "{closed:?}");
                let others = journal.records_of_other_handles();
                assert!(
                    !is_spared || !others.is_empty(),
                    "nobody is at work, yet nothing was closed"
                );
                for call in running.filter(|_| !is_spared) {
                    assert!(journal.last_offset() > end);
                    (call.is_running, call.outcome) = (false, (!repeats).then_some("unknown"));
                }
            }
            Step::Save => drop(
                Projection::resume(journal, Context).unwrap().savepoint(Reason::Manual).unwrap(),
            ),
            Step::Restart => self.restart(),
        }
        Some(())
    }

    fn check_context(&self) {
        let journal = &self.handles[0].0;
        let state = resume(journal, &Context).unwrap().state;
        assert_eq!(json!(state), json!(fold_all(journal, &Context).unwrap().state));

        let is_live = |turn: usize| self.turns[turn].state != TurnState::Undone;
        let calls = self.calls.iter().filter(|call| is_live(call.turn));
        let expected = BTreeMap::from_iter(
            calls.map(|it| (it.offset, json!(it.outcome.unwrap_or("pending")))),
        );
        let found = state.items.iter().filter_map(|item| Some((item.offset, json!(item.outcome?))));
        assert_eq!(BTreeMap::from_iter(found), expected);

        let count = |wanted| state.items.iter().filter(|item| item.item_type == wanted).count();
        let live = || (0..self.turns.len()).filter(|turn| is_live(*turn));
        assert_eq!(count(ContextItemType::Prompt), live().count());
        assert_eq!(
            count(ContextItemType::Injected),
            live().map(|turn| self.turns[turn].steers).sum::<usize>()
        );
        assert_eq!(
            count(ContextItemType::ToolResult),
            expected.values().filter(|it| *it != "pending").count()
        );
    }
}

proptest! {
    #[test]
    fn two_handles_agree_with_the_model(steps in prop::collection::vec((0..2_usize, step()), 1..60)) {
        let base = tempfile::tempdir().unwrap();
        let mut world = World { base, handles: Vec::new(), turns: Vec::new(), calls: Vec::new(), edits: Vec::new() };
        world.restart();
        world.take(0, &Step::Prompt);
        for (handle, step) in &steps {
            world.take(*handle, step);
            world.check_context();
        }
    }
}
