//! The law on generated histories: a restore equals the full fold.

use std::fmt::Debug;
use std::fs;

use journal_checkpoint::folds::{Applied, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, Fold, Journal, OnBranch, Projection, Reason, checkpoint_tip_only,
    close_interrupted, fold_all, interrupted, law, restore_checkpoint, resume,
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
    },
    BreakSnapshot {
        which: prop::sample::Index,
        remove: bool,
    },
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
    (prop::sample::select(kinds), [name(), name(), name()], prop::bool::weighted(0.2), any::<f64>())
        .prop_map(|(kind, [turn, id, tool], elsewhere, number)| {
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
                .with("result", json!([number]))
                .with("usage", json!({"tokens": 3}));
            event.branch(BRANCHES[usize::from(elsewhere)])
        })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        10 => event().prop_map(Step::Append),
        3 => (0..4_u8, 0..2_usize, any::<bool>()).prop_map(|(fold, branch, close)| Step::Checkpoint { fold, branch, close }),
        1 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(which, remove)| Step::BreakSnapshot { which, remove }),
    ]
}

fn take(step: Step, fixture: &Fixture) {
    let journal = &fixture.journal;
    match step {
        Step::Append(event) => assert_eq!(journal.append(event).unwrap(), journal.last_offset()),
        Step::Checkpoint { fold, branch, close } => {
            if close {
                close_interrupted(journal).unwrap();
                assert!(interrupted(journal).unwrap().is_empty());
            }
            let open = interrupted(journal).unwrap();
            let branch = BRANCHES[branch].to_owned();
            let written = match fold {
                0 => Projection::resume(journal, OnBranch(Transcript, branch))
                    .unwrap()
                    .checkpoint(Reason::Manual),
                1 => Projection::resume(journal, OnBranch(Summary, branch))
                    .unwrap()
                    .checkpoint(Reason::Manual),
                2 => Projection::resume(journal, OnBranch(Applied, branch))
                    .unwrap()
                    .checkpoint(Reason::Manual),
                _ => checkpoint_tip_only(journal, &branch, None, Reason::Manual),
            };
            let expected =
                [("mid_turn", open.turns.is_empty()), ("mid_reserve", open.reserves.is_empty())];
            let expected = expected.into_iter().find_map(|(code, clear)| (!clear).then_some(code));
            let code = written.err().map(|error| error.code());
            assert!(code == expected || code == Some("no_tip"), "{code:?}, with {open:?}");
        }
        Step::BreakSnapshot { which, remove } => {
            let snapshots: Vec<_> = files(&fixture.path("snapshots")).into_keys().collect();
            if !snapshots.is_empty() {
                let path = which.get(&snapshots);
                if remove { fs::remove_file(path) } else { fs::write(path, "{}") }.unwrap();
            }
        }
    }
}

fn assert_lawful<F: Fold<State: PartialEq + Debug>>(journal: &Journal, fold: F, branch: &str) {
    let fold = OnBranch(fold, branch.to_owned());
    let full = fold_all(journal, &fold).unwrap().state;
    let resumed = resume(journal, &fold).unwrap();
    assert_eq!(resumed.state, full);
    assert_eq!(resumed.interrupted, interrupted(journal).unwrap());
    for offset in journal.status().unwrap().checkpoints {
        match restore_checkpoint(journal, &fold, offset) {
            Ok(restored) => assert_eq!(restored.state, full, "from {offset}"),
            Err(error) => {
                let expected =
                    ["fold_mismatch", "no_checkpoint", "snapshot_missing", "snapshot_corrupt"];
                assert!(expected.contains(&error.code()), "{error}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn a_restore_equals_the_full_fold(chained: bool, steps in prop::collection::vec(step(), 1..60)) {
        let fixture = Fixture::new(chained);
        steps.into_iter().for_each(|step| take(step, &fixture));
        for branch in BRANCHES {
            assert_lawful(&fixture.journal, Transcript, branch);
            assert_lawful(&fixture.journal, Summary, branch);
            assert_lawful(&fixture.journal, Applied, branch);
        }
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
