//! `blob`, and what the other commands do with blobs.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{MODES, Sandbox, event};

fn hash_of(blob: &Value) -> &str {
    blob["$blob"].as_str().unwrap().strip_prefix("blobs/").unwrap()
}

#[test]
fn a_blob_comes_back_byte_for_byte_until_it_is_erased() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        let content: Vec<u8> = (0..300_000_u32).map(|number| (number % 251) as u8).collect();
        fs::write(sandbox.path("in.png"), &content).unwrap();
        let blob = sandbox.run(&format!("blob put s in.png --media image/png {mode}")).json();
        let hash = hash_of(&blob);
        assert_eq!((&blob["bytes"], &blob["media"]), (&json!(300_000), &json!("image/png")));
        assert_eq!(hash_of(&sandbox.feed("blob put s", &content).json()), hash);
        sandbox.shell(&format!("journal blob get s blobs/{hash} > out.png")).ok();
        assert!(fs::read(sandbox.path("out.png")).unwrap() == content);

        let erased = sandbox.run(&format!("blob erase s {hash}")).json();
        assert_eq!(erased, json!({"path": blob["$blob"], "offset": 3, "deleted": true}));
        sandbox.run(&format!("blob get s {hash}")).fails(5, "blob_missing");
        assert!(sandbox.files("sessions/s/blobs").is_empty());
    }
}

#[test]
fn bad_input_is_refused_by_name_and_nothing_of_a_corrupt_blob_is_printed() {
    let sandbox = Sandbox::new();
    sandbox.run("blob put s absent").fails(1, "io");
    sandbox.run("blob put s .").fails(1, "io");
    assert!(!sandbox.path("sessions/s").exists());
    fs::File::create(sandbox.path("huge")).unwrap().set_len(1 << 40).unwrap();
    sandbox.run("blob put s huge").fails(2, "too_large");

    let blob = sandbox.feed("blob put s", "truth").json();
    let hash = hash_of(&blob);
    sandbox.run("blob get s ../meta.json").fails(2, "usage");
    sandbox.run(&format!("blob get other {hash}")).fails(5, "session_not_found");
    sandbox.run(&format!("blob erase other {hash}")).fails(5, "session_not_found");
    fs::write(sandbox.path(&format!("sessions/s/blobs/{hash}")), "a lie").unwrap();
    let run = sandbox.run(&format!("blob get s {hash}"));
    run.fails(3, "blob_corrupt");
    assert_eq!(run.stdout, "");
}

#[test]
fn the_copying_commands_say_what_became_of_the_blobs() {
    let sandbox = Sandbox::new();
    sandbox.feed("blob put s", "key=hunter2").ok();
    let picture = sandbox.feed("blob put s", b"\x89PNG").json();
    let lost = sandbox.feed("blob put s", "lost").json();
    fs::remove_file(sandbox.path(&format!("sessions/s/blobs/{}", hash_of(&lost)))).unwrap();

    for args in ["verify s", "fork s fork", "salvage s saved"] {
        let report = sandbox.run(args).json();
        assert_eq!([&report["blobs"], &report["blobs_missing"]], [2, 1], "{args}");
    }
    assert!(sandbox.human("verify s").ok().stderr.contains("blobs that are absent"));
    let redacted = sandbox.human("fork s clean --redact hunter2").ok().stdout;
    assert!(redacted.contains("1 secret replaced"), "{redacted}");
    assert!(redacted.contains(hash_of(&picture)) && redacted.contains(hash_of(&lost)));

    let stray = format!("s/blobs/{}", "0".repeat(64));
    fs::write(sandbox.path(&format!("sessions/{stray}")), "x").unwrap();
    assert_eq!(sandbox.run("gc").json()["removed"], json!([stray]));
}

#[test]
fn events_that_are_piped_elsewhere_keep_their_undo_and_warn_of_their_blobs() {
    let sandbox = Sandbox::with("--chain", &event("t1", "turn_started", json!({"prompt": "a"})));
    sandbox.run("checkpoint s --savepoint").ok();
    sandbox.feed("blob put s", "x").ok();
    sandbox.feed("append s", event("t1", "item_completed", json!({"item_type": "message"}))).ok();
    sandbox.feed("append s", r#"{"family":"meta","type":"rewind","payload":{"to":3}}"#).ok();
    let piped = sandbox.shell("journal read s --events | journal append new").ok();
    assert!(piped.stderr.contains("name blobs"), "{piped:?}");
    let records = sandbox.run("read new").lines();
    assert_eq!((records.len(), &records[3]["payload"]), (4, &json!({"to": 2})));
}
