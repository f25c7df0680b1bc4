//! Sessions that were replaced on purpose.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use journal_fs::Chain;
use journal_remote::{Error, Options, PushOptions, Side};

use crate::fixture::{
    CONFLICT, Folder, MODES, Machine, NOT_FOUND, REPLACED, Shorthand, assert_identical, fails,
    files, has_secret, said, with_each_kind,
};
use crate::mock_s3::{Answer, MockS3, error};

/// Three records, of which the second has `text`.
fn three(text: &str) -> String {
    said(1, "a") + &said(2, text) + &said(3, "c")
}

/// A machine with the secret in its title, a record and a blob.
fn with_secrets(mode: Chain) -> Machine {
    let machine = Machine::with_options(Options::default().chain(mode).title("SECRET"), "");
    machine.open().put_blob(&b"SECRET"[..], None).unwrap();
    machine.append(&three("SECRET"));
    machine
}

fn redact(machine: &Machine) {
    machine.open().update_meta([("title", "clean".into())]).unwrap();
    machine.replace(&three("clean"));
}

#[test]
fn only_a_transfer_that_may_replace_goes_from_the_new_version_to_the_old_one() {
    for mode in MODES {
        with_each_kind(|remote, dir| {
            let here = with_secrets(mode);
            remote.push_from(&here).unwrap();
            let there = remote.copy();
            redact(&here);
            let before = (files(dir), here.files());
            for result in [
                remote.push_from(&here).map(drop),
                remote.pull_to(&here).map(drop),
                remote.replace_on(&here).map(drop),
            ] {
                assert!(matches!(
                    fails(result, REPLACED),
                    Error::Replaced { newer: Side::Local, .. }
                ));
            }
            assert!(before == (files(dir), here.files()));

            assert!(remote.replace_from(&here).unwrap().replaced);
            assert!(!has_secret(&files(dir)));
            let before = (files(dir), there.files());
            for result in [
                remote.push_from(&there).map(drop),
                remote.pull_to(&there).map(drop),
                remote.replace_from(&there).map(drop),
            ] {
                assert!(matches!(
                    fails(result, REPLACED),
                    Error::Replaced { newer: Side::Remote, .. }
                ));
            }
            assert!(before == (files(dir), there.files()));

            assert!(remote.replace_on(&there).unwrap().replaced);
            assert!(!has_secret(&files(there.store.base())));
            there.append(&said(4, "d"));
            assert_eq!(remote.push_from(&there).unwrap().pushed, 1);
            assert_eq!(remote.pull_to(&here).unwrap().pulled, 1);
            assert_identical(&here, &there);
            assert_identical(&here, &remote.copy());
        });
    }
}

#[test]
fn an_old_version_is_replaced_only_if_the_new_one_was_made_from_all_of_it() {
    let (a, b, c) = (said(1, "a"), said(2, "SECRET"), said(3, "c"));
    let (redacted, pruned) = (three("clean"), said(1, "a"));
    // What the other copy has after the first record, what the three records became, and whether that may replace it.
    let table = [
        (String::new(), &redacted, true),
        (b.clone(), &redacted, true),
        (b.clone(), &pruned, true),
        (b.clone() + &c, &pruned, true),
        (b.clone() + &c + &said(4, "further"), &redacted, false),
        (b.clone() + &said(4, "its own"), &redacted, false),
        (said(1, "its own"), &redacted, false),
        (said(4, "its own"), &pruned, false),
    ];
    for (rest, new, is_replaceable) in table {
        with_each_kind(|remote, dir| {
            let here = Machine::with(Chain::Required, &a);
            remote.push_from(&here).unwrap();
            let there = remote.copy();
            there.append(&rest);
            remote.push_from(&there).unwrap();
            here.append(&(b.clone() + &c));
            here.replace(new);
            let elsewhere = Folder::of(&here);
            let before = (files(dir), there.files());
            for result in
                [remote.replace_from(&here).map(drop), elsewhere.replace_on(&there).map(drop)]
            {
                if is_replaceable { result.unwrap() } else { drop(fails(result, CONFLICT)) }
            }
            assert_eq!(before == (files(dir), there.files()), !is_replaceable, "{rest}");
            assert_eq!(there.records() == here.records(), is_replaceable, "{rest}");
        });
    }
}

#[test]
fn replacing_overrides_no_mere_conflict_and_no_stranger_of_the_same_name() {
    with_each_kind(|remote, dir| {
        remote.push_from(&Machine::with(Chain::Required, &said(1, "theirs"))).unwrap();
        let (here, before) = (Machine::with(Chain::Required, &three("ours")), files(dir));
        fails(remote.replace_from(&here), CONFLICT);
        fails(remote.replace_on(&here), CONFLICT);
        here.replace(&said(2, "ours"));
        fails(remote.replace_from(&here), CONFLICT);
        assert!(before == files(dir));
    });
}

#[test]
fn copies_that_were_replaced_apart_go_on_together_only_if_they_agree() {
    with_each_kind(|remote, _| {
        let here = Machine::with(Chain::Required, &three("SECRET"));
        remote.push_from(&here).unwrap();
        let (alike, unlike) = (remote.copy(), remote.copy());
        here.replace(&three("clean"));
        alike.replace(&(three("clean") + &said(4, "d")));
        unlike.replace(&three("SECRET"));
        remote.replace_from(&here).unwrap();
        assert_eq!(remote.replace_from(&alike).unwrap().pushed, 1);
        assert!(matches!(
            fails(remote.replace_from(&unlike), CONFLICT),
            Error::ReplacedApart { .. }
        ));
    });
}

#[test]
fn a_version_that_is_more_replacements_behind_than_are_remembered_can_be_replaced() {
    let here = Machine::with(Chain::Required, &three("SECRET"));
    let (remote, further) = (Folder::of(&here), Folder::of(&here));
    let there = further.copy();
    (0..66).for_each(|_| here.replace(&said(3, "c")));
    assert!(remote.replace_from(&here).unwrap().replaced);
    there.append(&said(u64::from(u32::MAX) * 1_000_000, "later"));
    further.push_from(&there).unwrap();
    fails(further.replace_from(&here), CONFLICT);
}

#[test]
fn only_a_push_that_may_replace_takes_erased_blobs_off_the_remote() {
    let here = Machine::with(Chain::Required, &said(1, "a"));
    let [erased, kept] =
        ["SECRET", "kept"].map(|it| here.open().put_blob(it.as_bytes(), None).unwrap().hash);
    let remote = Folder::of(&here);
    here.open().erase_blob(&erased).unwrap();
    remote.push_from(&here).unwrap();
    assert!(has_secret(&remote.files()));
    assert_eq!(remote.replace_from(&here).unwrap().erased, 1);
    assert!(!has_secret(&remote.files()) && !remote.path(&format!("blobs/{erased}")).exists());
    assert_eq!(remote.copy().open().read_blob(&kept).unwrap(), b"kept");

    here.open().put_blob(&b"SECRET"[..], None).unwrap();
    let pushed = remote.replace_from(&here).unwrap();
    assert_eq!((pushed.blobs, pushed.erased), (1, 0));
}

#[test]
fn a_replacement_or_a_removal_that_is_cut_off_at_any_request_leaves_one_version_and_a_second_run_finishes()
 {
    let (server, here) = (MockS3::start(), with_secrets(Chain::Required));
    let remote = server.remote();
    remote.push_from(&here).unwrap();
    let (old_objects, old) = (server.objects(), here.records());
    redact(&here);
    for removes in [false, true] {
        let run =
            || if removes { remote.remove("s", &()) } else { remote.replace_from(&here).map(drop) };
        let mut versions = Vec::new();
        for allowed in 0.. {
            server.set_objects(old_objects.clone());
            let made = AtomicUsize::new(0);
            server.answer(move |_| match made.fetch_add(1, SeqCst) < allowed {
                true => Answer::Honestly,
                false => error(403, "AccessDenied"),
            });
            let is_done = run().is_ok();
            server.answer(|_| Answer::Honestly);
            let copy = Machine::new();
            let is_old = remote.pull_to(&copy).is_ok() && copy.records() == old;
            match (is_old, removes) {
                (true, _) => assert_eq!(copy.open().blob_files().unwrap().len(), 1),
                (false, true) => drop(fails(remote.pull_to(&copy), NOT_FOUND)),
                (false, false) => assert_identical(&here, &copy),
            }
            versions.push((is_old, has_secret(&server.objects())));
            run().unwrap();
            assert!(!has_secret(&server.objects()), "after {allowed} requests");
            assert_eq!(
                server.objects().keys().filter(|key| key.contains("/manifests/")).count(),
                2
            );
            if is_done {
                break;
            }
        }
        versions.dedup();
        assert_eq!(versions, [(true, true), (false, true), (false, false)]);
    }
}

#[test]
fn a_push_that_loses_to_a_replacement_deletes_its_uploads() {
    let (server, here) = (MockS3::start(), Machine::with(Chain::Required, &three("SECRET")));
    let remote = server.remote();
    remote.push_from(&here).unwrap();
    let stalled = remote.copy();
    stalled.append(&said(4, "SECRET again"));
    here.replace(&three("clean"));
    let (other, uploads) = (server.remote(), AtomicUsize::new(0));
    server.answer(move |request| {
        if request.puts("records") && uploads.fetch_add(1, SeqCst) == 0 {
            other.replace_from(&here).unwrap();
        }
        Answer::Honestly
    });
    fails(remote.push_from(&stalled), REPLACED);
    assert!(!has_secret(&server.objects()));
}

#[test]
fn a_pull_that_a_replacement_overtakes_gets_the_new_version() {
    let (server, here) = (MockS3::start(), Machine::with(Chain::Required, &three("SECRET")));
    let remote = server.remote();
    remote.push_from(&here).unwrap();
    here.replace(&three("clean"));
    let (new, other, reads) = (here.records(), server.remote(), AtomicUsize::new(0));
    server.answer(move |request| {
        if request.key.contains("/records/") && reads.fetch_add(1, SeqCst) == 0 {
            other.replace_from(&here).unwrap();
        }
        Answer::Honestly
    });
    assert_eq!(remote.copy().records(), new);
}

#[test]
fn credentials_that_can_only_add_do_for_everything_but_deleting() {
    let (server, here) = (MockS3::start(), with_secrets(Chain::Required));
    let remote = server.remote();
    server.only_add();
    remote.push_from(&here).unwrap();
    // This is what a push leaves that is killed just before its commit.
    let mut uncommitted = server.objects();
    uncommitted.retain(|key, _| !key.contains("/manifests/"));
    server.set_objects(uncommitted);
    remote.push_from(&here).unwrap();
    assert_identical(&here, &remote.copy());

    redact(&here);
    let error = remote.replace_from(&here).unwrap_err();
    assert!(
        matches!(error, Error::NotCleared { .. }) && error.code() == "access_denied",
        "{error}"
    );
}

#[test]
fn a_follower_that_may_replace_goes_on_after_a_replacement() {
    with_each_kind(|remote, dir| {
        let (here, pushes) =
            (Machine::with(Chain::Required, &three("SECRET")), AtomicUsize::new(0));
        let on_push = |_| {
            if pushes.fetch_add(1, SeqCst) == 0 {
                here.replace(&three("clean"));
            }
        };
        let (options, is_done) = (PushOptions::default().replace(true), || pushes.load(SeqCst) > 0);
        remote.follow_with(&here.store, "s", options, on_push, is_done, &()).unwrap();
        assert!(!has_secret(&files(dir)));
        assert_identical(&here, &remote.copy());
    });
}
