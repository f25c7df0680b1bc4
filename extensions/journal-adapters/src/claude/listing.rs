//! What a listing needs of a main transcript. It is kept as the session's [`Summary`].

use std::sync::atomic::{AtomicI64, Ordering};

use journal_core::{JsonBuf, now_micros};
use journal_fs::{Summary, SummaryQuery};

use crate::exact;
use crate::framework::Framework;
use crate::id::Id;

/// The summary of a transcript in `project` that was last written at `mtime`, in milliseconds since the Unix
/// epoch. `data` is the SDK's own summary.
pub fn summary(project: &Id, mtime: i64, data: &JsonBuf) -> Summary {
    // As strings, the two keep their exact spelling.
    let json = JsonBuf::object([("data", data.text()), ("project", project.json().text())]);
    Summary { time: mtime.saturating_mul(1000), json }
}

/// The `mtime` and the `data` that a summary was made from.
pub fn read(summary: &Summary) -> (i64, Option<JsonBuf>) {
    (
        summary.time / 1000,
        summary.json.as_json().get("data").and_then(|data| exact::parse(&data.as_str()?)),
    )
}

/// The query for the transcripts in `project`. It may find others too.
pub fn query(project: &Id) -> SummaryQuery {
    SummaryQuery {
        prefix: Framework::Claude.prefix(),
        containing: vec![format!(r#""project":{}"#, JsonBuf::from(project.json().text()).text())],
        ..SummaryQuery::default()
    }
}

/// The time now. No two appends of a process get the same, so that the SDK can tell which session is newest.
pub fn next_mtime() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(now_micros() / 1000, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}
