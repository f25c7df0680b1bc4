//! What all the adapters share: names, catching up, the cache and the lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use journal_adapters::openai::{Conversation, Items, JsonItems};
use journal_adapters::{Host, Id, Result, Sessions, StateCache};
use journal_core::{AgentEvent, ErrorKind, Offset};

use crate::Base;
use crate::openai::user;

/// Gives each item as one shared string, so that a test can tell a cached item from a new one.
struct Shared;

impl Host for Shared {}

impl Items for Shared {
    type Item = Arc<str>;

    fn make(&self, json: &str) -> Result<Arc<str>> {
        Ok(json.into())
    }

    fn copy(&self, item: &Arc<str>) -> Result<Arc<str>> {
        Ok(item.clone())
    }
}

fn say(sessions: &Sessions, id: &str, text: &str) {
    Conversation::new(sessions.clone(), Id::new(id), Shared).append(&[user(text)]).unwrap();
}

fn items(sessions: &Sessions, id: &str) -> Vec<Arc<str>> {
    Conversation::new(sessions.clone(), Id::new(id), Shared).items(None).unwrap().items
}

fn said(texts: &[&str]) -> Vec<Arc<str>> {
    texts.iter().map(|text| user(text).into()).collect()
}

fn is_cached(item: &Arc<str>) -> bool {
    Arc::strong_count(item) > 1
}

#[test]
fn every_id_gets_a_safe_name_of_its_own() {
    let base = Base::new();
    let name = |id: Id| Conversation::new(base.sessions(), id, JsonItems).name().to_owned();
    // Stored sessions are found by these names, so they must never change.
    assert_eq!(name(Id::new("plain-id_1")), "openai-plain-id_1");
    assert_eq!(name(Id::new("user:42/é")), "openai-user_42__--e2afc0679e615b20da6b3850dc59b11f");

    let (long, spelled) = ("x".repeat(5000), name(Id::new("Chat")).replace("openai-", ""));
    let texts = ["Chat", "chat", "", ".", "..", "a/b", "a\0b", "a--b", "\u{fffd}", &long, &spelled];
    let halves = [r#""\ud800""#, r#""\udc00""#].map(|json| Id::from_json(json).unwrap());
    let names: BTreeSet<_> = texts.map(Id::new).into_iter().chain(halves).map(name).collect();
    assert_eq!(names.len(), texts.len() + 2);
    let is_safe = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "_-".contains(it);
    assert!(names.iter().all(|name| name.len() < 100 && name.chars().all(is_safe)));
    assert!(Id::from_json("1").is_err());
}

#[test]
fn catching_up_applies_only_what_is_new() {
    let base = Base::new();
    let (ours, theirs) = (base.sessions(), base.sessions());
    say(&ours, "s", "1");
    let first = items(&ours, "s").remove(0);
    say(&theirs, "s", "2");
    say(&ours, "s", "3");
    assert_eq!(items(&ours, "s"), said(&["1", "2", "3"]));
    assert!(Arc::ptr_eq(&items(&ours, "s")[0], &first));
}

#[test]
fn a_cached_state_notices_a_rewind_a_removal_and_a_successor() {
    let base = Base::new();
    let (ours, theirs) = (base.sessions(), base.sessions());
    say(&ours, "s", "1");
    say(&ours, "s", "2");
    assert_eq!(items(&ours, "s").len(), 2);
    base.open("openai-s").append(AgentEvent::rewind(Offset::FIRST)).unwrap();
    assert_eq!(items(&ours, "s"), said(&["1"]));

    // The successor has as many records, and as many bytes.
    let clear = || Conversation::new(theirs.clone(), Id::new("t"), Shared).clear().unwrap();
    say(&ours, "t", "1");
    assert_eq!(items(&ours, "t"), said(&["1"]));
    clear();
    say(&theirs, "t", "2");
    assert_eq!(items(&ours, "t"), said(&["2"]));
    clear();
    assert_eq!(items(&ours, "t"), []);
    assert!(!base.dir.path().join("openai-t").exists());
}

#[test]
fn the_cache_drops_the_states_that_were_used_longest_ago() {
    static BY_BYTES: StateCache = StateCache::new(100, 35_000);
    static BY_COUNT: StateCache = StateCache::new(3, usize::MAX);
    static TINY: StateCache = StateCache::new(100, 1);
    for (cache, kept) in [(&BY_BYTES, "ade"), (&BY_COUNT, "ade"), (&TINY, "e")] {
        let (base, mut made) = (Base::new(), Vec::new());
        let sessions = base.sessions().with_cache(cache);
        for id in ["a", "b", "c", "d", "e"] {
            items(&sessions, "a");
            say(&sessions, id, &"x".repeat(10_000));
            made.push((id, items(&sessions, id).remove(0)));
        }
        let cached = made.iter().filter(|(_, item)| is_cached(item)).map(|(id, _)| *id);
        assert_eq!(cached.collect::<String>(), kept);
        assert_eq!(items(&sessions, "b")[0], made[1].1);
    }
}

#[test]
fn the_states_of_an_adapter_that_is_closed_or_gone_are_dropped() {
    static CACHE: StateCache = StateCache::new(100, usize::MAX);
    let base = Base::new();
    let sessions = base.sessions().with_cache(&CACHE);
    say(&sessions, "s", "1");
    let item = items(&sessions, "s").remove(0);
    assert!(is_cached(&item) && sessions.cached_bytes() > 0);
    sessions.close();
    assert!(!is_cached(&item) && sessions.cached_bytes() == 0);

    let item = items(&sessions, "s").remove(0);
    drop(sessions);
    say(&base.sessions().with_cache(&CACHE), "other", "1");
    assert!(!is_cached(&item));
}

#[test]
fn a_write_that_is_locked_out_changes_nothing_and_can_be_made_again() {
    let base = Base::new();
    let chat = Conversation::new(base.sessions(), Id::new("s"), JsonItems);
    chat.append(&[user("1")]).unwrap();
    let other_writer = base.open(chat.name());
    for refused in [chat.append(&[user("2")]), chat.pop(|_| Ok(())).map(drop), chat.clear()] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Locked);
    }
    assert_eq!(chat.items(None).unwrap().items, [user("1")]);
    drop(other_writer);
    chat.append(&[user("2")]).unwrap();
    assert_eq!(chat.items(None).unwrap().items, [user("1"), user("2")]);
}

#[test]
fn threads_that_write_one_session_lose_nothing() {
    let base = Base::new();
    let adapters = [base.sessions(), base.sessions()];
    std::thread::scope(|scope| {
        for (thread, sessions) in adapters.iter().cycle().take(4).enumerate() {
            let chat = Conversation::new(sessions.clone(), Id::new("s"), Shared);
            scope.spawn(move || {
                for number in 0..10 {
                    chat.append(&[user(&format!("{thread} {number}"))]).unwrap();
                }
            });
        }
    });
    assert_eq!(BTreeSet::from_iter(items(&adapters[0], "s")).len(), 40);
    assert_eq!(items(&adapters[0], "s"), items(&base.sessions(), "s"));
}

#[test]
fn a_call_from_inside_another_is_refused_and_does_not_hang() {
    let base = Base::new();
    let chat = Conversation::new(base.sessions(), Id::new("s"), JsonItems);
    chat.append(&[user("1")]).unwrap();
    let refused = chat.pop(|_| chat.items(None).map(drop)).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Locked);
    assert_eq!(chat.items(None).unwrap().items, [user("1")]);
}
