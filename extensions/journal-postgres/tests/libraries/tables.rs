//! What only a database has: transactions with no lock, and rows that a deletion must take.

use journal_fs::{Error, Options, Store, View};

use crate::fixture::{note, offsets};
use crate::server::{schema, sql, store};

fn count_rows(dir: &tempfile::TempDir) -> [i64; 4] {
    let count =
        |table| sql(&format!("SELECT count(*) FROM {}.{table}", schema(dir)), &[])[0].get(0);
    ["sessions", "records", "objects", "parts"].map(count)
}

fn append(store: &Store, known: Option<&View>) -> Result<View, Error> {
    let transaction = store.begin("s", known, Options::default())?;
    transaction.append(note(1))?;
    transaction.commit()?;
    transaction.latest()
}

#[test]
fn a_transaction_stores_everything_at_its_commit_and_nothing_before() {
    let dir = tempfile::tempdir().unwrap();
    let (store, content) = (store(&dir), vec![7; (2 << 20) + 5]);
    append(&store, None).unwrap();
    for commits in [false, true] {
        let transaction = store.begin("s", None, Options::default()).unwrap();
        let blob = transaction.put_blob(&content[..], None).unwrap();
        transaction.update_meta([("title", "New".into())]).unwrap();
        transaction.sync().unwrap();
        assert!(transaction.read_blob(&blob.hash).unwrap() == content);
        assert_eq!(offsets(transaction.latest().unwrap().records(..)), [1, 2]);
        assert_eq!(count_rows(&dir), [1, 1, 0, 2]);
        if commits {
            transaction.commit().unwrap();
        }
        drop(transaction);
        assert_eq!(count_rows(&dir), if commits { [1, 2, 1, 3] } else { [1, 1, 0, 0] });
        assert_eq!(store.read_meta("s").unwrap().title().is_some(), commits);
    }
}

#[test]
fn a_transaction_loses_to_a_lock_to_another_append_and_to_a_new_session_of_its_name() {
    let dir = tempfile::tempdir().unwrap();
    let store = store(&dir);
    let first = append(&store, None).unwrap();
    let journal = store.open("s", Options::default()).unwrap();
    assert!(matches!(append(&store, Some(&first)), Err(Error::Locked { .. })));
    journal.close().unwrap();

    append(&store, Some(&first)).unwrap();
    assert!(matches!(append(&store, Some(&first)), Err(Error::Overtaken(_))));

    // The new session even has the same head.
    store.remove("s").unwrap();
    assert_eq!(append(&store, None).unwrap().head(), first.head());
    assert!(matches!(append(&store, Some(&first)), Err(Error::Overtaken(_))));
    assert_eq!(count_rows(&dir), [1, 1, 0, 0]);
}

#[test]
fn a_replacement_and_a_removal_leave_no_row_of_the_old_session_or_of_its_drafts() {
    let dir = tempfile::tempdir().unwrap();
    let store = store(&dir);
    let journal = store.open("s", Options::default()).unwrap();
    journal.put_blob(&vec![7; 3 << 20][..], None).unwrap();
    let [abandoned, draft] = [(); 2].map(|()| store.replacement(&journal).unwrap());
    abandoned.put_blob(&b"old text"[..], None).unwrap();
    draft.append(note(1)).unwrap();
    draft.publish().unwrap();
    assert_eq!(count_rows(&dir), [1, 1, 0, 0]);

    let journal = store.open("s", Options::default()).unwrap();
    let abandoned = store.replacement(&journal).unwrap();
    abandoned.put_blob(&b"old text"[..], None).unwrap();
    journal.close().unwrap();
    store.remove("s").unwrap();
    assert_eq!(count_rows(&dir), [0, 0, 0, 0]);
}

#[test]
fn a_row_beyond_the_head_is_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let store = store(&dir);
    append(&store, None).unwrap();
    sql(
        &format!(
            "INSERT INTO {0}.records SELECT id, 2, true, '{{}}' FROM {0}.sessions",
            schema(&dir)
        ),
        &[],
    );
    assert!(append(&store, None).unwrap_err().to_string().contains("a row that no writer"));
}

#[test]
fn opening_and_reading_the_end_cost_the_tail() {
    let dir = tempfile::tempdir().unwrap();
    let store = store(&dir);
    let event = format!(r#"{{"text":"{}"}}"#, "x".repeat(2000));
    store.open("s", Options::default()).unwrap().append_many(vec![&event; 5000]).unwrap();
    let before = store.bytes_read();
    let journal = store.open("s", Options::default()).unwrap();
    assert_eq!(offsets(journal.latest().unwrap().backward().take(2)), [5000, 4999]);
    assert_eq!(offsets(journal.latest().unwrap().get(77.into()).transpose()), [77]);
    assert!(store.bytes_read() - before < 1 << 20);
}
