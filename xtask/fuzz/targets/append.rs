//! Input to `journal append`, through the command's own line reader. Whatever is accepted must
//! verify, read back, fold lawfully, and be closable.

#![no_main]

#[allow(dead_code)]
#[path = "../../../journal-cli/src/failure.rs"]
mod failure;
#[allow(dead_code)]
#[path = "../../../journal-cli/src/input.rs"]
mod input;

use journal_checkpoint::folds::{Summary, Transcript};
use journal_checkpoint::{close_interrupted, interrupted, law};
use journal_core::Event;
use journal_fs::{Chain, Error, Options, State};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let base = journal_fuzz::base_with([("input", data)]);
    let mut input = input::Input::open(Some(&base.path().join("s/input"))).unwrap();
    let chain = if data.len().is_multiple_of(2) { Chain::Required } else { Chain::Plain };
    let journal = journal_chain::store(&base).open("s", Options::default().chain(chain)).unwrap();
    let mut accepted = Vec::new();
    while let Some(line) = input.next().unwrap() {
        match Event::from_bytes(line.bytes).map(|event| (journal.append(event.clone()), event)) {
            Ok((Ok(_), event)) => accepted.push(event),
            Ok((Err(error), _)) => assert!(matches!(error, Error::Refused { .. })),
            Err(error) => assert_eq!(line.refused(error).exit_code(), 2),
        }
    }
    let view = journal.status().unwrap().view;
    assert_eq!((view.state(), view.len()), (State::Ok, accepted.len() as u64));
    for (record, event) in view.records(..).map(Result::unwrap).zip(&accepted) {
        for (key, value) in event.json().members().filter(|(_, value)| !value.is_null()) {
            let value = if journal.is_chained() {
                journal_chain::canonical(value.text()).unwrap()
            } else {
                value.to_string()
            };
            assert_eq!(record.json().get(&key).unwrap().text(), value);
        }
    }
    accepted.truncate(16);
    law::check(&Transcript, accepted.clone()).unwrap();
    law::check(&Summary, accepted).unwrap();
    close_interrupted(&journal).unwrap();
    assert!(interrupted(&journal).unwrap().is_empty());
});
