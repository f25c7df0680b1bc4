//! An edit to a stored record shows: `cargo run -p journal-chain --example tamper`.

use std::fs;

use journal_chain::{Options, Verdict, verify, verify_against};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let base = tempfile::tempdir()?;
    let store = journal_chain::store(&base);

    let journal = store.open("audit", Options::default())?;
    journal.append_many([r#"{"paid": 10}"#, r#"{"paid": 9000}"#, r#"{"paid": 25}"#])?;
    let Verdict::Ok(head) = verify(&journal)? else { return Err("a new chain is broken".into()) };
    println!("the head to keep somewhere else: {head}");
    journal.close()?;

    let segment = store.session_dir("audit")?.join("journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment)?.replace(r#""paid":9000"#, r#""paid":9"#))?;
    match verify_against(&store.reader("audit")?, &head)? {
        Verdict::Broken(damage) => println!("{damage}"),
        verdict => return Err(format!("the edit went unnoticed: {verdict:?}").into()),
    }
    Ok(())
}
