//! A packed segment. Whatever is in its file, a reader gets the session's own records or hears of
//! damage, a salvage invents nothing, and nothing is unpacked that could not be read.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use journal_fs::{Depth, Options, RawEntry, Record, State};
use journal_fuzz::base_with;

const PACKED: &str = "journal/000001.jsonl.zst";

/// A name in the session, and its bytes.
type File = (&'static str, Vec<u8>);

/// The files of a packed session, and its records.
static SESSION: LazyLock<([File; 3], Vec<Record>)> = LazyLock::new(|| {
    let base = base_with([]);
    let store = journal_chain::store(&base);
    let journal = store.open("s", Options::default()).unwrap();
    // Enough for three frames.
    let events =
        (0..12).map(|number| serde_json::json!({"text": format!("{number} ").repeat(10_000)}));
    journal.append_many(events).unwrap();
    journal.close().unwrap();
    store.pack("s").unwrap();
    let files = ["meta.json", "HEAD", PACKED]
        .map(|name| (name, fs::read(base.path().join("s").join(name)).unwrap()));
    (files, store.reader("s").unwrap().read_all(..).unwrap())
});

// The input says where in the real file to start, how much to take out, and what to put there.
libfuzzer_sys::fuzz_target!(|input: (u16, u16, &[u8])| {
    let ([meta, head, (_, whole)], records) = &*SESSION;
    let start = usize::from(input.0) % (whole.len() + 1);
    let end = whole.len().min(start + usize::from(input.1));
    let harmed = [&whole[..start], input.2, &whole[end..]].concat();
    let base = base_with([(meta.0, &*meta.1), (head.0, &*head.1), (PACKED, &*harmed)]);
    let store = journal_chain::store(&base);
    let reader = store.reader("s").unwrap();

    let state = reader.status().unwrap().view.state();
    assert_ne!(state, State::Torn);
    for depth in [Depth::Glance, Depth::Whole] {
        let read: Vec<_> = reader.survey(depth).unwrap().records(..).collect();
        assert!(read.iter().flatten().zip(records).all(|(read, stored)| read == stored));
        assert_eq!(read.iter().all(Result::is_ok), state == State::Ok);
        assert!(state == State::Damaged || read.len() == records.len());
    }
    for entry in reader.raw_scan().unwrap() {
        if let RawEntry::Record { record, sealed: true } = entry.unwrap() {
            assert!(records.contains(&record));
        }
    }
    let unpacked = store.unpack("s");
    assert!(unpacked.is_ok() || state == State::Damaged);
    assert_eq!(base.path().join("s").join(PACKED).exists(), unpacked.is_err());
    assert_eq!(reader.status().unwrap().view.state(), state);
});
