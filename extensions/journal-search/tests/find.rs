//! Which sessions a `Finder` gives, and in which order.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::ops::ControlFlow;

use journal_core::AgentEvent;
use journal_fs::{Options, Parent, Reader, Relation, Store};
use journal_search::{
    Error, Finder, Hit, Matcher, Offset, Period, Ranking, Searcher, SessionId, Sink,
};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use tempfile::TempDir;

struct Fixture {
    store: Store,
    dir: TempDir,
}

fn event(kind: &str, text: &str) -> String {
    let event = match kind {
        "prompt" => json!({"family": "loop", "type": "turn_started", "payload": {"prompt": text}}),
        "source_line" => {
            let line = json!({"$json": json!({"note": text}).to_string()});
            json!({"family": "meta", "type": kind, "payload": {"line": line}, "provenance": {"format": "pi", "line": 1}})
        }
        _ => {
            json!({"family": "loop", "type": "item_completed", "payload": {"item_type": kind, "content": text}})
        }
    };
    event.to_string()
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_chain::store(&dir), dir }
    }

    fn add(&self, session: &str, texts: &[(&str, &str)]) -> &Self {
        self.add_with(session, Options::default(), texts)
    }

    fn add_with(&self, session: &str, options: Options, texts: &[(&str, &str)]) -> &Self {
        let events = texts.iter().map(|(kind, text)| event(kind, text));
        self.store.open(session, options).unwrap().append_many(events).unwrap();
        self
    }

    fn sessions(&self) -> Vec<Reader> {
        self.store.select(&Default::default()).unwrap()
    }

    fn rank(&self, finder: Finder, words: &str) -> Ranking {
        finder.find(words, &self.sessions()).unwrap()
    }

    /// Each session that is found, as `ID:OFFSET`.
    fn find(&self, words: &str) -> String {
        places(&self.rank(Finder::new(), words))
    }
}

fn places(ranking: &Ranking) -> String {
    Vec::from_iter(ranking.best.iter().map(|it| format!("{}:{}", it.session, it.hit.offset)))
        .join(" ")
}

#[test]
fn a_session_needs_every_word_in_any_order_case_and_place() {
    let store = Fixture::new();
    store.add("all", &[("tool_result", "DUPLICATE key"), ("prompt", "Stripe's webhooks fail")]);
    store.add("two", &[("prompt", "stripe webhook"), ("message", "c++ (a.b)")]);
    assert_eq!(store.find("duplicate  WEBHOOK\tstripe Stripe"), "all:2");
    assert_eq!(store.find("(a.b) c++"), "two:2");
    let none = store.rank(Finder::new(), "duplicate a.b Absent");
    assert_eq!((none.matching, none.absent_words), (0, vec!["Absent".to_owned()]));
    assert_eq!(Finder::new().find(" \n", &[]).unwrap_err().code(), "invalid_pattern");
}

#[test]
fn text_needs_no_spaces_and_colours_and_accents_hide_nothing() {
    let store = Fixture::new();
    store
        .add("zh", &[("prompt", "支付回调重复触发了两次")])
        .add("th", &[("prompt", "การชำระเงินซ้ำ")]);
    store.add("fr", &[("tool_result", "CAFE\u{301} \x1b[31mfer\x1b[0mmé")]);
    assert_eq!(
        ["重复\u{3000}支付", "ชำระ", "fermé café"].map(|it| store.find(it)),
        ["zh:1", "th:1", "fr:1"]
    );
}

#[test]
fn what_people_said_outweighs_any_amount_of_tool_output() {
    let (store, log) = (Fixture::new(), "webhook failed\n".repeat(100));
    store
        .add("logs", &[("tool_result", &*log); 200])
        .add("answer", &[("message", "The webhook failed.")]);
    let filler = "filler ".repeat(200_000);
    store.add("asked", &[("tool_result", &filler), ("prompt", "Why has the webhook failed?")]);
    assert_eq!(store.find("webhook failed"), "asked:2 answer:1 logs:1");
}

#[test]
fn a_subagents_prompt_is_a_models_words() {
    let (store, parent) = (Fixture::new(), "b".parse().unwrap());
    let options = Options::default().parent(Parent::new(&parent, Offset::ZERO, Relation::Spawn));
    store.add("b", &[("prompt", "webhook")]).add_with("a", options, &[("prompt", "webhook")]);
    assert_eq!(store.find("webhook"), "b:1 a:1");
}

#[test]
fn a_rare_word_counts_for_more_than_a_common_one() {
    let store = Fixture::new();
    store.add("b", &[("prompt", "mutex"), ("tool_result", "tests")]);
    store.add("a", &[("prompt", "tests"), ("tool_result", "mutex")]);
    for session in ["c", "d", "e"] {
        store.add(session, &[("prompt", "tests")]);
    }
    assert_eq!(store.find("tests mutex"), "b:1 a:1");
}

#[test]
fn words_count_for_more_when_they_are_whole_and_together() {
    let store = Fixture::new();
    store.add("together", &[("prompt", "rate"), ("prompt", "the rateLimits")]);
    store.add("apart", &[("prompt", "rate rate"), ("prompt", "the limit")]);
    store.add("inside", &[("prompt", "generate"), ("prompt", "generate unlimited")]);
    assert_eq!(store.find("limit rate"), "together:2 apart:1 inside:2");
}

#[test]
fn the_title_blobs_and_source_lines_count_too() {
    let store = Fixture::new();
    store.add_with(
        "s",
        Options::default().title("Titled"),
        &[("source_line", "kept said"), ("message", "said")],
    );
    let journal = store.store.open("s", Options::default()).unwrap();
    journal.put_blob(&b"in a side file"[..], None).unwrap();
    let found =
        ["titled", "kept", "said", "side", "titled kept side"].map(|words| store.find(words));
    assert_eq!(found, ["s:0", "s:1", "s:2", "s:3", "s:3"]);
}

#[test]
fn it_can_be_limited_and_puts_the_newer_of_two_equals_first() {
    let store = Fixture::new();
    for day in 10..23 {
        let journal = store.store.open(format!("d{day}"), Options::default()).unwrap();
        journal
            .append(AgentEvent::turn_started("t", "needle").at(day * 100_000_000_000_000))
            .unwrap();
    }
    let all = store.rank(Finder::new(), "needle");
    assert_eq!((all.matching, all.best.len()), (13, 10));
    assert_eq!(places(&store.rank(Finder::new().limit(2), "needle")), "d22:1 d21:1");
    let period = Period { since: None, until: Some(1_100_000_000_000_000) };
    assert_eq!(places(&store.rank(Finder::new().period(period), "needle")), "d11:1 d10:1");
    for finder in [Finder::new().kind("message"), Finder::new().without_kind("prompt")] {
        assert_eq!(store.rank(finder, "needle").matching, 0);
    }
}

#[test]
fn a_damaged_session_is_named_and_ranked_by_what_comes_before_the_damage() {
    let store = Fixture::new();
    store.add("bad", &[("prompt", "needle"), ("message", "needle hay"), ("message", "end")]);
    store.add("good", &[("message", "needle")]);
    let segment = store.dir.path().join("bad/journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("hay", "hey")).unwrap();
    let ranking = store.rank(Finder::new(), "needle");
    let unreadable =
        Vec::from_iter(ranking.unreadable.iter().map(|(id, it)| (id.as_str(), it.code())));
    assert_eq!((&*places(&ranking), unreadable), ("bad:1 good:1", vec![("bad", "damaged")]));
}

#[derive(Default)]
struct SessionsWithHits(BTreeSet<SessionId>);

impl Sink for SessionsWithHits {
    fn hit(&mut self, session: &SessionId, _: Hit) -> ControlFlow<()> {
        self.0.insert(session.clone());
        ControlFlow::Continue(())
    }

    fn unreadable(&mut self, _: &SessionId, error: Error) {
        unreachable!("{error}");
    }
}

const PIECES: [&str; 10] = ["a", "B", "k", "é", "e\u{301}", "\"", "\\", "/", "\x1b[m", "\n"];
const KINDS: [&str; 4] = ["prompt", "message", "tool_result", "source_line"];

fn text(pieces: usize, most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(&PIECES[..pieces]), 1..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn it_gives_the_sessions_in_which_a_search_finds_each_word(
        sessions in prop::collection::vec(prop::collection::vec((select(&KINDS[..]), text(10, 12)), 1..6), 4),
        queries in prop::collection::vec(prop::collection::vec(text(8, 3), 1..4), 6),
    ) {
        let store = Fixture::new();
        for (number, texts) in sessions.iter().enumerate() {
            store.add(&format!("s{number}"), &Vec::from_iter(texts.iter().map(|(kind, text)| (*kind, &**text))));
        }
        for words in queries {
            let having = words.iter().map(|word| {
                let matcher = Matcher::builder().literal(true).ignore_case(true).build(word).unwrap();
                let mut sink = SessionsWithHits::default();
                Searcher::new().search(&matcher, &store.sessions(), &mut sink).unwrap();
                sink.0
            });
            let found = store.rank(Finder::new(), &words.join(" ")).best.into_iter().map(|it| it.session);
            prop_assert_eq!(Some(BTreeSet::from_iter(found)), having.reduce(|a, b| &a & &b), "{:?}", words);
        }
    }
}
