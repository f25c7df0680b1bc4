//! Calls on a database that another machine gets in the way of, before each pair of their requests.
//!
//! The result, and what is stored, must be as if the call had run alone: before, between or after the rival's
//! two steps.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::iter::repeat_with;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use journal_adapters::claude::Transcripts;
use journal_adapters::langgraph::{Saver, ThreadQuery};
use journal_adapters::openai::{Conversation, JsonItems};
use journal_adapters::{Id, Result, Sessions};
use journal_core::ErrorKind;
use journal_fs::Store;
use serde_json::json;

use crate::claude::{Counting, entry, key};
use crate::openai::user;
use crate::relay::Relay;
use crate::serializer::{JsonSerializer, checkpoint, thread, values};
use crate::text;

/// A call that sends more requests than this would never end.
const MAX_REQUESTS: u32 = 200;

/// A call, which gives its result as text.
type Call = fn(&Sessions) -> Result<String>;
/// One of the rival's steps, by its number.
type Step = fn(&Sessions, u32) -> Result<()>;

struct Adapter {
    fill: fn(&Sessions) -> Result<()>,
    /// Shows all that is stored.
    show: Call,
    calls: &'static [(&'static str, Call)],
    rivals: &'static [(&'static str, Step)],
}

impl Adapter {
    /// Tries each call against each rival, with nothing cached and with a cached state.
    fn check(&self, schema: &str) {
        let (relay, mut faults) = (Relay::start(schema), BTreeSet::new());
        for (name, call) in self.calls {
            for (rival, step) in self.rivals {
                let allowed = [0, 1, 2].map(|steps| self.alone(&relay.direct, *call, *step, steps));
                for is_cached in [false, true] {
                    each_pair(|before| {
                        let (outcome, steps) = self.race(&relay, *call, *step, is_cached, before);
                        if !allowed.contains(&outcome) {
                            faults.insert(format!("{name} against {rival}: {outcome}"));
                        }
                        steps
                    });
                }
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }

    /// The outcome if the call comes after so many of the rival's steps.
    fn alone(&self, store: &Store, call: Call, step: Step, steps: u32) -> String {
        let rival = self.start(store);
        (0..steps).try_for_each(|number| step(&rival, number)).unwrap();
        let result = call(&Sessions::new(store.clone())).unwrap();
        self.finish(store, Ok(result), step, steps)
    }

    /// The outcome if the rival's steps come before the requests with these numbers, and how many did.
    fn race(
        &self,
        relay: &Relay,
        call: Call,
        step: Step,
        is_cached: bool,
        before: [u32; 2],
    ) -> (String, u32) {
        let (rival, ours) = (self.start(&relay.direct), Sessions::new(relay.relayed.clone()));
        if is_cached {
            (self.show)(&ours).unwrap();
        }
        let (steps, mut requests) = (Arc::new(AtomicU32::new(0)), 0);
        let counter = steps.clone();
        let hook = move || {
            if before.contains(&requests) {
                step(&rival, counter.fetch_add(1, Ordering::SeqCst)).unwrap();
            }
            requests += 1;
            if requests == MAX_REQUESTS {
                eprintln!("a call never ends, with a rival before the requests {before:?}");
                std::process::exit(1);
            }
        };
        // A caller tries again after `journal_locked`, as the Python package does.
        let is_final =
            |result: &Result<_>| !result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Locked);
        let result = relay.with_hook(hook, || repeat_with(|| call(&ours)).find(is_final).unwrap());
        let steps = steps.load(Ordering::SeqCst);
        (self.finish(&relay.direct, result, step, steps), steps)
    }

    fn start(&self, store: &Store) -> Sessions {
        for name in store.sessions().unwrap() {
            store.remove(name).unwrap();
        }
        let sessions = Sessions::new(store.clone());
        (self.fill)(&sessions).unwrap();
        sessions
    }

    /// Takes the rival's remaining steps, and gives the call's result with what is stored then.
    fn finish(&self, store: &Store, result: Result<String>, step: Step, steps: u32) -> String {
        let sessions = Sessions::new(store.clone());
        (steps..2).try_for_each(|number| step(&sessions, number)).unwrap();
        let stored = (self.show)(&sessions).unwrap();
        format!("{:?}, leaving {stored}", result.map_err(|error| error.code()))
    }
}

/// Gives `race` each pair of a call's requests. It returns how many of the two the call came to.
fn each_pair(mut race: impl FnMut([u32; 2]) -> u32) {
    for first in 0.. {
        for second in first + 1.. {
            match race([first, second]) {
                0 => return assert!(first > 0, "the call sent no request"),
                1 => break,
                _ => {}
            }
        }
    }
}

/// A result as text, without the filling of long values.
fn shown(result: Result<impl Debug>) -> Result<String> {
    result.map(|value| format!("{value:?}").split('x').collect())
}

/// A text that is stored as a blob, which a call reads only when it needs it.
fn huge() -> String {
    text("huge") + &"x".repeat(1 << 20)
}

fn saver(sessions: &Sessions) -> Saver<JsonSerializer> {
    Saver::new(sessions.clone(), JsonSerializer { key: None })
}

fn put(sessions: &Sessions, number: u32, value: String) -> Result<()> {
    saver(sessions).put(&thread("t"), &checkpoint(number, json!({"value": value})))
}

fn checkpoints(sessions: &Sessions) -> Result<String> {
    shown(
        ["t", "copy"]
            .map(|id| saver(sessions).checkpoint_ids(&thread(id), None))
            .into_iter()
            .collect::<Result<Vec<_>>>(),
    )
}

fn delete_run(sessions: &Sessions, number: u32) -> Result<()> {
    saver(sessions).delete_runs(&thread("t"), &[format!("run {number}")].into())
}

fn list_threads(sessions: &Sessions) -> Result<String> {
    let query = ThreadQuery { filter: None, required: Vec::new(), before: None, limit: None };
    let threads = saver(sessions).recent_threads(&query, |damage| panic!("{damage}"))?;
    shown(Ok(Vec::from_iter(threads.iter().map(|thread| thread.step))))
}

#[test]
#[ignore = "needs a server"]
fn a_langgraph_call_that_loses_races_acts_as_if_alone() {
    let small = Adapter {
        fill: |it| put(it, 1, text(1)).and_then(|()| put(it, 2, text(2))),
        show: checkpoints,
        calls: &[
            ("put", |it| shown(put(it, 3, text(3)))),
            ("list", list_threads),
            ("prune", |it| shown(saver(it).prune(&thread("t")))),
            ("delete_runs", |it| shown(delete_run(it, 1))),
            ("delete", |it| shown(saver(it).delete_thread(&thread("t")))),
        ],
        rivals: &[
            ("put", |it, step| put(it, 10 + step, text(step))),
            ("delete_runs", |it, step| {
                put(it, 10 + step, text(step))?;
                delete_run(it, 10 + step)
            }),
            ("delete", |it, step| {
                saver(it).delete_thread(&thread("t"))?;
                put(it, 1, text(step))?;
                put(it, 10 + step, text(step))
            }),
        ],
    };
    small.check("langgraph_races");
    let with_blob = Adapter {
        fill: |it| put(it, 2, huge()),
        calls: &[
            ("get", |it| {
                shown(saver(it).checkpoint(&thread("t"), "", None, None).map(|it| it.map(values)))
            }),
            ("copy", |it| shown(saver(it).copy_thread(&thread("t"), &thread("copy")))),
        ],
        rivals: &small.rivals[2..],
        ..small
    };
    with_blob.check("langgraph_races");
}

fn chat(sessions: &Sessions) -> Conversation<JsonItems> {
    Conversation::new(sessions.clone(), Id::new("s"), JsonItems)
}

fn items(sessions: &Sessions) -> Result<String> {
    shown(chat(sessions).items(None).map(|newest| newest.items))
}

fn pop(sessions: &Sessions) -> Result<String> {
    shown(chat(sessions).pop(|_| Ok(())))
}

#[test]
#[ignore = "needs a server"]
fn an_openai_call_that_loses_races_acts_as_if_alone() {
    let small = Adapter {
        fill: |it| chat(it).append(&[user("1"), user("2")]),
        show: items,
        calls: &[
            ("append", |it| shown(chat(it).append(&[user("3")]))),
            ("pop", pop),
            ("compact", |it| shown(chat(it).replace_all(None, &[user("summary")]))),
            ("clear", |it| shown(chat(it).clear())),
        ],
        rivals: &[
            ("append", |it, step| chat(it).append(&[user(&text(step))])),
            ("clear", |it, step| {
                chat(it).clear()?;
                if step == 0 { chat(it).append(&[user("anew")]) } else { Ok(()) }
            }),
            ("compact", |it, step| chat(it).replace_all(None, &[user(&text(step))])),
        ],
    };
    small.check("openai_races");
    Adapter { fill: |_| Ok(()), ..small }.check("openai_races");
    let with_blob = Adapter {
        fill: |it| chat(it).append(&[user(&huge())]),
        calls: &[("items", items), ("pop", pop)],
        rivals: &small.rivals[2..],
        ..small
    };
    with_blob.check("openai_races");
}

fn transcripts(sessions: &Sessions) -> Transcripts<Counting> {
    Transcripts::new(sessions.clone(), Counting)
}

#[test]
#[ignore = "needs a server"]
fn a_claude_call_that_loses_races_acts_as_if_alone() {
    let adapter = Adapter {
        fill: |it| transcripts(it).append(&key("s"), &[entry("1")]),
        show: |it| shown(transcripts(it).load(&key("s"))),
        calls: &[
            ("append", |it| shown(transcripts(it).append(&key("s"), &[entry("1"), entry("2")]))),
            ("delete", |it| shown(transcripts(it).delete(&key("s")))),
            ("load", |it| shown(transcripts(it).load(&key("s")))),
        ],
        rivals: &[
            ("append", |it, step| transcripts(it).append(&key("s"), &[entry(&text(step))])),
            ("delete", |it, step| {
                transcripts(it).delete(&key("s"))?;
                transcripts(it).append(&key("s"), &[entry(&text(step))])
            }),
        ],
    };
    adapter.check("claude_races");
}
