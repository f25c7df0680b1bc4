//! The canonical form: a fixed point, the same value, and the one spelling that verifies.

#![no_main]

use journal_chain::{ChainSeal, canonical};
use journal_core::{Digest, Event, JsonBuf, Offset, Stamp};
use journal_fs::Seal;
use serde_json::Value;

/// Whether two values are the same, with numbers as doubles.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| same(a, b))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys())
                && left.values().zip(right.values()).all(|(a, b)| same(a, b))
        }
        _ => left == right,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = ChainSeal.check(text);
    if let Ok(verbatim) = JsonBuf::verbatim(text) {
        let stored = JsonBuf::parse(&canonical(verbatim.text()).unwrap()).unwrap();
        assert_eq!(stored.as_json().exact_text(), text);
    }
    let Ok(form) = canonical(text) else { return };
    assert_eq!(canonical(&form).unwrap(), form);
    if let Ok(value) = serde_json::from_str(text) {
        assert!(same(&value, &serde_json::from_str(&form).unwrap()));
    }
    let Ok(event) = Event::from_json(&format!("{{\"payload\":[{text}]}}")) else { return };
    let version = JsonBuf::from("1");
    let stamp = Stamp {
        offset: Offset::FIRST,
        schema_version: version.as_json(),
        batch_size: None,
        prev_hash: Some(&Digest::GENESIS),
    };
    let mut line = Vec::new();
    let hash = ChainSeal.seal(&event, &stamp, &mut line).unwrap();
    let line = String::from_utf8(line).unwrap();
    assert_eq!(ChainSeal.check(&line).unwrap().hash(), Some(hash));
    // The caller's own spelling passes for canonical only if it is.
    let respelled =
        line.replacen(&format!("\"payload\":[{form}]"), &format!("\"payload\":[{text}]"), 1);
    assert_eq!(
        !matches!(ChainSeal.check(&respelled), Err(journal_fs::Flaw::NotARecord(_))),
        text == form
    );
});
