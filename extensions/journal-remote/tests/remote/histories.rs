//! What a remote's manifests say of each session's past.

use std::fs;

use journal_fs::Chain;
use journal_remote::{Break, Head, History, Remote};

use crate::fixture::{Folder, Machine, Shorthand, said, with_each_kind};
use crate::mock_s3::MockS3;

fn history(remote: &Remote) -> History {
    let [only] = remote.histories(&()).unwrap().try_into().unwrap();
    only
}

fn heads(history: &History) -> Vec<Head> {
    history.heads.iter().map(|it| Head { offset: it.offset, hash: it.hash }).collect()
}

#[test]
fn it_has_the_head_of_every_push_and_names_each_manifest_that_is_missing_or_bad() {
    let (here, remote, mut pushes) =
        (Machine::with(Chain::Required, ""), Folder::new(), Vec::new());
    for ts in 1..=6 {
        here.append(&said(ts, "a"));
        remote.push_from(&here).unwrap();
        pushes.push((here.head().unwrap(), remote.newest_manifest()));
    }
    let whole = history(&remote.remote);
    assert_eq!((heads(&whole), whole.breaks), (pushes.iter().map(|it| it.0).collect(), vec![]));

    fs::remove_file(&pushes[0].1).unwrap();
    fs::remove_file(&pushes[1].1).unwrap();
    fs::write(&pushes[2].1, "{}").unwrap();
    fs::write(&pushes[4].1, "").unwrap();
    let harmed = history(&remote.remote);
    assert_eq!(heads(&harmed), [pushes[3].0, pushes[5].0]);
    let unreadable = |push| Break::Unreadable { push };
    assert_eq!(harmed.breaks, [Break::Gap { first: 1, last: 2 }, unreadable(3), unreadable(5)]);
}

#[test]
fn it_tells_of_a_replacement_and_of_a_removal() {
    with_each_kind(|remote, _| {
        let here = Machine::with(Chain::Required, &said(1, "a"));
        remote.push_from(&here).unwrap();
        assert_eq!(history(remote).breaks, []);
        here.replace(&said(1, "b"));
        remote.replace_from(&here).unwrap();
        assert!(matches!(history(remote).breaks[..], [Break::Replaced { generation: 1, .. }]));
        assert_eq!(heads(&history(remote)), [here.head().unwrap()]);
        remote.remove("s", &()).unwrap();
        assert!(matches!(history(remote).breaks[..], [Break::Removed { .. }]));
        assert_eq!(history(remote).heads, []);
    });
}

#[test]
fn credentials_that_can_only_add_leave_the_old_heads_beside_a_replacement() {
    let (server, here) = (MockS3::start(), Machine::with(Chain::Required, &said(1, "a")));
    let (remote, old) = (server.remote(), here.head().unwrap());
    server.only_add();
    remote.push_from(&here).unwrap();
    here.replace(&said(1, "b"));
    remote.replace_from(&here).unwrap_err();
    remote.remove("s", &()).unwrap_err();
    let found = history(&remote);
    assert_eq!(heads(&found), [old, here.head().unwrap()]);
    assert_eq!(
        found.breaks,
        [Break::Replaced { push: 2, generation: 1 }, Break::Removed { push: 3 }]
    );
}
