//! Deleting and copying LangGraph's checkpoints changes no state, and keeps nothing that no state needs.

use std::collections::BTreeSet;

use journal_adapters::Error;
use journal_adapters::langgraph::{ChannelHistory, Held, NewCheckpoint, Saver};
use journal_core::{Offset, now_micros};
use serde_json::{Value, json};

use crate::langgraph::{transcribing, transcript};
use crate::serializer::{JsonSerializer, checkpoint, id, latest, saver, thread, values, write};
use crate::{Base, text};

/// Four checkpoints. Only the first has a value of the channel `log`, to which the first three write.
fn delta_thread(base: &Base) -> Saver<JsonSerializer> {
    let saver = saver(base);
    for number in 1..=4 {
        let mut state = json!({"last": text(format!("last {number}"))});
        if number == 1 {
            state["log"] = json!("seed");
        } else {
            saver
                .put_writes(
                    &thread("t"),
                    "",
                    &id(number - 1),
                    &[write("task", 0, "log", json!(number))],
                )
                .unwrap();
        }
        let fields = json!({"ts": now_micros()});
        saver.put(&thread("t"), &NewCheckpoint { fields, ..checkpoint(number, state) }).unwrap();
    }
    saver
}

fn log_of(saver: &Saver<JsonSerializer>, id: &str) -> Result<ChannelHistory<Value>, Error> {
    Ok(saver.channel_histories(&thread(id), "", None, &["log"])?.remove(0))
}

fn ids(saver: &Saver<JsonSerializer>) -> Vec<String> {
    let keys = saver.checkpoint_ids(&thread("t"), None).unwrap().into_iter();
    keys.map(|(namespace, id)| format!("{namespace}/{id}")).collect()
}

#[test]
fn a_delta_channel_keeps_its_history_through_every_deletion() {
    let base = Base::new();
    let saver = delta_thread(&base);
    let writes = [2, 3, 4].map(|number| ("task".to_owned(), json!(number))).to_vec();
    let expected = ChannelHistory {
        channel: "log".to_owned(),
        seed: Some(Held::Value(json!("seed"))),
        writes,
    };
    assert_eq!(log_of(&saver, "t").unwrap(), expected);
    let activity = || base.store.reader("langgraph-t").unwrap().last_activity();
    let before = activity();

    saver.delete_runs(&thread("t"), &BTreeSet::from(["run 2".to_owned()])).unwrap();
    assert_eq!(ids(&saver), ["/0001", "/0003", "/0004"]);
    assert_eq!(log_of(&saver, "t").unwrap(), expected);
    saver.prune(&thread("t")).unwrap();
    assert_eq!(ids(&saver), ["/0004"]);
    assert_eq!(log_of(&saver, "t").unwrap(), expected);
    assert_eq!((base.count_on_disk("<last"), activity()), (1, before));

    // A copy of the checkpoint has the same deleted parent, and so needs the same history.
    let copy = NewCheckpoint {
        parent: Some(id(3)),
        metadata: json!({"source": "fork"}),
        ..checkpoint(5, json!({}))
    };
    saver.put(&thread("t"), &copy).unwrap();
    assert_eq!(log_of(&saver, "t").unwrap(), expected);
}

#[test]
fn a_subgraphs_run_goes_with_the_checkpoint_that_started_it() {
    let base = Base::new();
    let saver = saver(&base);
    for (number, namespace, parents) in [
        (1, "", json!({})),
        (2, "done:1", json!({"": id(1)})),
        (3, "done:1|inner:2", json!({"": id(1), "done:1": id(2)})),
        (4, "remembers", json!({"": id(1)})),
        (5, "", json!({})),
        (6, "waits:3", json!({"": id(5)})),
        (7, "waits:3", json!({"": id(5)})),
    ] {
        let (namespace, metadata) = (namespace.to_owned(), json!({"parents": parents}));
        saver
            .put(
                &thread("t"),
                &NewCheckpoint { namespace, metadata, ..checkpoint(number, json!({})) },
            )
            .unwrap();
    }
    saver.prune(&thread("t")).unwrap();
    assert_eq!(ids(&saver), ["/0005", "remembers/0004", "waits:3/0007"]);
}

#[test]
fn a_prune_keeps_only_the_transcript_entries_that_can_still_be_reached() {
    let base = Base::new();
    let saver = saver(&base);
    saver.put(&thread("t"), &transcribing(1, "a", [0, 2], None)).unwrap();
    saver.put(&thread("t"), &transcribing(2, "b", [1, 2], Some("a"))).unwrap();
    saver.prune(&thread("t")).unwrap();
    assert_eq!(transcript(&saver, "b", 2).unwrap().0, "<a 1><b 2>");
    assert_eq!(base.count_on_disk("<a 2>"), 0);
}

#[test]
fn a_copy_can_be_brought_up_to_date_until_the_two_threads_differ() {
    let base = Base::new();
    let saver = delta_thread(&base);
    let go_on = |name, number, value: &str| {
        saver
            .put_writes(&thread(name), "", &id(number - 1), &[write(value, 0, "log", json!(value))])
            .unwrap();
        saver.put(&thread(name), &checkpoint(number, json!({"last": value}))).unwrap();
    };
    for number in 5..=6 {
        saver.copy_thread(&thread("t"), &thread("copy")).unwrap();
        assert_eq!(log_of(&saver, "copy").unwrap(), log_of(&saver, "t").unwrap());
        go_on("t", number, "source");
    }
    go_on("copy", 6, "its own");
    assert!(matches!(saver.copy_thread(&thread("t"), &thread("copy")), Err(Error::RuleBroken(_))));
    assert_eq!(values(latest(&saver, "copy")), json!({"last": "its own"}));

    saver.copy_thread(&thread("absent"), &thread("new")).unwrap();
    saver.delete_thread(&thread("copy")).unwrap();
    assert_eq!(saver.threads().unwrap(), [thread("t")]);
}

#[test]
fn a_salvaged_thread_refuses_the_state_that_a_lost_write_belongs_to() {
    let base = Base::new();
    let saver = delta_thread(&base);
    base.finish_writes();
    let segment = base.dir.path().join("langgraph-t/journal/000001.jsonl");
    let stored = std::fs::read_to_string(&segment).unwrap();
    let lost = base
        .records("langgraph-t")
        .into_iter()
        .filter(|it| it.line().contains("langgraph_writes"))
        .nth(1)
        .unwrap();
    std::fs::write(segment, stored.replace(lost.line(), &"\0".repeat(lost.line().len()))).unwrap();
    journal_checkpoint::salvage(&base.store, "langgraph-t", "langgraph-rest").unwrap();

    let Err(Error::ThreadSalvaged { intact_through, .. }) = log_of(&saver, "rest") else {
        panic!("it loaded")
    };
    assert_eq!(intact_through, Some(Offset::new(lost.offset().get() - 1)));
    assert!(matches!(saver.prune(&thread("rest")), Err(Error::ThreadSalvaged { .. })));
    assert_eq!(values(latest(&saver, "rest")), json!({"last": text("last 4")}));
}
