//! People search a session to see what a redaction will take out, and search the copy to see that it is
//! gone. So the two must agree, wherever in a record a text lies.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};

use journal_checkpoint::{AgentEvent, SessionId, Store};
use journal_search::{Error, Hit, Matcher, Searcher, Sink};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::{Fixture, fork};

/// With and without anchors, which make it matter where one text ends and the next begins.
const PATTERNS: [&str; 4] = ["hunter2|77123", "^hunter2$|^77123$", r"\bhunter2\b", "(?i)^HUNTER2"];

/// JSON with the secret in some of its keys, strings and numbers, and in JSON that those hold.
fn value() -> impl Strategy<Value = Value> {
    let words = vec!["hunter2", "a hunter2", "a\nhunter2", "hun\x1b[1mter2", "xhunter2", "a", "é"];
    let word = prop::sample::select(words);
    let picture = format!("{}/hunter2/77123+", "A".repeat(4096));
    let leaf = prop_oneof![
        6 => word.clone().prop_map(Value::from),
        3 => prop::sample::select(vec![json!(77123), json!(771234), json!(1), json!(null)]),
        1 => Just(json!({"media_type": "image/png", "data": picture})),
    ];
    leaf.prop_recursive(4, 8, 2, move |inner| {
        let key = prop_oneof![3 => Just("k"), 1 => word.clone()];
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner.clone()), 0..3).prop_map(Value::from_iter),
            inner.clone().prop_map(|inner| json!({"$json": inner.to_string()})),
            inner.clone().prop_map(|inner| json!({"$json": format!(" {inner:#}")})),
            inner.prop_map(|inner| json!({"$json": format!(r#"["\ud83d",{inner}]"#)})),
        ]
    })
}

/// Each kind of record, with such a value where the user's content goes.
fn event() -> impl Strategy<Value = Value> {
    (value(), 0..6).prop_map(|(value, kind)| {
        let agent_event =
            |kind: &str, payload| json!({"family": "meta", "type": kind, "payload": payload});
        let line =
            |line: Value| agent_event("source_line", json!({"line": {"$json": line.to_string()}}));
        match kind {
            0 => json!({ "any": value }),
            1 => agent_event("note", json!({ "arguments": value })),
            2 => agent_event("note", json!({ "other": value })),
            3 => agent_event("source_line", json!({"json": { "k": value }})),
            4 => line(json!({ "k": value })),
            _ => line(json!({"k": json!({ "k": value }).to_string()})),
        }
    })
}

struct Offsets(BTreeSet<u64>);

impl Sink for Offsets {
    fn hit(&mut self, _: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.0.insert(hit.offset.get());
        Continue(())
    }

    fn unreadable(&mut self, _: &SessionId, error: Error) {
        panic!("{error}");
    }
}

fn offsets_of_hits(store: &Store, session: &str, pattern: &str) -> BTreeSet<u64> {
    let (matcher, mut offsets) = (Matcher::new(pattern).unwrap(), Offsets(BTreeSet::new()));
    Searcher::new().search(&matcher, &[store.reader(session).unwrap()], &mut offsets).unwrap();
    offsets.0
}

proptest! {
    #[test]
    fn a_redaction_takes_out_all_that_a_search_finds(
        event in event(),
        pattern in prop::sample::select(&PATTERNS[..]),
    ) {
        let Fixture { store, journal, .. } = &Fixture::new(true);
        journal.append(AgentEvent::meta("note")).unwrap();
        journal.append(event.clone()).unwrap();
        let is_found = !offsets_of_hits(store, "s", pattern).is_empty();
        let is_redacted = fork(store, "s", "clean", pattern).unwrap().redacted > 0;
        prop_assert_eq!(offsets_of_hits(store, "clean", pattern), BTreeSet::new());
        // Only a redaction undoes escapes in plain text, so it finds more in JSON that was made a string.
        let has_escapes = event.to_string().contains(r"\\\\");
        prop_assert!(is_found == is_redacted || (is_redacted && has_escapes));
    }
}
