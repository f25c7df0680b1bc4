//! The canonical form, and verifying.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::fs;
use std::path::PathBuf;

use journal_chain::{Head, Verdict, canonical, store, verify, verify_against};
use journal_core::json::Problem;
use journal_fs::{Chain, Journal, Options, Store};
use sha2::{Digest, Sha256};
use tempfile::tempdir;

fn open(store: &Store, session: &str) -> Journal {
    store.open(session, Options::default().segment_cap(1000)).unwrap()
}

fn first_segment(store: &Store) -> PathBuf {
    store.base().join("s/journal/000001.jsonl")
}

#[test]
fn floats_are_spelled_as_erlang_spells_them() {
    #[rustfmt::skip]
    let rows = [
        ("0.1", "0.1"), ("1e2", "100.0"), ("1000.0", "1.0e3"), ("1200.0", "1.2e3"), ("1230.0", "1230.0"),
        ("0.0000001", "1.0e-7"), ("0.0001", "0.0001"), ("0.00012", "1.2e-4"), ("1E+21", "1.0e21"),
        ("-0.0", "-0.0"), ("0e9", "0.0"), ("1.50", "1.5"), ("-123456.789e3", "-123456789.0"),
        ("9007199254740991.0", "9007199254740991.0"), ("9007199254740992.0", "9.007199254740992e15"),
        ("5e-324", "5.0e-324"), ("1.7976931348623157e308", "1.7976931348623157e308"),
        ("0.10000000000000001", "0.1"), ("0.100000000000000005551", "0.1"), ("1.000000000000000000000", "1.0"),
        // Halfway between two shortest spellings.
        ("2.98023223876953125e-8", "2.9802322387695312e-8"),
    ];
    for (input, spelled) in rows {
        assert_eq!(canonical(input).unwrap(), spelled, "{input}");
    }
    for precise in
        ["0.10000000000000000001", "3.14159265358979323846", &format!("0.{}", "3".repeat(70_000))]
    {
        assert_eq!(canonical(precise).unwrap_err().problem, Problem::FloatTooPrecise);
    }
}

#[test]
fn keys_sort_by_their_utf8_bytes_and_little_is_escaped() {
    let input =
        r#"{"\ud83d\ude00":1,"\uff5e":2,"B":{"b":0,"a":"\/\u007f\u2028\u001f\u0008"},"":-0}"#;
    assert_eq!(
        canonical(input).unwrap(),
        "{\"\":0,\"B\":{\"a\":\"/\u{7f}\u{2028}\\u001F\\b\",\"b\":0},\"～\":2,\"😀\":1}"
    );
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn the_hash_is_of_the_canonical_line_without_it_and_no_other_spelling_verifies() {
    let base = tempdir().unwrap();
    let store = store(&base);
    drop(open(&store, "s"));
    // With HEAD left at offset 0, only the line itself can show that it is wrong.
    let head = fs::read(base.path().join("s/HEAD")).unwrap();
    assert_eq!(open(&store, "s").append(r#"{"z":1e3, "a":"\n"}"#).unwrap(), 1);
    fs::write(base.path().join("s/HEAD"), head).unwrap();
    let seal = |before: &str, after: &str| {
        let rest = format!(
            "\"id\":1,\"prev_hash\":\"{}\",\"schema_version\":\"1.2.0\",{after}}}",
            "0".repeat(64)
        );
        format!("{{{before},\"hash\":\"{}\",{rest}\n", sha256(&format!("{{{before},{rest}")))
    };
    assert_eq!(
        fs::read_to_string(first_segment(&store)).unwrap(),
        seal(r#""a":"\n""#, r#""z":1.0e3"#)
    );
    let respelled = [
        (r#""a":"\u000A""#, r#""z":1.0e3"#),
        (r#""a":"\n""#, r#""z":1000.0"#),
        (r#""a": "\n""#, r#""z":1.0e3"#),
        (r#""a":"\n""#, r#""z":-0"#),
        (r#""z":1.0e3"#, r#""a":"\n""#),
        (r#""a":"\n","a":"\n""#, r#""z":1.0e3"#),
    ];
    for (before, after) in respelled {
        fs::write(first_segment(&store), seal(before, after)).unwrap();
        let verdict = verify(&store.reader("s").unwrap()).unwrap();
        assert!(
            matches!(verdict, Verdict::Broken(damage) if damage.offset == 1),
            "{before} {after}"
        );
    }
}

#[test]
fn the_mode_is_fixed_at_creation() {
    let base = tempdir().unwrap();
    let (store, unsealed) = (store(&base), Store::new(&base));
    let with = |chain| Options::default().chain(chain);
    open(&store, "s").append("{}").unwrap();
    assert!(store.open("s", with(Chain::Plain)).unwrap().is_chained());
    let _open = open(&store, "s");
    assert_eq!(unsealed.open("s", Options::default()).unwrap_err().code(), "chain_required");
    assert_eq!(unsealed.reader("s").unwrap().status().unwrap_err().code(), "chain_required");

    let ask_for_a_chain = || store.open("plain", with(Chain::Required)).unwrap_err().code();
    let plain = store.open("plain", with(Chain::Plain)).unwrap();
    assert_eq!(ask_for_a_chain(), "unchained_journal");
    drop(plain);
    assert_eq!(ask_for_a_chain(), "unchained_journal");
    assert_eq!(verify(&store.reader("plain").unwrap()).unwrap(), Verdict::Unchained);
}

#[test]
fn a_kept_head_shows_a_rewritten_or_cut_history() {
    let base = tempdir().unwrap();
    let store = store(&base);
    let grow = |session, count| -> Head {
        open(&store, session).append_many((0..count).map(|it| format!("{{\"n\":{it}}}"))).unwrap();
        let Verdict::Ok(head) = verify(&store.reader(session).unwrap()).unwrap() else {
            panic!("broken")
        };
        head
    };
    let against = |session, kept| verify_against(&store.reader(session).unwrap(), &kept).unwrap();
    let [empty, kept, newest] = [0, 3, 3].map(|count| grow("s", count));
    for kept in [empty, kept] {
        assert_eq!(against("s", kept), Verdict::Ok(newest));
    }
    grow("forged", 2);
    assert!(matches!(against("forged", kept), Verdict::HeadMismatch { found: None, .. }));
    grow("forged", 4);
    assert!(matches!(against("forged", kept), Verdict::HeadMismatch { found: Some(_), .. }));
}

#[test]
fn an_open_journal_knows_of_records_that_head_does_not() {
    let base = tempdir().unwrap();
    let store = store(&base);
    let journal = open(&store, "s");
    journal.append("{}").unwrap();
    let first_line = fs::read(first_segment(&store)).unwrap();
    journal.append("{}").unwrap();
    assert!(matches!(verify(&journal).unwrap(), Verdict::Ok(head) if head.offset == 2));
    fs::write(first_segment(&store), first_line).unwrap();
    assert!(matches!(verify(&journal).unwrap(), Verdict::Broken(damage) if damage.offset == 2));
}
