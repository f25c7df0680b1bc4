//! Checking a whole store, and comparing it with heads that were kept.

use std::fs;

use journal_checkpoint::audit::{
    Evidence, Finding, Verdict, compare_session, compare_store, verify_store,
};
use journal_checkpoint::{BlobRef, Chain, Digest, Journal, Options, Store, json, verify};
use sha2::{Digest as _, Sha256};

fn open(store: &Store, id: &str, chain: Chain) -> Journal {
    store.open(id, Options::default().chain(chain)).unwrap()
}

/// Makes the session anew, with a record for each letter of `notes`.
fn write(store: &Store, id: &str, chain: Chain, notes: &str) {
    let _ = store.remove(id);
    let journal = open(store, id, chain);
    for note in notes.chars() {
        journal.append(json!({"note": note, "ts": 1})).unwrap();
    }
    journal.close().unwrap();
}

fn list(store: &Store) -> String {
    verify_store(store).unwrap().map(|it| it.list_line().unwrap() + "\n").collect()
}

fn compared(store: &Store, list: &str) -> Finding {
    let evidence = Evidence::from_list(list.as_bytes()).unwrap();
    compare_session(&store.reader("s").unwrap(), &evidence).unwrap()
}

#[test]
fn each_change_has_its_verdict_with_or_without_a_chain() {
    for chain in [Chain::Required, Chain::Plain] {
        let dir = tempfile::tempdir().unwrap();
        let store = crate::store(&dir);
        let cases = [
            ("a", Some("abc"), Some("abc"), Verdict::Unchanged),
            ("b", Some("abc"), Some("abcd"), Verdict::Grown),
            ("c", None, Some("abc"), Verdict::New),
            ("d", Some("abc"), Some("ab"), Verdict::Cut),
            ("e", Some("abc"), Some(""), Verdict::Cut),
            ("f", Some("abc"), Some("Xbc"), Verdict::Rewritten),
            ("g", Some("abc"), Some("Xbcd"), Verdict::Rewritten),
            ("h", Some("abc"), None, Verdict::Missing),
            ("i", Some(""), Some(""), Verdict::Unchanged),
            ("j", Some(""), Some("a"), Verdict::Grown),
        ];
        for (id, before, ..) in cases {
            before.inspect(|notes| write(&store, id, chain, notes));
        }
        let evidence = Evidence::from_list(list(&store).as_bytes()).unwrap();
        for (id, _, after, _) in cases {
            match after {
                Some(notes) => write(&store, id, chain, notes),
                None => drop(store.remove(id).unwrap()),
            }
        }
        let found = Vec::from_iter(compare_store(&store, &evidence).unwrap());
        let verdicts = found.iter().map(|it| (it.session.as_str(), it.verdict.unwrap()));
        assert_eq!(Vec::from_iter(verdicts), cases.map(|(id, .., verdict)| (id, verdict)));
        assert!(found.iter().all(|it| it.error.is_none() && it.is_ok() == it.reason.is_none()));
    }
}

#[test]
fn every_kept_head_must_be_there_and_not_only_the_newest() {
    // Few heads in a long session are looked up, and many are found in one pass.
    for (chain, len) in [(Chain::Required, 2), (Chain::Required, 600), (Chain::Plain, 2)] {
        let dir = tempfile::tempdir().unwrap();
        let store = crate::store(&dir);
        let lists = ["a", "X"].map(|first| {
            write(&store, "s", chain, first);
            list(&store)
        });
        open(&store, "s", chain).append_many(vec!["{}"; len]).unwrap();
        let newest = list(&store);
        assert_eq!(
            compared(&store, &(newest.clone() + &lists[1])).verdict,
            Some(Verdict::Unchanged)
        );
        let finding = compared(&store, &(newest + &lists[0]));
        assert_eq!(finding.verdict, Some(Verdict::Rewritten));
        assert!(finding.reason.unwrap().contains("up to offset 1 "));
    }
}

#[test]
fn a_replacement_is_rewritten_even_if_it_only_drops_the_tail() {
    let dir = tempfile::tempdir().unwrap();
    let store = crate::store(&dir);
    write(&store, "s", Chain::Required, "abc");
    let kept = list(&store);
    let journal = open(&store, "s", Chain::Required);
    let draft = store.replacement(&journal).unwrap();
    draft.append(json!({"note": "a", "ts": 1})).unwrap();
    draft.publish().unwrap();
    let finding = compared(&store, &kept);
    assert_eq!(finding.verdict, Some(Verdict::Rewritten));
    assert!(finding.reason.unwrap().contains("replaced"));
}

#[test]
fn a_damaged_session_has_no_head_and_stops_no_other() {
    type Harm = fn(&str) -> String;
    let harms: [(Harm, Verdict); 3] = [
        (|text| text.replacen(r#""b""#, r#""X""#, 1), Verdict::Rewritten),
        (|text| text.split_inclusive('\n').take(2).collect(), Verdict::Cut),
        (|text| text.replacen(r#""z""#, r#""X""#, 1), Verdict::Unchanged),
    ];
    for (harm, verdict) in harms {
        let dir = tempfile::tempdir().unwrap();
        let store = crate::store(&dir);
        write(&store, "s", Chain::Required, "xby");
        write(&store, "t", Chain::Required, "a");
        let kept = list(&store);
        write(&store, "s", Chain::Required, "xbyz");
        let segment = dir.path().join("s/journal/000001.jsonl");
        fs::write(&segment, harm(&fs::read_to_string(&segment).unwrap())).unwrap();

        let found = Vec::from_iter(verify_store(&store).unwrap());
        assert_eq!((found[0].head, found[0].error.as_ref().unwrap().code()), (None, "damaged"));
        assert_eq!(found[1].head, Some(verify(&store.reader("t").unwrap()).unwrap().head));
        let finding = compared(&store, &kept);
        assert_eq!((finding.verdict, finding.is_ok()), (Some(verdict), false));
    }
}

#[test]
fn a_blob_that_is_gone_is_reported_unless_a_record_has_erased_it() {
    let dir = tempfile::tempdir().unwrap();
    let store = crate::store(&dir);
    let journal = open(&store, "s", Chain::Required);
    // As with an imported picture, the only record that names the blob is an ordinary one.
    let hash = Digest::from_bytes(Sha256::digest("picture").into());
    journal.stage_blob(&hash, &b"picture"[..]).unwrap();
    journal.append(json!({"picture": BlobRef::new(hash, 7, None)})).unwrap();
    let kept = list(&store);
    let outcome = || {
        let finding = compared(&store, &kept);
        (finding.verdict.unwrap(), finding.error.map(|error| error.code()))
    };
    assert_eq!(outcome(), (Verdict::Unchanged, None));

    fs::write(journal.dir().join(BlobRef::path_of(&hash)), "another").unwrap();
    assert_eq!(outcome(), (Verdict::Rewritten, Some("blob_corrupt")));
    fs::remove_dir_all(journal.dir().join("blobs")).unwrap();
    assert_eq!(outcome(), (Verdict::Rewritten, Some("blob_gone")));
    assert_eq!(verify(&journal).unwrap().blobs_missing, 1);
    assert_eq!(list(&store), kept);

    journal.erase_blob(&hash).unwrap();
    assert_eq!(outcome(), (Verdict::Grown, None));
    assert!(compared(&store, &kept).reason.unwrap().contains("erase 1 of its blobs"));
}

#[test]
fn evidence_that_was_changed_vouches_for_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store = crate::store(&dir);
    write(&store, "s", Chain::Required, "a");
    let mut evidence = Evidence::from_list(list(&store).as_bytes()).unwrap();
    for session in ["s", "t"] {
        evidence.add_fault(session.parse().unwrap(), "a page is torn out");
    }
    let found = compare_store(&store, &evidence).unwrap();
    let found = Vec::from_iter(found.map(|it| (it.verdict.unwrap(), it.reason.unwrap())));
    let expected = [Verdict::Rewritten, Verdict::Missing];
    assert_eq!(found, expected.map(|verdict| (verdict, "a page is torn out".to_owned())));

    let nothing = Evidence::default();
    assert_eq!(compare_store(&store, &nothing).err().unwrap().code(), "no_evidence");
}

#[test]
fn a_list_may_be_json_and_a_bad_line_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let store = crate::store(&dir);
    write(&store, "s", Chain::Required, "a");
    let json = json!(verify_store(&store).unwrap().next().unwrap());
    let damaged = json!({"session": "t", "error": "damaged"});
    let kept = format!("\u{feff}# Monday\r\n\r\n{json}\r\n{damaged}");
    assert_eq!(compared(&store, &kept).verdict, Some(Verdict::Unchanged));

    let line = list(&store);
    let bad = ["s", &line[..line.len() - 2], &line.replace("s ", "a/b "), r#"{"session":"s"}"#];
    for bad in bad {
        let error = Evidence::from_list(format!("{line}{bad}").as_bytes()).unwrap_err();
        assert!(error.to_string().starts_with("line 2 of the list"), "{bad}: {error}");
    }
}
