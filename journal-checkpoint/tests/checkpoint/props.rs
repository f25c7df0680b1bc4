//! The law on generated histories: a restore equals the full fold.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use journal_checkpoint::folds::{Applied, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, Checkpoint, Checkpointer, Content, Fold, OnBranch, Projection, Query, Reason,
    Result, Start, check_snapshots, checkpoint, checkpoint_tip_only, close_interrupted, fold_all,
    interrupted, journal_core, law, restore_by_name, restore_checkpoint, resume,
};
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::{Fixture, files};

const BRANCHES: [&str; 2] = ["main", "alt"];

#[derive(Clone, Debug)]
enum Step {
    Append(AgentEvent),
    /// Checkpoints one fold, or only the tip, on one branch; perhaps after closing what is open.
    Checkpoint {
        fold: u8,
        branch: usize,
        close: bool,
        writer: Writer,
    },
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
fn event() -> impl Strategy<Value = AgentEvent> {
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
                None => AgentEvent::new(if kind == "approval" { "meta" } else { "loop" }, kind),
            };
            let event = event
                .key("turn_id", turn)
                .with("call_id", id)
                .with("cost_ref", id)
                .with("name", tool);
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
        10 => event().prop_map(Step::Append),
        3 => (0..4_u8, 0..2_usize, any::<bool>(), writer).prop_map(|(fold, branch, close, writer)| Step::Checkpoint { fold, branch, close, writer }),
        1 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(which, remove)| Step::BreakSnapshot { which, remove }),
    ]
}

/// A journal, and what the steps have done to it, from which each expected error follows.
struct World {
    fixture: Fixture,
    checkpointer: Checkpointer,
    written: Vec<Checkpoint>,
    /// The snapshots that are broken now, and the error that each must give.
    broken: BTreeMap<PathBuf, &'static str>,
}

impl World {
    fn new(chained: bool) -> Self {
        let fixture = Fixture::new(chained);
        let checkpointer = Checkpointer::new(&fixture.journal);
        Self { fixture, checkpointer, written: Vec::new(), broken: BTreeMap::new() }
    }

    fn take(&mut self, step: Step) {
        let journal = &self.fixture.journal;
        match step {
            Step::Append(event) => {
                assert_eq!(journal.append(event).unwrap(), journal.last_offset())
            }
            Step::Checkpoint { fold, branch, close, writer } => {
                if close {
                    close_interrupted(journal).unwrap();
                    assert!(interrupted(journal).unwrap().is_empty());
                }
                self.checkpoint(fold, BRANCHES[branch], writer);
            }
            Step::BreakSnapshot { which, remove } => {
                let snapshots: Vec<_> =
                    files(&self.fixture.path("snapshots")).into_keys().collect();
                if !snapshots.is_empty() {
                    let path = which.get(&snapshots);
                    if remove { fs::remove_file(path) } else { fs::write(path, "{}") }.unwrap();
                    let code = if remove { "snapshot_missing" } else { "snapshot_corrupt" };
                    self.broken.insert(path.clone(), code);
                }
            }
        }
    }

    fn checkpoint(&mut self, fold: u8, branch: &str, writer: Writer) {
        let journal = &self.fixture.journal;
        let open = interrupted(journal).unwrap();
        let tip = journal_core::tip(&journal.read_all(..).unwrap(), branch);
        let expected = match tip {
            None => Some("no_tip"),
            _ if !open.turns.is_empty() => Some("mid_turn"),
            _ if !open.reserves.is_empty() => Some("mid_reserve"),
            _ => None,
        };
        let written = match (fold, writer) {
            (0, _) => self.write(Transcript, branch, writer),
            (1, _) => self.write(Summary, branch, writer),
            (2, _) => self.write(Applied, branch, writer),
            (_, Writer::Checkpointer) => {
                self.checkpointer.checkpoint(branch, Content::TipOnly { tip: None }, Reason::Manual)
            }
            _ => checkpoint_tip_only(journal, branch, None, Reason::Manual),
        };
        assert_eq!(written.as_ref().err().map(|error| error.code()), expected, "with {open:?}");
        if let Ok(written) = written {
            assert!(matches!(writer, Writer::AtTip(_)) || Some(written.tip) == tip);
            // The same state has the same file, which is now whole again.
            if let Some(file) = written.file() {
                self.broken.remove(&self.fixture.path(file));
            }
            self.written.push(written);
        }
    }

    fn write<F: Fold>(&mut self, fold: F, branch: &str, writer: Writer) -> Result<Checkpoint> {
        let (journal, fold) = (&self.fixture.journal, OnBranch(fold, branch.to_owned()));
        let content = Content::BuiltIn(fold.name());
        let mut tips = journal.read_all(..).unwrap();
        tips.retain(|record| record.is_conversational(branch));
        match writer {
            Writer::Checkpointer => self.checkpointer.checkpoint(branch, content, Reason::Manual),
            Writer::NewCheckpointer => {
                Checkpointer::new(journal).checkpoint(branch, content, Reason::Manual)
            }
            Writer::AtTip(which) if !tips.is_empty() => {
                let tip = which.get(&tips).offset();
                let mut state = fold.init();
                for record in tips.iter().take_while(|record| record.offset() <= tip) {
                    fold.apply(&mut state, record);
                }
                checkpoint(journal, &fold, &state, tip, Reason::Manual)
            }
            _ => Projection::resume(journal, fold).unwrap().checkpoint(Reason::Manual),
        }
    }

    /// The error that restoring `fold` from `checkpoint` must give, if any.
    fn expected_error(&self, fold: &impl Fold, checkpoint: &Checkpoint) -> Option<&'static str> {
        if checkpoint.branch != fold.branch() {
            return Some("no_checkpoint");
        }
        if checkpoint.snapshot.as_ref()?.fold != fold.id() {
            return Some("fold_mismatch");
        }
        self.broken.get(&self.fixture.path(checkpoint.file()?)).copied()
    }

    fn assert_lawful<F: Fold<State: PartialEq + Debug>>(&self, fold: F, branch: &str) {
        let (journal, fold) = (&self.fixture.journal, OnBranch(fold, branch.to_owned()));
        let full = fold_all(journal, &fold).unwrap().state;
        let full_json = serde_json::to_string(&fold.save(&full)).unwrap();
        let by_name = |start| {
            let query = Query { fold: Some(fold.name()), branch, start, to: None };
            let restored = restore_by_name(journal, query).map_err(|error| error.code())?;
            Ok(restored.state.json.unwrap().into_text())
        };
        for start in [Start::Beginning, Start::NewestGood] {
            assert_eq!(by_name(start), Ok(full_json.clone()));
        }

        let resumed = resume(journal, &fold).unwrap();
        assert_eq!(resumed.state, full);
        assert_eq!(resumed.interrupted, interrupted(journal).unwrap());
        let is_of_fold = |it: &&Checkpoint| {
            it.branch == branch && it.snapshot.as_ref().is_some_and(|it| it.fold == fold.id())
        };
        let newest_first = self.written.iter().rev().filter(is_of_fold);
        let broken =
            newest_first.map_while(|it| Some((it.offset, self.expected_error(&fold, it)?)));
        let skipped = resumed.skipped.iter().map(|it| (it.offset, it.error.code()));
        assert_eq!(Vec::from_iter(skipped), Vec::from_iter(broken));

        for checkpoint in &self.written {
            let (at, error) = (checkpoint.offset, self.expected_error(&fold, checkpoint));
            let restored = restore_checkpoint(journal, &fold, at);
            let state = restored.as_ref().map(|it| &it.state).map_err(|error| error.code());
            assert_eq!(state, error.map_or(Ok(&full), Err), "from {at}");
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
        }
        world.assert_broken_snapshots_are_found();
    }
}

proptest! {
    /// A caller's own checkpoint may have its tip in the middle of a turn.
    #[test]
    fn the_law_holds_from_every_tip(events in prop::collection::vec(event(), 1..30)) {
        law::check(&Transcript, events.clone()).unwrap();
        law::check(&Summary, events).unwrap();
    }
}
