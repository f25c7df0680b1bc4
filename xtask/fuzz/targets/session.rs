//! A whole session directory. Every way of reading it must agree, and a writer must either go on
//! or change nothing.

#![no_main]

use journal_chain::ChainSeal;
use journal_checkpoint::folds::{Context, Transcript};
use journal_core::{Digest, Event, EventError, Line, Offset, Stamp};
use journal_fs::{Depth, Flaw, Options, Seal, State, Store};
use journal_fuzz::{base_with, parts};

/// Takes any well-spelled hash for the right one, so that the fuzzer gets at what lies behind.
#[derive(Debug)]
struct Trusting;

impl Seal for Trusting {
    fn seal(
        &self,
        event: &Event,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Digest, EventError> {
        ChainSeal.seal(event, stamp, out)
    }

    fn check<'a>(&self, line: &'a str) -> Result<Line<&'a str>, Flaw> {
        Some(Line::scan(line)?).filter(|line| line.hash().is_some()).ok_or(Flaw::WrongHash)
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = [
        "meta.json",
        "HEAD",
        "journal/000001.jsonl",
        "journal/000002.jsonl",
        "journal/000003.jsonl",
        "writer.lock",
        "journal/000005.jsonl",
    ];
    let base = base_with(names.into_iter().zip(parts(data)).filter(|(_, bytes)| *bytes != b"-"));
    let store = if data.len().is_multiple_of(2) {
        Store::new(&base).with_seal(Trusting)
    } else {
        journal_chain::store(&base)
    };
    let reader = store.reader("s").unwrap();
    let Ok(status) = reader.status() else { return assert!(!reader.exists().unwrap()) };
    let view = status.view;

    let mut records: Vec<_> = view.records(..).collect();
    let error = records.pop_if(|last| last.is_err()).map(Result::unwrap_err);
    assert_eq!(error.as_ref().and_then(|error| error.damage()), view.damage());
    let records: Vec<_> = records.into_iter().map(Result::unwrap).collect();
    assert_eq!(records.len() as u64, view.len());
    for record in &records {
        assert_eq!(view.get(record.offset()).unwrap().as_ref(), Some(record));
    }
    for depth in [Depth::Glance, Depth::Tail] {
        let other = reader.survey(depth).unwrap();
        assert_eq!(
            (other.state(), other.last_offset(), other.head()),
            (view.state(), view.last_offset(), view.head())
        );
    }
    assert_eq!(store.list().unwrap()[0].state, Some(view.state()));
    let resumed = journal_checkpoint::resume(&reader, &Transcript);
    // These may refuse the session, but must not panic.
    let _ = journal_checkpoint::resume(&reader, &Context);
    let _ = journal_checkpoint::LivePath::of(&view, "main");
    let _ = journal_checkpoint::gc_dry_run(&reader, std::num::NonZero::new(1));
    assert_eq!(view.blobs().is_err(), view.damage().is_some());
    assert!(journal_checkpoint::salvage(&store, "s", "salvaged").unwrap().copied >= view.len());
    assert_eq!(store.reader("salvaged").unwrap().status().unwrap().view.state(), State::Ok);

    let size = reader.size().unwrap();
    let opened = store.open("s", Options::default());
    if view.state() == State::Damaged {
        return assert!(opened.is_err() && resumed.is_err() && reader.size().unwrap() == size);
    }
    assert!(view.backward().map(Result::unwrap).eq(records.iter().rev().cloned()));
    let appended = opened.unwrap().append("{}");
    assert!(appended.is_ok() || view.last_offset() == Offset::MAX);
    let after = reader.status().unwrap().view;
    assert_eq!((after.state(), after.len()), (State::Ok, view.len() + u64::from(appended.is_ok())));
});
