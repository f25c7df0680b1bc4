//! Reaching a server as `psql` does, and the names of the ways in which that fails.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use journal_fs::Options;

use super::proxy::Proxy;
use super::server::{PASSWORD, free_port, url};
use super::site::{Site, ensure_error, ensure_tags, event, store, write};
use crate::process::await_some;

pub fn passwords_and_sockets(site: &mut Site) -> Result<String> {
    let (port, dir) = (site.server.port.to_string(), site.server.dir().display().to_string());
    let expect = |url: &str, variables: &[(&str, &str)], expected: &str| {
        let found = site.connect_like_psql(url, variables)?;
        ensure!(found == expected, "{url} with {variables:?} gave {found}");
        Ok(())
    };
    let bare = format!("postgresql://postgres@127.0.0.1:{port}");
    expect(&bare, &[], "database_login_failed")?;
    expect(&bare, &[("PGPASSWORD", PASSWORD)], "ok")?;
    expect(&site.server.url(), &[("PGPASSWORD", "wrong")], "ok")?;

    let file = site.server.dir().join(".pgpass");
    fs::write(&file, format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:postgres:{PASSWORD}\n"))?;
    for (mode, expected) in [(0o644, "database_login_failed"), (0o600, "ok")] {
        fs::set_permissions(&file, fs::Permissions::from_mode(mode))?;
        expect(&bare, &[], expected)?;
    }
    expect(&bare, &[("PGPASSWORD", "wrong")], "database_login_failed")?;

    site.server.sql("CREATE ROLE \"é@:\" LOGIN PASSWORD 'a/b+c#?%'")?;
    expect(&format!("postgres://%C3%A9%40%3A:a%2Fb+c#?%25@127.0.0.1:{port}/postgres"), &[], "ok")?;
    let encoded = dir.replace('/', "%2F");
    expect(&format!("postgresql://postgres@{encoded}:{port}?sslmode=verify-full"), &[], "ok")?;
    expect(&format!("postgresql:///postgres?host={dir}&port={port}&user=app"), &[], "ok")?;
    expect("postgresql://", &[("PGHOST", &dir), ("PGPORT", &port), ("PGUSER", "postgres")], "ok")?;
    expect(&format!("postgresql://app@{encoded}:1,127.0.0.1:{port}/postgres"), &[], "ok")?;
    Ok("each works, or fails, as with psql".to_owned())
}

pub fn named_errors(site: &mut Site) -> Result<String> {
    let list = |url: &str| journal_postgres::store(url)?.sessions();
    for url in [site.server.url(), url("app", site.pooler.port)] {
        ensure_error(list(&format!("{url}&password=not-{PASSWORD}")), "database_login_failed")?;
        ensure_error(list(&format!("{url}&user=absent")), "database_login_failed")?;
        ensure_error(list(&format!("{url}&dbname=absent")), "database_not_found")?;
        ensure_error(list(&format!("{url}&sslmode=require")), "database_tls_failed")?;
    }
    let with_options = store(site.pooler.port, "options=-cjit%3Doff")?;
    ensure_error(with_options.sessions(), "unsupported_database_option")?;
    ensure_error(list(&url("app", free_port()?)), "database_unreachable")?;
    site.server.sql("ALTER ROLE app CONNECTION LIMIT 0")?;
    ensure_error(
        store(site.server.port, "timeout=1")?.sessions(),
        "database_too_many_connections",
    )?;
    site.server.sql(
        "ALTER ROLE app CONNECTION LIMIT -1; REVOKE CONNECT ON DATABASE postgres FROM PUBLIC",
    )?;
    ensure_error(site.store()?.sessions(), "database_permission_denied")?;
    Ok("from the server and from PgBouncer".to_owned())
}

pub fn silent_server(site: &mut Site) -> Result<String> {
    write(&site.store()?, "s", "first")?;
    let proxy = Proxy::start(site.server.port)?;
    let impatient = store(proxy.port, "timeout=2")?;
    let journal = impatient.open("s", Options::default())?;
    proxy.state().swallows_answers = true;
    let started = Instant::now();
    let result = journal.append(event("in doubt"));
    let waited = started.elapsed();
    ensure!(result.as_ref().is_err_and(|error| error.needs_reopen()), "{result:?}");
    ensure_error(result, "database_timeout")?;
    ensure_error(impatient.sessions(), "database_timeout")?;
    proxy.state().swallows_answers = false;
    drop(journal);
    ensure_tags(&impatient, "s", &["first", "in doubt"])?;

    // A statement that waits for a lock must not stay on the server after its client has given up.
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let server = &site.server;
    let await_count =
        |sql: &str, count: &str| await_some(sql, || Ok((server.sql(sql)? == count).then_some(())));
    for port in site.ports() {
        std::thread::scope(|scope| {
            scope.spawn(|| server.sql("LOCK journal.sessions; SELECT pg_sleep(90)"));
            await_count(&format!("SELECT count(*) {sleeper}"), "1")?;
            let outcome = ensure_error(store(port, "timeout=2")?.sessions(), "database_timeout")
                .and_then(|()| await_count(waiting, "0"));
            server.sql(&format!("SELECT pg_cancel_backend(pid) {sleeper}")).and(outcome)
        })?;
    }
    Ok(format!("with timeout=2, an append failed after {:.1} s", waited.as_secs_f64()))
}

pub fn dropped_connections(site: &mut Site) -> Result<String> {
    for port in site.ports() {
        let (store, session) = (store(port, "")?, format!("s{port}"));
        let journal = store.open(&session, Options::default())?;
        site.server.sql(
            "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = 'app'",
        )?;
        journal.append(event("dropped"))?;
        site.server.crash();
        std::thread::scope(|scope| {
            let revival = scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(300));
                site.server.revive()
            });
            journal.append(event("restarted"))?;
            revival.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        ensure_tags(&store, &session, &["dropped", "restarted"])?;
    }
    Ok("an open journal notices neither that nor a restart".to_owned())
}

pub fn standby(site: &mut Site) -> Result<String> {
    write(&site.store()?, "s", "first")?;
    let mut standby = site.server.backup(true)?;
    standby.revive()?;
    let on_standby = store(standby.port, "")?;
    ensure_tags(&on_standby, "s", &["first"])?;
    ensure_error(write(&on_standby, "s", "refused"), "database_read_only")?;
    ensure_error(on_standby.open("s", Options::default()), "database_read_only")?;
    let picky = store(standby.port, "target_session_attrs=primary")?;
    ensure_error(picky.sessions(), "database_wrong_server")?;

    let both = |first: u16, second: u16, kind: &str| {
        store(
            first,
            &format!("host=127.0.0.1,127.0.0.1&port={first},{second}&target_session_attrs={kind}"),
        )
    };
    for kind in ["read-only", "standby", "prefer-standby"] {
        let store = both(site.server.port, standby.port, kind)?;
        ensure_error(write(&store, "s", "refused"), "database_read_only")?;
    }
    write(&both(standby.port, site.server.port, "primary")?, "s", "second")?;
    let store = both(standby.port, site.server.port, "read-write")?;
    let journal = store.open("s", Options::default())?;
    journal.append(event("third"))?;
    await_some("the standby", || Ok((on_standby.reader("s")?.view()?.len() == 3).then_some(())))?;
    site.server.crash();
    standby.sql("SELECT pg_promote()")?;
    journal.append(event("promoted"))?;
    ensure_tags(&store, "s", &["first", "second", "third", "promoted"])?;
    Ok("it reads, refuses writes by name, and takes over an open journal when promoted".to_owned())
}
