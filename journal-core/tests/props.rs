//! The JSON scanners against `serde_json`, on generated text.

#![allow(clippy::unwrap_used)]

use journal_core::json::{Normalizer, Problem, validate};
use journal_core::serde_json::{self, Value};
use journal_core::{Json, JsonBuf};
use proptest::prelude::*;

fn value() -> impl Strategy<Value = Value> {
    let text = || {
        prop::collection::vec(prop_oneof![any::<char>(), prop::char::range('\0', 'd')], 0..20)
            .prop_map(String::from_iter)
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// Rebuilds a value through the accessors alone.
fn rebuild(json: Json<'_>) -> Value {
    match json.as_str() {
        Some(text) => text.into(),
        None if json.is_array() => json.elements().map(rebuild).collect(),
        None if json.is_object() => {
            json.members().map(|(key, value)| (key, rebuild(value))).collect()
        }
        None => json.parse().unwrap(),
    }
}

proptest! {
    #[test]
    fn normal_form_keeps_the_value_and_is_a_fixed_point(value in value()) {
        let normal = JsonBuf::parse(&format!("{value:#}")).unwrap();
        prop_assert_eq!(&rebuild(normal.as_json()), &value);
        prop_assert_eq!(JsonBuf::parse(normal.text()).unwrap(), normal);
    }

    #[test]
    fn the_accessors_read_any_spacing(value in value()) {
        let text = format!("{{ \"v\" : {value:#} }}");
        prop_assert_eq!(&rebuild(validate(&text, 127).unwrap())["v"], &value);
    }

    #[test]
    fn both_scanners_accept_what_serde_json_does(
        value in value(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[\[\]{}",:\\u0-9a-fE.+ \n-]?"#), 1..3),
    ) {
        let mut text: Vec<String> = format!("{{\"v\":{value}}}").chars().map(String::from).collect();
        for (index, replacement) in edits {
            *index.get_mut(&mut text) = replacement;
        }
        let text = text.concat();
        let theirs = serde_json::from_str::<Value>(&text);
        match validate(&text, 127) {
            // With `arbitrary_precision`, serde_json has no range.
            Err(error) if error.problem == Problem::FloatOutOfRange => {}
            ours => prop_assert_eq!(ours.is_ok(), theirs.as_ref().is_ok_and(Value::is_object), "{}", text),
        }
        match Normalizer::new(127).run(&text) {
            Err(error) if matches!(error.problem, Problem::DuplicateKey | Problem::FloatOutOfRange) => {}
            Ok(normal) if normal.replaced_surrogates => prop_assert!(theirs.is_err()),
            ours => prop_assert_eq!(ours.is_ok(), theirs.is_ok(), "{}", text),
        }
    }
}
