//! Writing checkpoints.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::thread;

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{
    AgentEvent, Body, Checkpointer, Content, Due, Error, Offset, OnBranch, Projection, Reason,
    checkpoint, checkpoint_tip_only, gc, restore,
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Saves, Seen, both, files};
use crate::fs;

#[test]
fn a_checkpoint_is_a_pointer_to_a_snapshot_named_by_its_hash() {
    for fixture in both() {
        let tip = fixture.turn("a");
        fixture.journal.append(AgentEvent::meta("note")).unwrap();
        let written = Projection::resume(&fixture.journal, Seen(3))
            .unwrap()
            .checkpoint(Reason::Compaction)
            .unwrap();
        checkpoint_tip_only(&fixture.journal, "main", None, Reason::Manual).unwrap();
        assert_eq!((written.offset.get(), written.tip), (5, tip));
        assert_eq!(fixture.snapshots(), [br#"{"seen":[1,2,3]}"#]);

        let file = written.file().unwrap();
        let records = fixture.journal.read_all(written.offset..).unwrap();
        let keys = [
            "kind",
            "session_id",
            "branch_id",
            "tip_offset",
            "snapshot_ref",
            "snapshot_hash",
            "reason",
            "fold",
        ];
        let values = |index: usize| {
            Value::from_iter(
                keys.map(|key| records[index].json().parse::<Value>().unwrap()[key].take()),
            )
        };
        assert_eq!(
            values(0),
            json!(["checkpoint", "s", "main", 3, file, file.hash(), "compaction", "seen@3"])
        );
        assert_eq!(values(1), json!(["checkpoint", "s", "main", 3, null, null, "manual", null]));
    }
}

#[test]
fn a_refusal_stages_nothing_and_appends_nothing() {
    let start = |id: &str| AgentEvent::turn_started(id, "");
    let (cancel, unnamed) =
        (|id: &str| AgentEvent::turn_canceled(id, ""), AgentEvent::new("loop", "error"));
    let rows = [
        (vec![], 0, "invalid_tip"),
        (vec![], 99, "invalid_tip"),
        (vec![AgentEvent::meta("note")], 4, "invalid_tip"),
        (vec![AgentEvent::message("t", "").branch("alt")], 4, "invalid_tip"),
        (vec![start("a")], 3, "mid_turn"),
        (vec![start("a").branch("alt")], 3, "mid_turn"),
        (vec![start("a"), start("b"), cancel("b")], 3, "mid_turn"),
        (vec![start("a"), cancel("other")], 3, "mid_turn"),
        (vec![start("a"), start("b"), unnamed.clone(), cancel("a")], 3, "mid_turn"),
        (vec![AgentEvent::reserve("r")], 3, "mid_reserve"),
        (vec![AgentEvent::new("loop", "reserve"), AgentEvent::settle("r")], 3, "mid_reserve"),
        (
            vec![
                AgentEvent::reserve("r"),
                AgentEvent::reserve("q"),
                AgentEvent::meta("release"),
                AgentEvent::settle("r"),
            ],
            3,
            "mid_reserve",
        ),
    ];
    for (events, tip, code) in rows {
        for fixture in both() {
            fixture.turn("a");
            fixture.journal.append_many(events.clone()).unwrap();
            let before = files(fixture.journal.dir());
            let errors = [
                checkpoint(&fixture.journal, &Seen(1), &vec![1], tip.into(), Reason::Manual),
                checkpoint_tip_only(&fixture.journal, "main", Some(tip.into()), Reason::Manual),
            ];
            assert_eq!(errors.map(|error| error.unwrap_err().code()), [code; 2], "{events:?}");
            assert!(files(fixture.journal.dir()) == before);
        }
    }
    let fixture = Fixture::new(true);
    fixture.turn("on the main branch");
    let elsewhere = Projection::resume(&fixture.journal, OnBranch(Seen(1), "alt".into()))
        .unwrap()
        .checkpoint(Reason::Manual);
    let errors = [elsewhere, checkpoint_tip_only(&fixture.journal, "alt", None, Reason::Manual)];
    assert_eq!(errors.map(|error| error.unwrap_err().code()), ["no_tip"; 2]);
}

#[test]
fn a_snapshot_that_would_not_restore_is_refused() {
    let nested = |depth| (1..depth).fold(json!(0), |inner, _| json!([inner]));
    let rows = [
        (json!([1]), Some("not a JSON object")),
        (json!({"other": 1}), Some("it has no count")),
        (json!({"count": 1, "deep": nested(65)}), Some("deeper than 64")),
        (json!({"count": 1, "large": "x".repeat(64 << 20)}), Some("64 MiB")),
        (json!({"count": 1, "deep": nested(64), "$s": "only `applied` minds this"}), None),
    ];
    for (snapshot, cause) in rows {
        let fixture = Fixture::new(true);
        let written = checkpoint(
            &fixture.journal,
            &Saves(|_| snapshot.clone()),
            &0,
            fixture.turn("a"),
            Reason::Manual,
        );
        assert_eq!(fixture.snapshots().len(), usize::from(cause.is_none()));
        match (written, cause) {
            (Err(error), Some(cause)) => assert!(
                error.code() == "unrestorable_snapshot" && error.to_string().contains(cause),
                "{error}"
            ),
            (written, _) => assert_eq!(written.unwrap().offset, 4),
        }
    }
}

#[test]
fn a_turn_that_starts_while_the_snapshot_is_staged_is_seen_at_the_commit() {
    for fixture in both() {
        let sneaky = Saves(|count| {
            fixture.journal.append(AgentEvent::turn_started("late", "")).unwrap();
            json!({ "count": count })
        });
        let error = checkpoint(&fixture.journal, &sneaky, &3, fixture.turn("a"), Reason::Manual)
            .unwrap_err();
        assert_eq!((error.code(), fixture.journal.last_offset().get()), ("mid_turn", 4));
    }
}

#[test]
fn racing_turns_never_leave_a_checkpoint_inside_one() {
    for Fixture { journal, dir: _dir, .. } in both() {
        journal.append(AgentEvent::message("t", "a tip")).unwrap();
        let mut view = Projection::resume(&journal, Seen(1)).unwrap();
        for _ in 0..60 {
            thread::scope(|scope| {
                scope.spawn(|| journal.append(AgentEvent::turn_started("t", "")).unwrap());
                let raced = view.checkpoint(Reason::Manual).map_err(|error| error.code());
                assert!(matches!(raced, Ok(_) | Err("mid_turn")), "{raced:?}");
            });
            journal.append(AgentEvent::turn_canceled("t", "")).unwrap();
        }
        let records = journal.read_all(..).unwrap();
        let inside = |pair: &[journal_checkpoint::Record]| {
            matches!(pair[0].body(), Body::TurnStarted { .. }) && pair[1].is_checkpoint()
        };
        assert!(!records.windows(2).any(inside));
    }
}

#[test]
fn checkpoints_that_are_due_take_space_in_proportion_to_the_journal() {
    let fixture = Fixture::new(true);
    let mut view = Projection::resume(&fixture.journal, Transcript).unwrap();
    let mut written = 0;
    for _ in 0..1000 {
        fixture.turn(&"words ".repeat(100));
        if let Due::Written(checkpoint) = view.checkpoint_if_due().unwrap() {
            assert_eq!(checkpoint.reason, Some(Reason::Auto));
            written += 1;
        }
    }
    let journal_bytes = files(&fixture.path("journal")).values().map(Vec::len).sum::<usize>();
    assert!(written >= 5 && fixture.snapshots().concat().len() < 2 * journal_bytes, "{written}");

    assert_eq!(gc(&fixture.journal, NonZero::new(2)).unwrap().len(), written - 2);
    assert_eq!(
        (
            fixture.snapshots().len(),
            restore(&fixture.journal, &Transcript).unwrap().state.turns().len()
        ),
        (2, 1000)
    );
}

#[test]
fn a_due_checkpoint_that_cannot_be_written_is_reported_every_time_and_tried_less_often() {
    let fixture = Fixture::new(true);
    let tries = Cell::new(0);
    let unsavable = Saves(|_| (tries.set(tries.get() + 1), Value::Null).1);
    let mut view = Projection::resume(&fixture.journal, unsavable).unwrap();
    fixture.journal.append(AgentEvent::turn_started("open", "x".repeat(20_000))).unwrap();
    assert!(
        matches!(view.checkpoint_if_due(), Ok(Due::Skipped(error)) if error.code() == "mid_turn")
    );
    fixture.journal.append(AgentEvent::error("open", "")).unwrap();
    assert!(
        matches!(view.checkpoint_if_due(), Ok(Due::Skipped(error)) if error.code() == "unrestorable_snapshot")
    );
    for _ in 0..100 {
        fixture.turn(&"x".repeat(1000));
        assert!(matches!(view.checkpoint_if_due(), Ok(Due::Skipped(why)) if !why.is_retryable()));
    }
    assert_eq!((tries.get(), view.offset()), (4, Offset::new(302)));
}

/// Collects the messages that are logged as warnings.
#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Warnings {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            if field.name() == "message" && *event.metadata().level() == tracing::Level::WARN {
                self.0.lock().unwrap().push(format!("{value:?}"));
            }
        });
    }
}

#[test]
fn a_lasting_reason_to_skip_is_logged_for_a_caller_who_ignores_the_outcome() {
    use tracing_subscriber::layer::SubscriberExt;
    let warnings = Warnings::default();
    // Global, since `tracing` remembers for all threads whether anyone listens.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(warnings.clone()))
        .unwrap();
    let logged = |text| warnings.0.lock().unwrap().iter().filter(|it| it.contains(text)).count();

    let fixture = Fixture::new(true);
    let mut view = Projection::resume(&fixture.journal, Saves(|_| json!({}))).unwrap();
    fixture.turn(&"x".repeat(10_000));
    let _ = view.checkpoint_if_due().unwrap();
    assert_eq!(logged("it has no count"), 1);

    let mut view = Projection::resume(&fixture.journal, Seen(1)).unwrap();
    fixture.journal.append(AgentEvent::reserve("never settled")).unwrap();
    for expected in [0, 0, 1, 1] {
        let _ = view.checkpoint_if_due().unwrap();
        assert_eq!(logged("the reserve at offset 4 is still open"), expected);
        fixture.turn(&"x".repeat(20_000));
    }
}

#[test]
fn no_checkpoint_goes_on_top_of_records_that_were_damaged_since_the_last() {
    type Write<'a> = Box<dyn FnMut() -> Result<journal_checkpoint::Checkpoint, Error> + 'a>;
    fn writer(fixture: &Fixture, which: usize) -> Write<'_> {
        let mut view = Projection::resume(&fixture.journal, Seen(1)).unwrap();
        let mut checkpointer = Checkpointer::new(&fixture.journal);
        Box::new(move || match which {
            0 => view.checkpoint(Reason::Manual),
            1 => checkpointer.checkpoint("main", Content::BuiltIn("summary"), Reason::Manual),
            2 => checkpointer.checkpoint("main", Content::TipOnly { tip: None }, Reason::Manual),
            _ => checkpoint_tip_only(&fixture.journal, "main", None, Reason::Manual),
        })
    }
    for which in 0..4 {
        for fixture in both() {
            let mut write = writer(&fixture, which);
            fixture.turn("a");
            write().unwrap();
            // The refusal has the writer read these records while they are still good.
            fixture.turn("victim");
            fixture.journal.append(AgentEvent::turn_started("open", "")).unwrap();
            assert!(write().unwrap_err().is_retryable());
            fixture.journal.append(AgentEvent::turn_canceled("open", "")).unwrap();

            let segment = fixture.path("journal/000001.jsonl");
            let damaged = fs::read_to_string(&segment).unwrap().replacen("victim", "vi\"tim", 1);
            fs::write(&segment, &damaged).unwrap();
            let error = write().unwrap_err();
            assert_eq!((error.code(), error.offset()), ("damaged", Some(5.into())));
            assert!(error.needs_reopen() && fixture.journal.append("{}").is_err());
            assert_eq!(fs::read_to_string(&segment).unwrap(), damaged);
        }
    }
}

#[test]
fn a_snapshot_that_is_gone_or_altered_puts_off_no_checkpoint() {
    let fixture = Fixture::new(true);
    fixture.turn(&"x".repeat(10_000));
    let ask = || {
        let content = Content::BuiltIn("summary");
        match Checkpointer::new(&fixture.journal).checkpoint_if_due("main", content, Reason::Auto) {
            Ok(Due::Written(checkpoint)) => Some(fixture.path(checkpoint.file().unwrap())),
            Ok(Due::NotYet) => None,
            other => panic!("{other:?}"),
        }
    };
    fs::remove_file(ask().unwrap()).unwrap();
    fs::write(ask().unwrap(), "{}").unwrap();
    assert!(ask().is_some() && ask().is_none());
}

#[test]
fn gc_beside_checkpoints_never_takes_a_snapshot_that_is_being_written() {
    let fixture = Fixture::new(true);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut view = Projection::resume(&fixture.journal, Seen(1)).unwrap();
            for _ in 0..40 {
                fixture.turn("a");
                view.checkpoint(Reason::Manual).unwrap();
                restore(&fixture.journal, &Seen(1)).unwrap();
            }
        });
        // Sweeps that never pause would keep the checkpoints waiting, so their number is bounded.
        for _ in (0..300).take_while(|_| !writer.is_finished()) {
            gc(&fixture.journal, NonZero::new(1)).unwrap();
        }
    });
}
