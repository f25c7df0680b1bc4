//! A fold over stored lines, with no files involved: `cargo run -p journal-core --example fold`.

use std::collections::BTreeMap;

use journal_core::{Body, Fold, LoadError, Record, records_for};

/// Counts the calls to each tool.
struct ToolUse;

impl Fold for ToolUse {
    type State = BTreeMap<String, u64>;
    type Snapshot = BTreeMap<String, u64>;

    fn name(&self) -> &str {
        "tool-use"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Self::State {
        BTreeMap::new()
    }

    fn apply(&self, calls: &mut Self::State, record: &Record) {
        if let Body::ToolUse { name: Some(name), .. } = record.body() {
            *calls.entry(name.to_text().into_owned()).or_default() += 1;
        }
    }

    fn save(&self, calls: &Self::State) -> Self::Snapshot {
        calls.clone()
    }

    fn load(&self, calls: Self::Snapshot) -> Result<Self::State, LoadError> {
        Ok(calls)
    }
}

const SEGMENT: &str = r#"{"id":1,"family":"loop","type":"turn_started","payload":{"prompt":"Tidy up"}}
{"id":2,"family":"loop","type":"item_completed","payload":{"item_type":"tool_use","name":"shell"}}
{"id":3,"family":"loop","type":"item_completed","payload":{"item_type":"tool_use","name":"edit"}}
{"id":4,"family":"loop","type":"item_completed","payload":{"item_type":"tool_use","name":"shell"}}
{"id":5,"family":"meta","type":"rewind","payload":{"to":3}}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let records: Vec<Record> = SEGMENT.lines().map(Record::parse).collect::<Result<_, _>>()?;
    let mut calls = ToolUse.init();
    // The rewind has undone the second call to `shell`, so the fold is not given that one.
    for record in records_for(&ToolUse, &records) {
        ToolUse.apply(&mut calls, record);
    }
    println!("calls: {calls:?}");
    assert_eq!(calls["shell"], 1);
    Ok(())
}
