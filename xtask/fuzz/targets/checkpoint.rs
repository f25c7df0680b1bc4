//! A checkpoint record with its snapshot. `%` in the record stands for the snapshot's hash.

#![no_main]

use journal_checkpoint::folds::{Applied, Summary, Transcript};
use journal_checkpoint::{Fold, Reader, Start, Store, gc_dry_run, recall, restore, resume};
use journal_core::Digest;
use journal_fuzz::{base_with, parts};
use sha2::{Digest as _, Sha256};

const BEFORE: &str = r#"{"id":1,"family":"loop","type":"turn_started","turn_id":"t1"}
{"id":2,"family":"loop","type":"item_completed","turn_id":"t1","payload":{"item_type":"tool_use","name":"shell","call_id":"c1"}}
{"id":3,"family":"loop","type":"turn_completed","turn_id":"t1"}
{"id":4,"kind":"checkpoint","#;

const AFTER: &str = r#"}
{"id":5,"family":"loop","type":"item_completed","turn_id":"t1","payload":{"item_type":"tool_result","name":"shell","call_id":"c1"}}
{"id":6,"family":"loop","type":"item_completed","payload":{"item_type":"tool_use","name":"shell"}}
{"id":7,"family":"loop","type":"turn_completed","payload":{"usage":{"input_tokens":1}}}
"#;

fn try_fold<F: Fold>(reader: &Reader, fold: F) {
    let (restored, resumed) = (restore(reader, &fold), resume(reader, &fold).unwrap());
    let saved = |state| serde_json::to_string(&fold.save(state)).unwrap();
    match restored {
        Ok(restored) => assert_eq!(saved(&restored.state), saved(&resumed.state)),
        Err(error) => assert!(
            error.code() == "no_checkpoint" || resumed.skipped[0].error.code() == error.code()
        ),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = parts(data);
    let (Some(Ok(record)), Some(snapshot)) = (parts.next().map(str::from_utf8), parts.next())
    else {
        return;
    };
    let hash = Digest::from_bytes(Sha256::digest(snapshot).into());
    let segment = [BEFORE, &record.replace('%', hash.as_str()), AFTER].concat();
    let base = base_with([
        ("journal/000001.jsonl", segment.as_bytes()),
        (&format!("snapshots/{hash}.json"), snapshot),
    ]);
    let reader = Store::new(&base).reader("s").unwrap();
    if reader.view().is_err() {
        return;
    }
    try_fold(&reader, Transcript);
    try_fold(&reader, Summary);
    try_fold(&reader, Applied);
    assert!(
        recall(&reader, "summary", "main", Start::NewestGood, None)
            .unwrap()
            .tail()
            .all(|record| record.is_ok())
    );
    gc_dry_run(&reader, std::num::NonZero::new(1)).unwrap();
});
