//! A checkpoint or savepoint, its snapshot, and any records to end the journal with, such as rewinds.
//! `%` in the first stands for the snapshot's hash.

#![no_main]

use journal_checkpoint::folds::{Applied, Context, Summary, Transcript};
use journal_checkpoint::{
    Error, Fold, Query, Reader, Start, Store, check_snapshots, gc_dry_run, restore,
    restore_by_name, resume,
};
use journal_core::Digest;
use journal_fuzz::{base_with, parts};
use sha2::{Digest as _, Sha256};

const BEFORE: &str = r#"{"id":1,"family":"loop","type":"turn_started","turn_id":"t1"}
{"id":2,"family":"loop","type":"item_completed","turn_id":"t1","payload":{"item_type":"tool_use","name":"shell","call_id":"c1"}}
{"id":3,"family":"loop","type":"turn_completed","turn_id":"t1"}
{"id":4,"#;

const AFTER: &str = r#"}
{"id":5,"family":"loop","type":"item_completed","turn_id":"t1","payload":{"item_type":"tool_result","name":"shell","call_id":"c1"}}
{"id":6,"family":"loop","type":"item_completed","payload":{"item_type":"tool_use","name":"shell"}}
{"id":7,"family":"loop","type":"turn_completed","payload":{"usage":{"input_tokens":1}}}
"#;

fn try_fold<F: Fold>(reader: &Reader, fold: F, has_more: bool) {
    let (restored, resumed) = (restore(reader, &fold), resume(reader, &fold));
    // Further records may hold other pointers, and then the two need not start from the same.
    if has_more || matches!(resumed, Err(Error::InvalidRewind(_))) {
        return;
    }
    let resumed = resumed.unwrap();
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
    let Ok(more) = str::from_utf8(parts.next().unwrap_or_default()) else { return };
    let segment = [BEFORE, &record.replace('%', hash.as_str()), AFTER, more].concat();
    let base = base_with([
        ("journal/000001.jsonl", segment.as_bytes()),
        (&format!("snapshots/{hash}.json"), snapshot),
    ]);
    let reader = Store::new(&base).reader("s").unwrap();
    if reader.view().is_err() {
        return;
    }
    let has_more = !more.is_empty();
    try_fold(&reader, Transcript, has_more);
    try_fold(&reader, Summary, has_more);
    try_fold(&reader, Applied, has_more);
    try_fold(&reader, Context, has_more);
    for fold in ["transcript", "summary", "applied", "context", "external"]
        .map(Some)
        .into_iter()
        .chain([None])
    {
        let query = Query { fold, branch: "main", start: Start::NewestGood, to: None };
        // This fails if a built-in fold makes a state that is not JSON, whatever it loaded.
        let resumed = match restore_by_name(&reader, query) {
            Err(Error::InvalidRewind(_)) => return,
            resumed => resumed.unwrap(),
        };
        assert!(resumed.state.tail.is_none_or(|tail| tail.records().all(|record| record.is_ok())));
    }
    check_snapshots(&reader, &reader.status().unwrap()).unwrap();
    gc_dry_run(&reader, std::num::NonZero::new(1)).unwrap();
});
