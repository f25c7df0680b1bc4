//! Input to `journal append`, through the line reader that the command uses. Whatever is accepted must
//! verify, read back, fold lawfully, and be closable.

#![no_main]

use journal_checkpoint::folds::{Context, Summary, Transcript};
use journal_checkpoint::{close_interrupted, interrupted, law};
use journal_core::{BlobRef, Event, EventError};
use journal_fs::{AppendOptions, Chain, Error, Options, State};
use journal_import::{Input, WrongForm};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let base = journal_fuzz::base_with([("input", data)]);
    let mut input = Input::open(base.path().join("s/input")).unwrap();
    let chain = if data.len().is_multiple_of(2) { Chain::Required } else { Chain::Plain };
    let journal = journal_chain::store(&base).open("s", Options::default().chain(chain)).unwrap();
    let mut accepted = Vec::new();
    while let Some(line) = input.next_line().unwrap() {
        let bytes = line.bytes.trim_ascii_end();
        match Event::from_bytes(bytes).map(|event| (journal.append(event.clone()), event)) {
            Ok((Ok(_), event)) => accepted.push(event),
            Ok((Err(error), _)) => {
                assert!(matches!(error, Error::Refused { .. } | Error::InvalidRewind { .. }))
            }
            // Guessing what form the input is in must not panic.
            Err(EventError::Json(error)) => _ = WrongForm::of_line(bytes, &error),
            Err(_) => {}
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
    let ledger = view.blobs().unwrap();
    for blob in accepted.iter().flat_map(|event| BlobRef::all_in(event.json())) {
        assert!(ledger.named_at(&blob.hash).is_some());
    }
    accepted.truncate(16);
    // Whatever keys the input has stored, a retry adds nothing.
    let keyed = || journal.append_with(accepted.clone(), AppendOptions::default().key("k"));
    if let Ok(first) = keyed() {
        assert_eq!(keyed().unwrap().last(), first.last());
        assert_eq!(journal.last_offset(), first.last().max(view.last_offset()));
    }
    law::check(&Context, accepted.clone()).unwrap();
    law::check(&Transcript, accepted.clone()).unwrap();
    law::check(&Summary, accepted).unwrap();
    close_interrupted(&journal).unwrap();
    assert!(interrupted(&journal).unwrap().is_empty());
});
