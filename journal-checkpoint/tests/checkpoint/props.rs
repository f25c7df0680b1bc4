//! The law on generated histories: a restore equals the full fold, and both equal the model's.

use std::collections::BTreeMap;
use std::fmt::Debug;

use journal_checkpoint::folds::{Applied, Context, ContextItemType, Outcome, Summary, Transcript};
use journal_checkpoint::journal_core::turns::OpenWork;
use journal_checkpoint::{
    AgentEvent, Checkpoint, Checkpointer, Content, Fold, Offset, OnBranch, Projection, Query,
    Reason, Record, Result, SnapshotRef, Start, Target, check_snapshots, checkpoint,
    checkpoint_tip_only, close_interrupted, fold_all, fold_to, interrupted, journal_core, law,
    restore_by_name, restore_checkpoint, resume, rewind, undo_turn,
};
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::{Everything, Fixture};
use crate::model;

const BRANCHES: [&str; 2] = ["main", "alt"];

#[derive(Clone, Debug)]
enum Step {
    Append(AgentEvent),
    /// Checkpoints one fold, or only the tip, on one branch; perhaps after closing what is open.
    Checkpoint {
        fold: u8,
        branch: usize,
        close: bool,
        is_savepoint: bool,
        writer: Writer,
    },
    /// Goes back to a record, which may have been undone, or to the start.
    Rewind {
        to: prop::sample::Index,
        is_plain_append: bool,
    },
    UndoTurn(usize),
    BreakSnapshot {
        which: prop::sample::Index,
        remove: bool,
    },
}

/// The ways to write a checkpoint.
#[derive(Clone, Copy, Debug)]
enum Writer {
    Projection,
    /// One that lives as long as the journal.
    Checkpointer,
    NewCheckpointer,
    /// The caller's own state, as of an earlier tip, which may be inside a turn.
    AtTip(prop::sample::Index),
}

/// Few names, each of which may be missing, so that turns interleave and pairings collide.
pub fn event() -> impl Strategy<Value = AgentEvent> {
    let name = || prop::option::weighted(0.8, prop::sample::select(vec!["x", "y"]));
    let kinds = vec![
        "turn_started",
        "turn_started",
        "turn_completed",
        "turn_canceled",
        "error",
        "item_started",
        "approval_requested",
        "approval",
        "reserve",
        "settle",
        "release",
        "idle",
        "compaction",
        "state",
        "retry",
        "rewind",
        ":message",
        ":reasoning",
        ":tool_use",
        ":tool_use",
        ":tool_result",
        ":tool_result",
        ":odd",
    ];
    let flags = [prop::bool::weighted(0.2); 2];
    (prop::sample::select(kinds), [name(), name(), name()], flags, any::<f64>()).prop_map(
        |(kind, [turn, id, tool], [elsewhere, is_large], number)| {
            let event = match kind.strip_prefix(':') {
                Some(item_type) => {
                    AgentEvent::new("loop", "item_completed").with("item_type", item_type)
                }
                None => {
                    if ["approval", "compaction", "state", "retry", "rewind"].contains(&kind) {
                        AgentEvent::meta(kind)
                    } else {
                        AgentEvent::new("loop", kind)
                    }
                }
            };
            let event = event
                .key("turn_id", turn)
                .with("call_id", id)
                .with("cost_ref", id)
                .with("name", tool)
                .with("final", tool != Some("y"))
                .with("decision", id.map(|_| "denied"))
                .with("summary", "so far")
                .with("keep_from", number.to_bits() % 40)
                .with("key", turn)
                .with("value", id)
                .with("dropped_turn", turn);
            let event = event
                .with("prompt", tool)
                .with("arguments", json!({"items": [], "of": id}))
                .with("result", json!([number]))
                .with("usage", json!({"tokens": 3}));
            // A large record has a transcript that is held as JSON write its changes at once.
            let event = event.key("padding", "x".repeat(if is_large { 66_000 } else { 0 }));
            event.branch(BRANCHES[usize::from(elsewhere)])
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let writer = prop_oneof![
        Just(Writer::Projection),
        Just(Writer::Checkpointer),
        Just(Writer::NewCheckpointer),
        any::<prop::sample::Index>().prop_map(Writer::AtTip),
    ];
    prop_oneof![
        14 => event().prop_map(Step::Append),
        6 => (0..6_u8, 0..2_usize, any::<[bool; 2]>(), writer).prop_map(|(fold, branch, [close, is_savepoint], writer)| Step::Checkpoint { fold, branch, close, is_savepoint, writer }),
        2 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(to, is_plain_append)| Step::Rewind { to, is_plain_append }),
        1 => (0..2_usize).prop_map(Step::UndoTurn),
        1 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(which, remove)| Step::BreakSnapshot { which, remove }),
    ]
}

/// A journal, and what the steps have done to it, from which each expected error follows.
struct World {
    fixture: Fixture,
    checkpointer: Checkpointer,
    /// One that lives as long as the journal.
    projection: Projection<Everything>,
    written: Vec<Checkpoint>,
    /// The snapshots that are broken now, and the error that each must give.
    broken: BTreeMap<SnapshotRef, &'static str>,
}

impl World {
    fn new(chained: bool) -> Self {
        let fixture = Fixture::new(chained);
        let checkpointer = Checkpointer::new(&fixture.journal);
        let projection = Projection::resume(&fixture.journal, Everything).unwrap();
        Self { fixture, checkpointer, projection, written: Vec::new(), broken: BTreeMap::new() }
    }

    fn take(&mut self, step: Step) {
        let journal = &self.fixture.journal;
        match step {
            Step::Append(event) => {
                assert_eq!(journal.append(event).unwrap(), journal.last_offset())
            }
            Step::Checkpoint { fold, branch, close, is_savepoint, writer } => {
                if close {
                    close_interrupted(journal).unwrap();
                    assert!(interrupted(journal).unwrap().is_empty());
                }
                self.checkpoint(fold, BRANCHES[branch], writer, is_savepoint);
            }
            Step::Rewind { to, is_plain_append } => {
                let records = journal.read_all(..).unwrap();
                let target = records.get(to.index(records.len() + 1));
                let branch = target.map_or("main".into(), Record::branch);
                let to = target.map_or(Offset::ZERO, Record::offset);
                if is_plain_append {
                    journal.append(AgentEvent::rewind(to).branch(&branch)).unwrap();
                } else {
                    let has_records =
                        records.iter().any(|it| it.branch() == branch && !it.is_pointer());
                    assert_eq!(
                        rewind(journal, &branch, to).is_ok(),
                        has_records || target.is_some()
                    );
                }
            }
            Step::UndoTurn(branch) => {
                let turns = || {
                    let live = model::live(&journal.read_all(..).unwrap());
                    let starts =
                        live.into_iter().filter(|it| it.event_type().unwrap() == "turn_started");
                    Vec::from_iter(starts.filter(|it| it.branch() == BRANCHES[branch]))
                };
                let mut expected = turns();
                let records = journal.read_all(..).unwrap();
                let undone = undo_turn(journal, BRANCHES[branch]).map_err(|error| error.code());
                if undone != Err("turns_overlap") {
                    let newest = expected.pop();
                    assert_eq!(
                        undone.map(drop),
                        newest.as_ref().map(drop).ok_or("nothing_to_undo")
                    );
                    // A second start of an open turn is undone with the first.
                    let first = newest.and_then(|start| {
                        let before =
                            open_after(&records[..start.offset().previous().get() as usize]);
                        before.turn_named(BRANCHES[branch], &start.turn_id()?.to_text())
                    });
                    expected.retain(|start| first.is_none_or(|first| start.offset() < first));
                }
                assert_eq!(turns(), expected);
            }
            Step::BreakSnapshot { which, remove } => {
                let mut snapshots =
                    Vec::from_iter(self.written.iter().filter_map(Checkpoint::file));
                snapshots.retain(|file| journal.snapshot_len(file).unwrap().is_some());
                if !snapshots.is_empty() {
                    let file = *which.get(&snapshots);
                    match remove {
                        true => {
                            journal.sweep(|it| it.retain(|kept| *kept != file, |_| true).map(drop))
                        }
                        false => journal.with_snapshot(&file, b"{}", || Ok(())),
                    }
                    .unwrap();
                    self.broken
                        .insert(file, if remove { "snapshot_missing" } else { "snapshot_corrupt" });
                }
            }
        }
        let records = self.fixture.journal.read_all(..).unwrap();
        // A rewind may write a pointer too.
        let newest = self.written.last().map_or(Offset::ZERO, |it| it.offset);
        for record in records.iter().filter(|it| it.is_pointer() && it.offset() > newest) {
            let pointer = Checkpoint::parse(record).unwrap();
            // The same state has the same file, which is now whole again.
            if let Some(file) = pointer.file() {
                self.broken.remove(&file);
            }
            self.written.push(pointer);
        }
        let expected = model::fold(&Everything, &records);
        assert_eq!(self.projection.catch_up().unwrap(), &expected);
    }

    fn checkpoint(&mut self, fold: u8, branch: &str, writer: Writer, is_savepoint: bool) {
        let journal = &self.fixture.journal;
        let records = journal.read_all(..).unwrap();
        let (live, open) = (model::live(&records), open_after(&records));
        let sees_undone = [1, 2, 5].contains(&fold);
        let tip = journal_core::tip(if sees_undone { &records } else { &live }, branch);
        let is_savepoint = is_savepoint && fold != 5 && !matches!(writer, Writer::AtTip(_));
        let expected = match tip {
            _ if is_savepoint => None,
            None => Some("no_tip"),
            _ if open.oldest_running_turn().is_some() => Some("mid_turn"),
            _ if open.oldest_reserve().is_some() => Some("mid_reserve"),
            _ => None,
        };
        let written = match (fold, writer) {
            (0, _) => self.write(Transcript, branch, writer, is_savepoint),
            (1, _) => self.write(Summary, branch, writer, is_savepoint),
            (2, _) => self.write(Applied, branch, writer, is_savepoint),
            (3, _) => self.write(Context, branch, writer, is_savepoint),
            (4, Writer::AtTip(_)) => self.write(Everything, branch, writer, is_savepoint),
            (4, _) => self.write(Everything, branch, Writer::Projection, is_savepoint),
            (_, Writer::Checkpointer) => {
                self.checkpointer.checkpoint(branch, Content::TipOnly { tip: None }, Reason::Manual)
            }
            _ => checkpoint_tip_only(journal, branch, None, Reason::Manual),
        };
        assert_eq!(written.as_ref().err().map(|error| error.code()), expected, "with {open:?}");
        if let Ok(written) = written {
            assert!(matches!(writer, Writer::AtTip(_)) || written.tip == tip.unwrap_or_default());
        }
    }

    fn write<F: Fold>(
        &mut self,
        fold: F,
        branch: &str,
        writer: Writer,
        is_savepoint: bool,
    ) -> Result<Checkpoint> {
        let (journal, fold) = (&self.fixture.journal, OnBranch(fold, branch.to_owned()));
        let records = journal.read_all(..).unwrap();
        let mut tips = if fold.sees_undone() { records.clone() } else { model::live(&records) };
        tips.retain(|record| record.is_conversational(branch));
        let by_name = |checkpointer: &mut Checkpointer| match is_savepoint {
            true => checkpointer.savepoint(branch, Content::BuiltIn(fold.name()), Reason::Manual),
            false => checkpointer.checkpoint(branch, Content::BuiltIn(fold.name()), Reason::Manual),
        };
        match writer {
            Writer::Checkpointer => by_name(&mut self.checkpointer),
            Writer::NewCheckpointer => by_name(&mut Checkpointer::new(journal)),
            Writer::AtTip(which) if !tips.is_empty() => {
                let tip = which.get(&tips).offset();
                let state = model::fold(&fold, &records[..tip.get() as usize]);
                checkpoint(journal, &fold, &state, tip, Reason::Manual)
            }
            _ if is_savepoint => {
                Projection::resume(journal, fold).unwrap().savepoint(Reason::Manual)
            }
            _ => Projection::resume(journal, fold).unwrap().checkpoint(Reason::Manual),
        }
    }

    /// Whether the state in a snapshot of `fold` is no longer on the way to today's.
    fn is_undone(&self, fold: &impl Fold, checkpoint: &Checkpoint) -> bool {
        let (records, through) = (self.fixture.journal.read_all(..).unwrap(), checkpoint.reaches());
        let up_to_there = |records| {
            let mut live = model::live(records);
            live.retain(|it| it.offset() <= through && it.branch() == fold.branch());
            live
        };
        !fold.sees_undone()
            && up_to_there(&records) != up_to_there(&records[..through.get() as usize])
    }

    /// The error that restoring `fold` from `checkpoint` must give, if any.
    fn expected_error(&self, fold: &impl Fold, checkpoint: &Checkpoint) -> Option<&'static str> {
        if checkpoint.branch != fold.branch() {
            return Some("no_checkpoint");
        }
        if checkpoint.snapshot.as_ref()?.fold != fold.id() {
            return Some("fold_mismatch");
        }
        if self.is_undone(fold, checkpoint) {
            return None;
        }
        self.broken.get(&checkpoint.file()?).copied()
    }

    fn assert_lawful<F: Fold<State: PartialEq + Debug>>(&self, fold: F, branch: &str) {
        let (journal, fold) = (&self.fixture.journal, OnBranch(fold, branch.to_owned()));
        let records = journal.read_all(..).unwrap();
        let full = model::fold(&fold, &records);
        assert_eq!(fold_all(journal, &fold).unwrap().state, full);
        let half = &records[..records.len() / 2];
        match fold_to(journal, &fold, Offset::new(half.len() as u64)) {
            Ok(restored) => assert_eq!(restored.state, model::fold(&fold, half)),
            Err(error) => assert!(error.code() == "snapshot_corrupt" && !self.broken.is_empty()),
        }
        let mut full_json = serde_json::to_string(&fold.save(&full)).unwrap();
        // A context is shown without the last member of its snapshot.
        if let (Some(at), "context") = (full_json.rfind(r#","stopped_turns":"#), fold.name()) {
            full_json.replace_range(at.., "}");
        }
        let by_name = |start| {
            let query = Query { fold: Some(fold.name()), branch, start, to: None };
            let restored = restore_by_name(journal, query).map_err(|error| error.code())?;
            let Some(tail) = restored.state.tail else {
                return Ok(restored.state.json.unwrap().into_text());
            };
            // The fold is not built in, so it is finished here as another program would.
            let snapshot = restored.state.json.map(|json| json.as_json().parse().unwrap());
            let mut state = snapshot.map_or(fold.init(), |it| fold.load(it).unwrap());
            tail.all_events().for_each(|record| fold.apply(&mut state, &record.unwrap()));
            Ok(serde_json::to_string(&fold.save(&state)).unwrap())
        };
        for start in [Start::Beginning, Start::NewestGood] {
            assert_eq!(by_name(start), Ok(full_json.clone()));
        }

        let resumed = resume(journal, &fold).unwrap();
        assert_eq!(resumed.state, full);
        assert_eq!(resumed.interrupted, interrupted(journal).unwrap());
        assert_eq!(resumed.interrupted, open_after(&records).interrupted());
        let is_of_fold = |it: &&Checkpoint| {
            it.branch == branch
                && it.snapshot.as_ref().is_some_and(|it| it.fold == fold.id())
                && !self.is_undone(&fold, it)
        };
        // A resume may not look at a pointer that a rewind has jumped over, even if its state stands.
        let is_jumped_over = |pointer: &Checkpoint| {
            let mut later = records[pointer.offset.get() as usize..].iter();
            later.any(|it| matches!(it.rewind(), Some(Target::After(to)) if to < pointer.offset))
        };
        let was_looked_at = |pointer: &&Checkpoint| {
            !is_jumped_over(pointer)
                || fold.sees_undone()
                || resumed.skipped.iter().any(|it| it.offset == pointer.offset)
                || resumed.checkpoint.as_ref() == Some(pointer)
        };
        let newest_first = self.written.iter().rev().filter(is_of_fold).filter(was_looked_at);
        let broken =
            newest_first.clone().map_while(|it| Some((it.offset, self.expected_error(&fold, it)?)));
        let skipped = resumed.skipped.iter().map(|it| (it.offset, it.error.code()));
        assert_eq!(Vec::from_iter(skipped), Vec::from_iter(broken));
        // It starts from the newest snapshot that will do, so that it reads no more than it must.
        let good = newest_first.clone().find(|it| self.expected_error(&fold, it).is_none());
        assert!(resumed.checkpoint.as_ref().map(|it| it.offset) >= good.map(|it| it.offset));

        for checkpoint in &self.written {
            let (at, error) = (checkpoint.offset, self.expected_error(&fold, checkpoint));
            let restored = restore_checkpoint(journal, &fold, at);
            let state = restored.as_ref().map(|it| &it.state).map_err(|error| error.code());
            assert_eq!(state, error.map_or(Ok(&full), Err), "from {at}");
            if checkpoint.snapshot.is_none() && fold.name() == Everything.name() {
                continue;
            }
            assert_eq!(
                by_name(Start::At(at)),
                error.map_or(Ok(full_json.clone()), Err),
                "from {at}"
            );
        }
    }

    fn assert_broken_snapshots_are_found(&self) {
        let journal = &self.fixture.journal;
        let found = check_snapshots(journal, &journal.status().unwrap()).unwrap();
        let count = |code| self.broken.values().filter(|it| **it == code).count() as u64;
        assert_eq!(
            (found.missing, found.corrupt.len() as u64),
            (count("snapshot_missing"), count("snapshot_corrupt"))
        );
    }
}

/// What is open after `records`, found without any pointer.
fn open_after(records: &[Record]) -> OpenWork {
    let mut open = OpenWork::default();
    model::live(records).iter().for_each(|record| drop(open.observe(record, &record.body())));
    open
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn a_restore_equals_the_full_fold(chained: bool, steps in prop::collection::vec(step(), 1..60)) {
        let mut world = World::new(chained);
        steps.into_iter().for_each(|step| world.take(step));
        for branch in BRANCHES {
            world.assert_lawful(Transcript, branch);
            world.assert_lawful(Summary, branch);
            world.assert_lawful(Applied, branch);
            world.assert_lawful(Context, branch);
            world.assert_lawful(Everything, branch);
        }
        world.assert_broken_snapshots_are_found();
    }
}

/// Steps that make long runs on one branch, which a restore skips once they are undone.
fn step_in_a_run() -> impl Strategy<Value = Step> {
    let savepoint = |fold| Step::Checkpoint {
        fold,
        branch: 0,
        close: false,
        is_savepoint: true,
        writer: Writer::Projection,
    };
    prop_oneof![
        60 => Just(Step::Append(AgentEvent::message("x", "more"))),
        12 => prop::sample::select(vec![1, 3, 4]).prop_map(savepoint),
        5 => any::<prop::sample::Index>().prop_map(|to| Step::Rewind { to, is_plain_append: true }),
        2 => Just(Step::Append(AgentEvent::turn_started("x", "").branch("alt"))),
        2 => Just(Step::UndoTurn(1)),
        3 => step(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 16))]

    #[test]
    fn skipping_undone_records_changes_no_state(steps in prop::collection::vec(step_in_a_run(), 100..140)) {
        let mut world = World::new(true);
        steps.into_iter().for_each(|step| world.take(step));
        let (journal, records) = (&world.fixture.journal, world.fixture.journal.read_all(..).unwrap());
        assert_eq!(resume(journal, &Summary).unwrap().state, model::fold(&Summary, &records));
        assert_eq!(resume(journal, &Context).unwrap().state, model::fold(&Context, &records));
        let alt = OnBranch(Everything, "alt".into());
        assert_eq!(resume(journal, &alt).unwrap().state, model::fold(&alt, &records));
        assert_eq!(interrupted(journal).unwrap(), open_after(&records).interrupted());
    }
}

proptest! {
    /// A caller's own checkpoint may have its tip in the middle of a turn.
    #[test]
    fn the_law_holds_from_every_tip(events in prop::collection::vec(event(), 1..30)) {
        law::check(&Transcript, events.clone()).unwrap();
        law::check(&Context, events.clone()).unwrap();
        law::check(&Summary, events).unwrap();
    }

    #[test]
    fn in_the_context_a_call_has_one_result_after_it_unless_it_is_pending(events in prop::collection::vec(event(), 1..60)) {
        let journal = Fixture::new(false);
        journal.journal.append_many(events).unwrap();
        let items = fold_all(&journal.journal, &Context).unwrap().state.items;
        let mut waiting = Vec::new();
        for item in &items {
            match (item.item_type, item.outcome) {
                (ContextItemType::ToolUse, Some(Outcome::Pending)) => {}
                (ContextItemType::ToolUse, _) => waiting.push(Some(item.offset)),
                (ContextItemType::ToolResult, _) => {
                    waiting.remove(waiting.iter().position(|call| *call == item.call).unwrap());
                }
                (ContextItemType::Prompt, _) => assert_eq!(waiting, []),
                _ => {}
            }
        }
        assert_eq!(waiting, []);
    }
}
