//! Properties of whole journals. `cargo xtask props` runs more cases, with other seeds.

use std::os::unix::fs::FileExt;

use journal_chain::{Verdict, verify};
use journal_core::{Event, JsonBuf, Offset, Record};
use journal_fs::{Depth, Durability, Error, Journal, View};
use proptest::prelude::*;

use crate::fixture::{Fixture, note, offsets};
use crate::fs;

#[derive(Clone, Debug)]
enum Step {
    Batch(Vec<usize>),
    Each(Vec<usize>),
    Submit(Vec<usize>),
    Refused,
    Expect {
        stale: bool,
    },
    Reopen {
        cap: u64,
        batched: bool,
    },
    /// The writer dies after writing this share of a batch.
    Tear(Vec<usize>, f64),
    Read(u64, u64),
}

fn step() -> impl Strategy<Value = Step> {
    let sizes =
        || prop::collection::vec(prop_oneof![5 => 0..200_usize, 1 => 0..40_000_usize], 0..5);
    prop_oneof![
        sizes().prop_map(Step::Batch),
        sizes().prop_map(Step::Each),
        sizes().prop_map(Step::Submit),
        Just(Step::Refused),
        any::<bool>().prop_map(|stale| Step::Expect { stale }),
        (1..30_000_u64, any::<bool>()).prop_map(|(cap, batched)| Step::Reopen { cap, batched }),
        (sizes(), 0.0..1.0).prop_map(|(sizes, share)| Step::Tear(sizes, share)),
        (0..40_u64, 0..40_u64).prop_map(|(from, to)| Step::Read(from, to)),
    ]
}

/// Makes events of these sizes, and adds them to the model: the text of each record, in order.
fn events(sizes: &[usize], model: &mut Vec<String>) -> Vec<Event> {
    let event = |&size: &usize| {
        model.push(format!("{}{}", model.len(), "é".repeat(size)));
        Event::from_json(JsonBuf::object([("text", model[model.len() - 1].as_str())]).text())
            .unwrap()
    };
    sizes.iter().map(event).collect()
}

fn texts(records: impl Iterator<Item = journal_fs::Result<Record>>) -> Vec<String> {
    records
        .map(|record| record.unwrap().json().get("text").unwrap().to_text().into_owned())
        .collect()
}

fn take(step: Step, journal: Journal, fixture: &Fixture, model: &mut Vec<String>) -> Journal {
    match step {
        Step::Batch(sizes) => assert_eq!(
            journal.append_many(events(&sizes, model)).unwrap().last(),
            model.len() as u64
        ),
        Step::Each(sizes) => assert_eq!(
            journal.append_each(events(&sizes, model)).unwrap().last(),
            model.len() as u64
        ),
        Step::Submit(sizes) => drop(journal.submit(events(&sizes, model))),
        Step::Refused => assert!(journal.append_many(["{}", "{\"hash\":1}"]).is_err()),
        Step::Expect { stale } => {
            let expected = Offset::new(model.len() as u64 + u64::from(stale));
            let check = |view: &View| view.expect_end(expected).map(|()| events(&[1], model));
            assert_eq!(matches!(journal.append_checked(check), Err(Error::Conflict { .. })), stale);
        }
        Step::Reopen { cap, batched } => {
            drop(journal);
            let durability = if batched { Durability::Batched } else { Durability::Synced };
            return fixture
                .store
                .open("s", fixture.options().segment_cap(cap).durability(durability))
                .unwrap();
        }
        // A database stores whole commits only.
        Step::Tear(..) if !fixture.store.is_directory() => {}
        Step::Tear(sizes, share) => {
            drop(journal);
            let (newest, before) = fixture.files("journal").pop_last().unwrap();
            fixture.above_head(|journal| {
                drop(journal.append_many(events(&sizes, &mut model.clone())))
            });
            let mut now = fixture.files("journal").split_off(&newest);
            let after = now.remove(&newest).unwrap();
            now.keys().for_each(|later| fs::remove_file(later).unwrap());
            fs::write(
                newest,
                &after[..before.len() + ((after.len() - before.len()) as f64 * share) as usize],
            )
            .unwrap();
            assert_eq!(texts(fixture.reader().records(..).unwrap()), *model);
            return fixture.open();
        }
        Step::Read(from, to) => {
            journal.sync().unwrap();
            let expected =
                (1..).zip(model.iter()).filter(|(offset, _)| (from..=to).contains(offset));
            let found = fixture
                .reader()
                .survey(Depth::Glance)
                .unwrap()
                .records(Offset::new(from)..=Offset::new(to));
            assert_eq!(texts(found), expected.map(|(_, text)| text.clone()).collect::<Vec<_>>());
        }
    }
    journal
}

/// JSON text in many spellings, with the value that it stands for.
fn spelled() -> impl Strategy<Value = String> {
    let string =
        r#""([a-z /é😀\x7f\u{2028}]|\\["\\/bfnrt]|\\u00[0-7][0-9a-fA-F]|\\ud83d\\uDE00){0,8}""#;
    let number = prop_oneof![
        "-?[1-9][0-9]{0,18}",
        r"-?(0|[1-9][0-9]{0,7})\.[0-9]{1,9}([eE][+-]?[0-9]{1,2})?",
        any::<f64>().prop_filter("finite", |it| it.is_finite()).prop_map(|it| format!("{it:e}")),
    ];
    prop_oneof![string, number, "true|false|null"].prop_recursive(4, 30, 5, move |inner| {
        let object = |members: Vec<(String, String)>| {
            let members: Vec<_> = members
                .iter()
                .enumerate()
                .map(|(at, (key, value))| format!("{}{at}\" :{value}", &key[..key.len() - 1]))
                .collect();
            format!("{{{} }}", members.join(",\t"))
        };
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5)
                .prop_map(|items| format!("[ {}]", items.join(" ,"))),
            prop::collection::vec((string, inner), 0..5).prop_map(object),
        ]
    })
}

/// A value in which floats compare as doubles, whichever features serde_json has.
fn meaning(text: &str) -> serde_json::Value {
    use serde_json::Value;
    fn settle(value: Value) -> Value {
        match value {
            Value::Number(number) if number.is_f64() => number.as_f64().into(),
            Value::Array(items) => items.into_iter().map(settle).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, value)| (key, settle(value))).collect()
            }
            other => other,
        }
    }
    settle(serde_json::from_str(text).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn any_sequence_of_operations_matches_a_list(chained: bool, steps in prop::collection::vec(step(), 1..25)) {
        let (fixture, mut model) = (Fixture::new(chained), Vec::new());
        steps.into_iter().fold(fixture.open(), |journal, step| take(step, journal, &fixture, &mut model)).close().unwrap();
        let view = fixture.reader().status().unwrap().view;
        prop_assert_eq!(view.state().as_str(), "ok");
        prop_assert_eq!(&texts(view.records(..)), &model);
        model.reverse();
        prop_assert_eq!(texts(view.backward()), model);
    }

    #[test]
    fn whatever_is_accepted_reads_back_equal(chained: bool, values in prop::collection::vec(spelled(), 1..30)) {
        let fixture = Fixture::new(chained);
        fixture.open().append_many(values.iter().map(|value| format!("{{\"payload\":[{value}]}}"))).unwrap();
        let records = fixture.reader().read_all(..).unwrap();
        prop_assert_eq!(records.len(), values.len());
        for (record, value) in records.iter().zip(&values) {
            prop_assert_eq!(&meaning(record.payload().unwrap().text())[0], &meaning(value));
        }
    }
}

/// Three records in two segments, all at or below `HEAD`.
fn small_chain() -> Fixture {
    let fixture = Fixture::new(true);
    let journal = fixture.store.open("s", fixture.options().segment_cap(300)).unwrap();
    journal.append_many([r#"{"a":"é\n\u001b","f":1.0e3}"#, r#"{"z":[true,{"k":-1}]}"#]).unwrap();
    journal.append(note(3)).unwrap();
    fixture
}

#[track_caller]
fn assert_reported(fixture: &Fixture, offset: u64, what: std::fmt::Arguments<'_>) {
    let reader = fixture.reader();
    assert!(
        matches!(verify(&reader).unwrap(), Verdict::Broken(damage) if damage.offset == offset),
        "{what}"
    );
    let mut streamed: Vec<_> = reader.records(..).unwrap().collect();
    assert_eq!(streamed.pop().unwrap().unwrap_err().damage().unwrap().offset, offset, "{what}");
    assert_eq!(offsets(streamed), Vec::from_iter(1..offset), "{what}");
}

#[test]
fn every_single_byte_change_and_every_truncation_is_reported_at_its_offset() {
    let fixture = small_chain();
    // With the default number of cases, each byte gets 20 other values; with more, all 255.
    let exhaustive = ProptestConfig::default().cases > 256;
    let mut offset = 1;
    for (path, bytes) in fixture.files("journal") {
        let file = fs::OpenOptions::new().write(true).open(&path).unwrap();
        for (at, &byte) in (0..).zip(&bytes) {
            let is_tried = |other: &u8| {
                exhaustive
                    || (other ^ byte).is_power_of_two()
                    || b"\0\n \"\\{},:0e-".contains(other)
            };
            for other in (0..=255).filter(|other| *other != byte).filter(is_tried) {
                file.write_all_at(&[other], at).unwrap();
                assert_reported(
                    &fixture,
                    offset,
                    format_args!("byte {at} of {path:?} set to {other}"),
                );
            }
            file.set_len(at).unwrap();
            assert_reported(&fixture, offset, format_args!("{path:?} cut at {at}"));
            file.write_all_at(&bytes, 0).unwrap();
            offset += u64::from(byte == b'\n');
        }
    }
    assert_eq!((offset, fixture.damaged_at()), (4, None));
}
