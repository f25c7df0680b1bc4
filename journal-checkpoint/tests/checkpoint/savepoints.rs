//! Saving in the middle of a turn, compaction, and folds that see every event or fail.

use journal_checkpoint::folds::{Context, ContextItemType, Transcript};
use journal_checkpoint::{
    AgentEvent, Checkpointer, Content, Due, Fold, JsonBuf, LoadError, Offset, Projection, Reason,
    Record, json, law, restore, restore_checkpoint, resume,
};
use serde_json::Value;

use crate::fixture::{Everything, Fixture};

#[test]
fn a_resume_in_a_long_turn_reads_no_more_as_the_turn_grows() {
    let fixture = Fixture::new(true);
    let journal = &fixture.journal;
    journal.append(AgentEvent::turn_started("t", "go")).unwrap();
    let forgotten = journal.append(AgentEvent::tool_use("t", "slow", "build", json!({}))).unwrap();
    let mut view = Projection::resume(journal, Context).unwrap();
    for step in 0..300 {
        let call = AgentEvent::tool_use("t", "c", "cat", json!({}));
        journal
            .append_many([call, AgentEvent::tool_result("t", "c", "cat", "x".repeat(9000))])
            .unwrap();
        if step % 5 == 0 {
            journal.append(AgentEvent::compaction("so far", None)).unwrap();
        }
        assert!(!matches!(view.save_if_due().unwrap(), Due::Skipped(_)));
    }
    let read = fixture.bytes_read_by(|| {
        let resumed = resume(journal, &Context).unwrap();
        assert!(resumed.checkpoint.unwrap().is_savepoint && resumed.state == *view.state());
        assert_eq!(resumed.interrupted.calls[0].offset, forgotten);
    });
    assert!(read < journal.latest().unwrap().len() * 4500 / 8, "{read}");
    assert_eq!(restore(journal, &Context).unwrap_err().code(), "no_checkpoint");
}

#[test]
fn a_log_with_no_turns_is_saved_too() {
    let journal = &Fixture::new(true).journal;
    journal.append(json!({"node": "plan", "padding": "x".repeat(20_000)})).unwrap();
    let mut view = Projection::resume(journal, Everything).unwrap();
    assert!(matches!(view.checkpoint_if_due().unwrap(), Due::NotYet));
    let Due::Written(savepoint) = view.save_if_due().unwrap() else { panic!("one is due") };
    journal.append(json!({"node": "act"})).unwrap();
    assert_eq!(restore_checkpoint(journal, &Everything, savepoint.offset).unwrap().state, [1, 3]);

    let save = |through: u64| {
        let content = Content::ExternalThrough { state: "{}", through: through.into() };
        Checkpointer::new(journal).savepoint("main", content, Reason::Manual)
    };
    assert_eq!(save(3).unwrap().through, Some(3.into()));
    assert_eq!(save(9).unwrap_err().code(), "invalid_tip");
}

#[test]
fn a_compaction_keeps_pairs_whole_and_settings_as_they_are() {
    let journal = &Fixture::new(true).journal;
    let arguments = JsonBuf::verbatim(r#"{"z": 1.50, "a": 1e3}"#).unwrap();
    let history = [
        AgentEvent::state("model", "small"),
        AgentEvent::state("todo", json!(["a"])),
        AgentEvent::turn_started("t", "go"),
        AgentEvent::tool_use("t", "dropped", "ls", json!({})).with("response_id", "r1"),
        AgentEvent::tool_use("t", "kept", "ls", arguments).with("response_id", "r2"),
        AgentEvent::tool_use("t", "pending", "ls", json!({})),
        AgentEvent::tool_result("t", "dropped", "ls", ""),
        AgentEvent::tool_result("t", "kept", "ls", ""),
        AgentEvent::reasoning("t", "hm").with("signature", "sig"),
        AgentEvent::compaction("so far", Some(8.into())),
        AgentEvent::state("model", "large"),
        AgentEvent::state("todo", json!(null)),
    ];
    law::check(&Context, history.clone()).unwrap();
    journal.append_many(history).unwrap();
    let context = resume(journal, &Context).unwrap().state;
    assert_eq!(json!([context.summary, context.state]), json!(["so far", {"model": "large"}]));
    assert_eq!(Vec::from_iter(context.items.iter().map(|item| item.offset.get())), [5, 6, 8, 9]);
    assert_eq!(context.items[0].get("arguments").unwrap().exact_text(), r#"{"z": 1.50, "a": 1e3}"#);
    assert_eq!(context.items[3].item_type, ContextItemType::Reasoning);

    let items = json!(resume(journal, &Transcript).unwrap().state.turns()[0].items);
    assert_eq!(
        json!([items[3]["extra"], items[4]["type"]]),
        json!([{"signature": "sig"}, "compaction"])
    );
}

/// Counts events, and refuses any that has no family.
struct Strict;

impl Fold for Strict {
    type State = u64;
    type Snapshot = Value;

    fn name(&self) -> &str {
        "strict"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> u64 {
        0
    }

    fn accepts(&self, _: &Record) -> bool {
        true
    }

    fn apply(&self, count: &mut u64, _: &Record) {
        *count += 1;
    }

    fn try_apply(&self, count: &mut u64, record: &Record) -> Result<(), LoadError> {
        self.apply(count, record);
        record.family().map(drop).ok_or("it has no family".into())
    }

    fn save(&self, count: &u64) -> Value {
        json!({"count": count})
    }

    fn load(&self, snapshot: Value) -> Result<u64, LoadError> {
        Ok(snapshot["count"].as_u64().ok_or("it has no count")?)
    }
}

#[test]
fn a_failure_never_passes_for_a_state_and_a_rewind_gets_past_it() {
    let fixture = Fixture::new(true);
    let good = fixture.turn("fine");
    let mut view = Projection::resume(&fixture.journal, Strict).unwrap();
    let bad = fixture.journal.append(json!({"odd": true})).unwrap();
    for _ in 0..2 {
        let error = view.savepoint(Reason::Manual).unwrap_err();
        assert_eq!((error.code(), error.offset()), ("fold_failed", Some(bad)));
        assert_eq!((*view.state(), view.offset()), (0, Offset::ZERO));
    }
    assert_eq!(resume(&fixture.journal, &Strict).unwrap_err().code(), "fold_failed");
    view.rewind(good).unwrap();
    assert_eq!(*view.state(), 3);
}
