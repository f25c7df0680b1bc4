//! The transcripts of the Claude Agent SDK.

use journal_adapters::claude::{Key, Summarizer, Transcripts};
use journal_adapters::{Host, Id, Result};
use journal_core::ErrorKind;
use serde_json::{Value, json};

use crate::Base;

/// Its summary is the count of the entries.
pub struct Counting;

impl Host for Counting {}

impl Summarizer for Counting {
    fn summarize(&self, before: &str, entries: &[String]) -> Result<String> {
        let before = serde_json::from_str::<Value>(before).unwrap()["count"].as_u64().unwrap_or(0);
        Ok(json!({"count": before + entries.len() as u64}).to_string())
    }
}

fn store(base: &Base) -> Transcripts<Counting> {
    Transcripts::new(base.sessions(), Counting)
}

pub fn key(session: &str) -> Key {
    Key::main(Id::new("project"), Id::new(session))
}

fn subagent(session: &str, subpath: &str) -> Key {
    Key { subpath: Some(Id::new(subpath)), ..key(session) }
}

pub fn entry(uuid: &str) -> String {
    format!(r#"{{"uuid":"{uuid}","type":"user","message":{{"role":"user","content":"Hi"}}}}"#)
}

fn summaries(base: &Base) -> Vec<(Id, String)> {
    let summaries = store(base).summaries(&Id::new("project")).unwrap().into_iter();
    summaries.map(|it| (it.key.session, it.data.unwrap().into_text())).collect()
}

#[test]
fn an_entry_is_stored_once_if_it_has_a_uuid() {
    let base = Base::new();
    assert_eq!(store(&base).load(&key("s")).unwrap(), None);
    let [a, b, none, high, low] = ["a", "b", "", r"\ud800", r"\udc00"].map(entry);
    store(&base).append(&key("s"), &[&a, &a, &none, &high]).unwrap();
    store(&base).append(&key("s"), &[&entry(r"\u0061"), &b, &none, &high, &low]).unwrap();
    assert_eq!(
        store(&base).load(&key("s")).unwrap().unwrap(),
        [a, none.clone(), high, b, none, low]
    );
}

#[test]
fn a_batch_with_an_entry_that_is_no_object_stores_nothing() {
    let base = Base::new();
    let refusal = store(&base).append(&key("s"), &[&*entry("a"), "[]"]).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
    assert_eq!(store(&base).load(&key("s")).unwrap(), None);
}

#[test]
fn a_listing_has_a_projects_main_transcripts_with_their_times() {
    let base = Base::new();
    let elsewhere = Key::main(Id::new("other"), Id::new("a"));
    for key in [key("a"), key("B:1"), subagent("a", "agent"), elsewhere] {
        store(&base).append(&key, &[entry("1")]).unwrap();
    }
    let listed = store(&base).list(&Id::new("project")).unwrap();
    let [(a, earlier), (b, later)] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!([a, b], [&Id::new("a"), &Id::new("B:1")]);
    assert!(earlier < later);
}

#[test]
fn a_summary_is_right_whatever_is_left_of_its_cache_file() {
    let base = Base::new();
    let file = base.dir.path().join(key("s").name()).join("summary.cache");
    store(&base).append(&key("s"), &[entry("1")]).unwrap();
    let stale = std::fs::read(&file).unwrap();
    store(&base).append(&key("s"), &[entry("2")]).unwrap();
    for left in [std::fs::read(&file).unwrap(), stale, vec![0; 50]] {
        std::fs::write(&file, left).unwrap();
        assert_eq!(summaries(&base), [(Id::new("s"), r#"{"count":2}"#.to_owned())]);
    }
}

#[test]
fn subagents_are_listed_oldest_first_and_deleted_with_their_parent() {
    let (base, subpaths) = (Base::new(), ["z/Agent 1", "a"]);
    let store = store(&base);
    for key in subpaths.map(|it| subagent("s", it)).into_iter().chain([key("s"), key("other")]) {
        store.append(&key, &[entry("1")]).unwrap();
    }
    assert_eq!(store.subpaths(&key("s")).unwrap(), subpaths.map(Id::new));
    let parents = base.store.read_meta(subagent("s", "a").name()).unwrap().spawned_by();
    assert_eq!(parents, [key("s").name().parse().unwrap()]);

    store.delete(&subagent("s", "a")).unwrap();
    assert_eq!(store.subpaths(&key("s")).unwrap(), [Id::new(subpaths[0])]);
    store.delete(&key("s")).unwrap();
    assert_eq!(base.store.sessions().unwrap(), [key("other").name().parse().unwrap()]);
}
