//! The canonical form, and verifying.

use std::fs;

use journal_chain::{Head, Verdict, canonical, verify, verify_against};
use journal_core::json::Problem;
use journal_fs::{Chain, Options, Store};
use sha2::{Digest, Sha256};

use crate::fixture::{Fixture, note};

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
    let fixture = Fixture::new(true);
    drop(fixture.open());
    fixture.above_head(|journal| assert_eq!(journal.append(r#"{"z":1e3, "a":"\n"}"#).unwrap(), 1));
    let seal = |before: &str, after: &str| {
        let rest = format!(
            "\"id\":1,\"prev_hash\":\"{}\",\"schema_version\":\"1.2.0\",{after}}}",
            "0".repeat(64)
        );
        format!("{{{before},\"hash\":\"{}\",{rest}\n", sha256(&format!("{{{before},{rest}")))
    };
    assert_eq!(
        fs::read_to_string(fixture.segment(1)).unwrap(),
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
        fs::write(fixture.segment(1), seal(before, after)).unwrap();
        assert_eq!(fixture.damaged_at(), Some(1), "{before} {after}");
    }
}

#[test]
fn the_mode_is_fixed_at_creation() {
    let (chained, plain) = (Fixture::new(true), Fixture::new(false));
    chained.store.open("s", Options::default()).unwrap().append("{}").unwrap();
    assert!(chained.store.open("s", Options::default().chain(Chain::Plain)).unwrap().is_chained());
    let unsealed = Store::new(chained.store.base());
    let _open = chained.open();
    assert_eq!(unsealed.open("s", Options::default()).unwrap_err().code(), "chain_required");
    assert_eq!(unsealed.reader("s").unwrap().status().unwrap_err().code(), "chain_required");

    let ask_for_a_chain =
        || plain.store.open("s", Options::default().chain(Chain::Required)).unwrap_err().code();
    let open = plain.open();
    assert_eq!(ask_for_a_chain(), "unchained_journal");
    drop(open);
    assert_eq!(ask_for_a_chain(), "unchained_journal");
    assert_eq!(verify(&plain.reader()).unwrap(), Verdict::Unchained);
}

#[test]
fn a_kept_head_shows_a_rewritten_or_cut_history() {
    let head = |fixture: &Fixture| -> Head {
        let Verdict::Ok(head) = verify(&fixture.reader()).unwrap() else { panic!("broken") };
        head
    };
    let (fixture, forged) = (Fixture::new(true), Fixture::new(true));
    fixture.fill(0, 300);
    let empty = head(&fixture);
    fixture.fill(3, 300);
    let kept = head(&fixture);
    fixture.fill(3, 300);
    for kept in [empty, kept] {
        assert_eq!(verify_against(&fixture.reader(), &kept).unwrap(), Verdict::Ok(head(&fixture)));
    }
    forged.fill(2, 300);
    assert!(matches!(
        verify_against(&forged.reader(), &kept),
        Ok(Verdict::HeadMismatch { found: None, .. })
    ));
    forged.fill(4, 300);
    assert!(matches!(
        verify_against(&forged.reader(), &kept),
        Ok(Verdict::HeadMismatch { found: Some(_), .. })
    ));
}

#[test]
fn an_open_journal_knows_of_records_that_head_does_not() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    journal.append_each(vec![note(1), note(2)]).unwrap();
    assert!(matches!(verify(&journal).unwrap(), Verdict::Ok(head) if head.offset == 2));
    fixture.edit(1, |lines| drop(lines.pop()));
    assert!(matches!(verify(&journal).unwrap(), Verdict::Broken(damage) if damage.offset == 2));
}
