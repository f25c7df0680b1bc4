//! Listing the secrets in sessions.

use std::ops::ControlFlow::Continue;

use journal_checkpoint::{AgentEvent, Projection, Reason, Store};
use journal_redact::Secret;
use serde_json::json;

use crate::fixture::{Fixture, Saves, clean_all};
use crate::rules::{samples, token};

pub fn scan(store: &Store) -> Vec<Secret> {
    let sessions = store.select(&Default::default()).unwrap();
    let mut secrets = Vec::new();
    let keep = |found: journal_redact::Result<_>| {
        secrets.push(found.unwrap());
        Continue(())
    };
    journal_redact::scan(&sessions, keep).unwrap();
    secrets
}

#[test]
fn each_rule_is_named_and_its_preview_shows_little_and_a_redaction_leaves_none() {
    let fixture = Fixture::new(true);
    let (store, journal) = (&fixture.store, &fixture.journal);
    for (_, parts) in samples() {
        journal.append(AgentEvent::message("t", format!("see {}\n", parts.concat()))).unwrap();
    }
    let found = scan(store);
    assert_eq!(found.len(), samples().len(), "{found:?}");
    for ((rule, [_, secret, _]), (found, offset)) in samples().iter().zip(found.iter().zip(1..)) {
        assert_eq!((found.rule, found.offset.get()), (*rule, offset));
        let shown = found.preview.split('…').filter(|part| secret.contains(part)).map(str::len);
        assert!(shown.sum::<usize>() * 5 <= secret.len() * 2, "{found:?}");
    }
    fixture.journal.close().unwrap();
    assert_eq!(clean_all(store, &[]).sessions[0].redacted, samples().len() as u64);
    assert_eq!(scan(store), []);
}

#[test]
fn every_key_of_a_line_a_blob_a_snapshot_and_the_title_is_listed_once() {
    let fixture = Fixture::new(true);
    let (store, journal) = (&fixture.store, &fixture.journal);
    let coloured = token(3).replacen('_', "_\x1b[0m", 1);
    let line = format!("A={0} B={1} C={coloured} A={0}", token(1), token(2));
    journal.append(AgentEvent::message("t", line)).unwrap();
    let large = format!("{} {} {}", token(4), "-".repeat(3 << 20), token(5));
    journal.put_blob(large.as_bytes(), None).unwrap();
    for state in [json!({"old": token(6), "copy": token(1)}), json!({"new": token(7)})] {
        fixture.turn("go on");
        Projection::resume(journal, Saves(state)).unwrap().checkpoint(Reason::Manual).unwrap();
    }
    journal.update_meta([("title", token(8).into())]).unwrap();

    let found = scan(store);
    let offset_of = |seed| {
        let is_it = |secret: &&Secret| secret.preview.ends_with(&token(seed)[36..]);
        found.iter().find(is_it).map(|secret| secret.offset.get())
    };
    assert_eq!([1, 2, 3, 4, 5, 6, 7, 8].map(offset_of), [1, 1, 1, 2, 2, 6, 10, 0].map(Some));
    assert_eq!(found.len(), 8);
}
