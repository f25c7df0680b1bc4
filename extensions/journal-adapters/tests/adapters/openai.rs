//! The items of the OpenAI Agents SDK.

use journal_adapters::openai::{Conversation, Items, JsonItems};
use journal_adapters::{Error, Host, Id, Result};
use journal_core::{ErrorKind, Json, JsonBuf};
use journal_fs::Store;

use crate::{Base, text};

const NEVER_EXPIRED: Option<fn(&String) -> Result<bool>> = None;

pub fn user(text: &str) -> String {
    format!(r#"{{"role":"user","content":{}}}"#, JsonBuf::from(text))
}

fn chat(base: &Base) -> Conversation<JsonItems> {
    Conversation::new(base.sessions(), Id::new("s"), JsonItems)
}

/// The items, as an adapter reads them that has nothing cached.
fn stored(base: &Base) -> Vec<String> {
    chat(base).items(None).unwrap().items
}

#[test]
fn every_item_comes_back_as_it_was_spelled() {
    let (base, huge) = (Base::new(), "é".repeat(1 << 20));
    let items = [
        user("é💬\u{fffd} \"\\\n\0"),
        user(&huge),
        user(&format!("{huge}\0")),
        r#"{"z":1.0,"content":[{"b":1e22,"a":{"$float":"nan"}}],"role":"assistant","\ud800":0}"#
            .to_owned(),
        r#"{"role":"user","content":"half \ud83d"}"#.to_owned(),
        r#"{"role":"user","content":null}"#.to_owned(),
        r#"{"role":"user"}"#.to_owned(),
        r#"{"role":"user","content":{"$blob":"blobs/none"}}"#.to_owned(),
        r#"{"type":"function_call","call_id":"\udc00","name":7,"arguments":"{}"}"#.to_owned(),
        format!("{}{}", "[".repeat(500), "]".repeat(500)),
        r#""only text""#.to_owned(),
    ];
    chat(&base).append(&items).unwrap();
    assert!(stored(&base) == items);
    assert_eq!(chat(&base).items(Some(2)).unwrap().items, items[items.len() - 2..]);
    assert_eq!(chat(&base).append(&[&*user("1"), "{"]).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(stored(&base).len(), items.len());
}

#[test]
fn items_are_the_events_of_a_conversation() {
    let base = Base::new();
    let call = r#"{"type":"function_call","call_id":"c1","name":"look","arguments":"{}"}"#;
    let output = r#"{"type":"function_call_output","call_id":"c1","output":"found"}"#;
    chat(&base).append(&[&*user("Find it"), call]).unwrap();
    chat(&base).append(&[output, r#"{"role":"assistant","content":"Done"}"#]).unwrap();

    let records = base.records("openai-s");
    let payloads: Vec<_> = records.iter().map(|record| record.payload().unwrap().text()).collect();
    assert_eq!(
        payloads,
        [
            r#"{"openai":{"$json":"{\"role\":\"user\",\"content\":null}"},"prompt":"Find it"}"#,
            r#"{"arguments":"{}","call_id":"c1","item_type":"tool_use","name":"look","openai":{"$json":"{\"type\":\"function_call\",\"call_id\":\"c1\",\"name\":\"look\",\"arguments\":null}"}}"#,
            r#"{"call_id":"c1","item_type":"tool_result","openai":{"$json":"{\"type\":\"function_call_output\",\"call_id\":\"c1\",\"output\":null}"},"result":"found"}"#,
            r#"{"content":"Done","item_type":"message","openai":{"$json":"{\"role\":\"assistant\",\"content\":null}"}}"#,
            r#"{"final":true,"usage":null}"#,
        ]
    );
    let turn = records[0].turn_id().map(Json::text).unwrap();
    assert!(records.iter().all(|record| record.turn_id().map(Json::text) == Some(turn)));
}

#[test]
fn a_pop_undoes_the_newest_item_unless_it_is_refused() {
    let base = Base::new();
    let chat = chat(&base);
    assert_eq!(chat.pop(|_| Ok(())).unwrap(), None);
    assert_eq!(base.store.sessions().unwrap(), []);

    chat.append(&[user("1"), user("2")]).unwrap();
    let refusal = chat.pop(|_| Err(Error::Host("wrong key".into()))).unwrap_err();
    assert_eq!(refusal.to_string(), "wrong key");
    assert_eq!(chat.pop(|_| Ok(())).unwrap(), Some(user("2")));
    chat.append(&[user("3")]).unwrap();
    assert_eq!(chat.items(None).unwrap().items, [user("1"), user("3")]);
    assert_eq!(stored(&base), [user("1"), user("3")]);
}

#[test]
fn a_compaction_takes_the_replaced_and_the_expired_items_off_the_disk() {
    let base = Base::new();
    let (chat, items) = (chat(&base), ["expired", "kept", "replaced"].map(|it| user(&text(it))));
    chat.append(&items).unwrap();
    let end = chat.items(None).unwrap().end;
    let is_expired = |item: &String| Ok(item.contains("expired"));
    assert!(chat.replace_newest(end, 1, &[user("summary")], Some(is_expired)).unwrap());
    assert_eq!(stored(&base), [items[1].clone(), user("summary")]);
    assert_eq!(base.count_on_disk("<expired>") + base.count_on_disk("<replaced>"), 0);
}

#[test]
fn a_compaction_loses_nothing_that_another_worker_did_meanwhile() {
    let base = Base::new();
    let (ours, theirs, summary) = (chat(&base), chat(&base), [user("summary")]);
    ours.append(&[user("1"), user("2")]).unwrap();
    let end = ours.items(None).unwrap().end;
    theirs.append(&[user("3")]).unwrap();
    assert!(!ours.replace_newest(end, 2, &summary, NEVER_EXPIRED).unwrap());
    ours.replace_all(Some(end), &summary).unwrap();
    assert_eq!(stored(&base), [user("summary"), user("3")]);

    // An equal item in the same place is still another item.
    let end = ours.items(None).unwrap().end;
    theirs.pop(|_| Ok(())).unwrap();
    theirs.append(&[user("3")]).unwrap();
    assert!(matches!(ours.replace_all(Some(end), &summary), Err(Error::ItemsRemoved)));
    theirs.clear().unwrap();
    assert!(matches!(ours.replace_all(Some(end), &summary), Err(Error::ItemsRemoved)));
    assert_eq!(base.store.sessions().unwrap(), []);
}

#[test]
fn a_new_conversation_reads_only_the_end_that_it_needs() {
    let base = Base::new();
    let mut all = Vec::from_iter((0..1000).map(|number| user(&format!("{number:02000}"))));
    chat(&base).append(&all).unwrap();
    for _ in 0..40 {
        assert_eq!(chat(&base).pop(|_| Ok(())).unwrap(), all.pop());
    }
    base.finish_writes();
    let (before, chat) = (base.store.bytes_read(), chat(&base));
    let newest = chat.items(Some(20)).unwrap();
    assert!(newest.items == all[940..] && !newest.is_all);
    chat.append(&[user("more")]).unwrap();
    assert!(base.store.bytes_read() - before < 1 << 20);

    all.push(user("more"));
    for limit in [0, 32, 300, 960, 961, 5000] {
        let newest = chat.items(Some(limit)).unwrap();
        assert!(newest.items == all[961_usize.saturating_sub(limit)..]);
        assert_eq!(newest.is_all, limit >= 961);
    }
}

/// Removes the session while its items are being read, as another process may.
struct Removing(Store);

impl Host for Removing {}

impl Items for Removing {
    type Item = String;

    fn make(&self, json: &str) -> Result<String> {
        self.0.remove("openai-s")?;
        JsonItems.make(json)
    }

    fn copy(&self, item: &String) -> Result<String> {
        JsonItems.copy(item)
    }
}

#[test]
fn a_lost_blob_is_damage_unless_its_session_has_just_been_deleted() {
    let base = Base::new();
    chat(&base).append(&[user("small"), user(&"x".repeat(2 << 20))]).unwrap();
    base.finish_writes();
    std::fs::remove_dir_all(base.dir.path().join("openai-s/blobs")).unwrap();
    let loss = chat(&base).items(None).unwrap_err();
    assert_eq!((loss.kind(), loss.code()), (ErrorKind::Corrupt, "blob_missing"));

    let racing = Conversation::new(base.sessions(), Id::new("s"), Removing(base.store.clone()));
    assert_eq!(racing.items(None).unwrap().items, [""; 0]);
}
