//! Connections that are cut at each point of a write. The caller must never notice.

use anyhow::{Context, Result, ensure};
use journal_fs::{Options, Store};

use super::proxy::{Cut, Proxy};
use super::site::{Site, ensure_tags, event, store, write};

/// Runs `work` with one cut. If the work came as far as the cut, it gives the cut packet's length.
fn with_cut(proxy: &Proxy, cut: Cut, work: impl FnOnce() -> Result<()>) -> Result<Option<usize>> {
    proxy.state().cut = Some(cut);
    let result = work().with_context(|| format!("with {cut:?}"));
    let mut state = proxy.state();
    let was_made = state.cut.take().is_none();
    result.map(|()| was_made.then_some(state.cut_length))
}

/// Cuts an append's request and its answer at each byte. Then the request is held back at each byte
/// instead, and reaches the server only after the same append has been sent again.
pub fn appends(site: &mut Site) -> Result<String> {
    let mut cuts = 0;
    for port in site.ports() {
        let proxy = Proxy::start(port)?;
        let (store, session) = (store(proxy.port, "")?, format!("s{port}"));
        let journal = store.open(&session, Options::default())?;
        let mut expected = Vec::new();
        for (after_packets, is_late) in [(0, false), (1, false), (0, true)] {
            // Without only its last message, a request runs and holds its row lock, uncommitted.
            let mut lost_bytes = if is_late { 6 } else { 0 };
            loop {
                let tag = expected.len().to_string();
                let cut = Cut { after_packets, lost_bytes, is_late };
                let length =
                    with_cut(&proxy, cut, || Ok(journal.append(event(&tag)).map(drop)?))?;
                proxy.deliver_late()?;
                expected.push(tag);
                cuts += 1;
                if lost_bytes >= length.context("an append took no round trip")? {
                    break;
                }
                lost_bytes += if site.is_short && lost_bytes > 20 { 23 } else { 1 };
            }
        }
        ensure_tags(&store, &session, &expected)?;
    }
    Ok(format!("{cuts} cuts, direct and pooled, and each record is stored once"))
}

/// Cuts each packet in the life of a session, from its creation to its removal.
pub fn lifetimes(site: &mut Site) -> Result<String> {
    let losses: &[usize] = if site.is_short { &[0, 6] } else { &[0, 1, 5, 6, 40, usize::MAX] };
    write(&site.store()?, "first", "makes the tables")?;
    let mut cuts = 0;
    for port in site.ports() {
        let proxy = Proxy::start(port)?;
        let store = store(proxy.port, "")?;
        for &lost_bytes in losses {
            for after_packets in 0.. {
                let cut = Cut { after_packets, lost_bytes, is_late: false };
                if with_cut(&proxy, cut, || live(&store))?.is_none() {
                    break;
                }
                cuts += 1;
            }
        }
    }
    ensure_rows(site, "1|1|0|0")?;
    Ok(format!("{cuts} cuts, direct and pooled, and no row is left behind"))
}

/// Holds each request in the life of a session back until that session has been removed. It must not
/// bring the session back, nor harm a new session that has the same name.
pub fn late_requests(site: &mut Site) -> Result<String> {
    let mut late = 0;
    for port in site.ports() {
        let proxy = Proxy::start(port)?;
        let store = store(proxy.port, "")?;
        live(&store)?;
        for has_successor in [false, true] {
            for after_packets in (0..).step_by(2) {
                let cut = Cut { after_packets, lost_bytes: usize::MAX, is_late: true };
                if with_cut(&proxy, cut, || live(&store))?.is_none() {
                    break;
                }
                let check = || {
                    if has_successor {
                        write(&store, "s", "first")?;
                    }
                    proxy.deliver_late()?;
                    // A late open holds its lock until that lapses, and may create an empty session.
                    site.server.sql(
                        "DELETE FROM journal.sessions WHERE epoch IS NOT NULL AND last_offset = 0; \
                        UPDATE journal.sessions SET locked_until = NULL",
                    )?;
                    if has_successor {
                        write(&store, "s", "second")?;
                        ensure_tags(&store, "s", &["first", "second"])?;
                        store.remove("s")?;
                    }
                    ensure_rows(site, "0|0|0|0")
                };
                check().with_context(|| format!("with {cut:?}"))?;
                late += 1;
            }
        }
    }
    Ok(format!("{late} of them store and delete no record"))
}

/// Compares the numbers of sessions, records, objects and parts.
fn ensure_rows(site: &Site, expected: &str) -> Result<()> {
    let counts = ["sessions", "records", "objects", "parts"]
        .map(|table| format!("(SELECT count(*) FROM journal.{table})"));
    let rows = site.server.sql(&format!("SELECT {}", counts.join(", ")))?;
    ensure!(rows == expected, "rows were left behind: {rows}");
    Ok(())
}

fn live(store: &Store) -> Result<()> {
    let transaction = store.begin("s", None, Options::default())?;
    let blob = transaction.put_blob(&b"content"[..], None)?;
    let mut first = event("a");
    first["payload"]["blob"] = serde_json::json!(blob);
    transaction.append_many([first, event("b")])?;
    transaction.commit()?;
    drop(transaction);
    let journal = store.open("s", Options::default())?;
    journal.append(event("c"))?;
    ensure!(journal.read_blob(&blob.hash)? == b"content", "the blob has changed");
    ensure_tags(store, "s", &["a", "b", "c"])?;
    let draft = store.replacement(&journal)?;
    draft.append(event("d"))?;
    draft.publish()?;
    drop(journal);
    ensure_tags(store, "s", &["d"])?;
    store.remove("s")?;
    Ok(())
}
