//! What an operator relies on: the first start, roles, versions, the pool's size and durability.

use std::process::Stdio;

use anyhow::{Result, ensure};
use journal_fs::{Options, Store};

use super::server::{PASSWORD, url};
use super::site::{Site, ensure_error, ensure_tags, event, store, write};
use crate::process::await_some;

pub fn twenty_workers(site: &mut Site) -> Result<String> {
    let [direct, pooled] = site.ports();
    let strict = "options=-cdefault_transaction_isolation%3Dserializable";
    for (port, options) in
        [(direct, "schema=a"), (pooled, "schema=b"), (direct, &format!("schema=c&{strict}"))]
    {
        let mut workers = Vec::new();
        for number in 0..20 {
            let mut worker = site.worker("write", &format!("{}&{options}", url("app", port)))?;
            worker.arg(format!("w{number}")).stdin(Stdio::piped()).stdout(Stdio::piped());
            workers.push(worker.spawn()?);
        }
        workers.iter_mut().for_each(|worker| drop(worker.stdin.take()));
        for (number, worker) in workers.into_iter().enumerate() {
            let said = String::from_utf8(worker.wait_with_output()?.stdout)?;
            ensure!(said == "ok\n", "with {options}, a worker said: {said}");
            let name = format!("w{number}");
            ensure_tags(&store(port, options)?, &name, &[&name])?;
        }
    }
    Ok("all start at once on an empty database: direct, pooled and serializable".to_owned())
}

/// Writes, replaces and removes a session with a blob, which takes every privilege that we need.
fn use_everything(store: &Store) -> Result<()> {
    let journal = store.open("all", Options::default())?;
    let content = vec![7; 3 << 20];
    let blob = journal.put_blob(content.as_slice(), None)?;
    let mut with_blob = event("old");
    with_blob["payload"]["blob"] = serde_json::json!(blob);
    journal.append(with_blob)?;
    ensure!(journal.read_blob(&blob.hash)? == content, "the blob has changed");
    let draft = store.replacement(&journal)?;
    draft.append(event("new"))?;
    draft.publish()?;
    drop(journal);
    ensure_tags(store, "all", &["new"])?;
    store.remove("all")?;
    store.sweep(false)?;
    Ok(())
}

/// The grants are those of docs/postgres.md.
pub fn roles(site: &mut Site) -> Result<String> {
    let as_role =
        |role: &str, options: &str| store(site.server.port, &format!("user={role}&{options}"));
    for role in ["writer", "reader", "stranger"] {
        site.server.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'"))?;
    }
    let (writer, reader) = (as_role("writer", "")?, as_role("reader", "")?);
    ensure!(reader.sessions()?.is_empty(), "an empty database has sessions");
    ensure_error(write(&writer, "s", "early"), "database_permission_denied")?;
    write(&site.store()?, "s", "first")?;
    site.server.sql(
        "GRANT USAGE ON SCHEMA journal TO writer, reader; \
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA journal TO writer; \
         GRANT SELECT ON ALL TABLES IN SCHEMA journal TO reader",
    )?;
    write(&writer, "s", "second")?;
    use_everything(&writer)?;
    ensure_tags(&reader, "s", &["first", "second"])?;
    ensure!(reader.list()?.iter().all(|it| it.error.is_none()), "the reader can't list");
    reader.reader("s")?.status()?;
    ensure_error(write(&reader, "s", "refused"), "database_permission_denied")?;
    ensure_error(reader.open("s", Options::default()), "database_permission_denied")?;
    ensure_error(reader.remove("s"), "database_permission_denied")?;
    ensure_error(as_role("stranger", "")?.sessions(), "database_permission_denied")?;

    site.server.sql("CREATE SCHEMA own AUTHORIZATION stranger")?;
    use_everything(&as_role("stranger", "schema=own")?)?;
    Ok("a writer needs no right to create, and a reader only SELECT".to_owned())
}

pub fn later_tables(site: &mut Site) -> Result<String> {
    write(&site.store()?, "s", "first")?;
    site.server.sql("UPDATE journal.version SET version = version + 1")?;
    let newcomer = store(site.pooler.port, "")?;
    ensure_error(newcomer.sessions(), "unsupported_database")?;
    ensure_error(write(&newcomer, "s", "refused"), "unsupported_database")?;
    ensure_error(newcomer.open("t", Options::default()), "unsupported_database")?;
    Ok("they are refused by name".to_owned())
}

pub fn odd_schemas(site: &mut Site) -> Result<String> {
    let longest = "é".repeat(31) + "x";
    let names = [
        "Mixed Case",
        "select",
        "a\"b",
        "a'b\\",
        "$$",
        "$1 @ %I",
        "a.b;--",
        "ON_INDEXES",
        "a\nb",
        &longest,
    ];
    for name in names {
        let encoded: String = name.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let store = store(site.server.port, &format!("schema={encoded}"))?;
        use_everything(&store).map_err(|error| error.context(format!("in the schema {name:?}")))?;
        let hex = encoded.replace('%', "");
        let sql = format!(
            "SELECT count(*) FROM pg_namespace WHERE nspname = convert_from('\\x{hex}', 'UTF8')"
        );
        ensure!(site.server.sql(&sql)? == "1", "no schema has the name {name:?}");
    }
    Ok(format!("{} names are taken as they are", names.len()))
}

pub fn bounded_pool(site: &mut Site) -> Result<String> {
    let port = site.server.port;
    std::thread::scope(|scope| {
        let work = |number: usize| -> Result<()> {
            let store = store(port, &format!("pool_size=3&schema=s{}", number % 2))?;
            let journal = store.open(format!("s{number}"), Options::default())?;
            (0..20).try_for_each(|_| journal.append(event("x")).map(drop))?;
            Ok(())
        };
        let threads: Vec<_> = (0..24).map(|number| scope.spawn(move || work(number))).collect();
        threads
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    let count = "SELECT count(*) <= 3 FROM pg_stat_activity WHERE usename = 'app'";
    await_some("at most 3 connections", || Ok((site.server.sql(count)? == "t").then_some(())))?;
    Ok("24 threads, each with a store of its own, keep at most 3 connections".to_owned())
}

/// Each kind of write is the last before a crash, since a later durable commit would save it too.
pub fn durable_commits(site: &mut Site) -> Result<String> {
    site.server.sql("SET synchronous_commit = on; CREATE TABLE control (n integer)")?;
    site.server.sql("INSERT INTO control VALUES (1)")?;
    site.server.restart()?;
    let loses_others = site.server.sql("SELECT count(*) FROM control")? == "0";

    let store = site.store()?;
    write(&store, "s", "created")?;
    site.server.restart()?;
    let journal = store.open("s", Options::default())?;
    journal.append(event("appended"))?;
    site.server.restart()?;
    ensure_tags(&store, "s", &["created", "appended"])?;
    let draft = store.replacement(&journal)?;
    draft.append(event("replaced"))?;
    draft.publish()?;
    site.server.restart()?;
    drop(journal);
    ensure_tags(&store, "s", &["replaced"])?;
    store.remove("s")?;
    site.server.restart()?;
    ensure!(store.sessions()?.is_empty(), "a removed session came back");
    let control = if loses_others { "lost" } else { "happened to keep" };
    Ok(format!(
        "with synchronous_commit=off, a crash {control} a plain INSERT, and lost no write of ours"
    ))
}
