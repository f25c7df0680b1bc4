//! The backend's speed, as ratios within one run. The two sides of a ratio are measured in turns.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use journal_checkpoint::folds::Summary;
use journal_checkpoint::{Due, Projection};
use journal_fs::{AgentEvent, Journal, Options, Store, View};
use serde_json::json;
use tokio_postgres::NoTls;
use tokio_postgres::types::Type;

use super::proxy::Proxy;
use super::server::{Programs, Server, url};
use super::site::event;
use crate::binary;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Measure only the part with this name
    #[arg(value_parser = ["trips", "appends", "large", "many"])]
    only: Option<String>,
}

type Part = fn(&Server) -> Result<()>;

pub fn run(programs: &Programs, args: &Args) -> Result<()> {
    if cfg!(debug_assertions) {
        let mut release = Command::new(binary::build_target(&["--release", "--package", "xtask"])?);
        return binary::run(release.args(std::env::args_os().skip(1)));
    }
    let server = Server::start(programs, "max_wal_size = 4GB")?;
    println!("PostgreSQL {}", server.sql("SHOW server_version")?);
    let parts: [(&str, Part); 4] = [
        ("trips", round_trips),
        ("appends", appends),
        ("many", many_sessions),
        ("large", large_sessions),
    ];
    let is_chosen = |name: &str| args.only.as_ref().is_none_or(|only| only == name);
    parts.into_iter().filter(|(name, _)| is_chosen(name)).try_for_each(|(_, part)| part(&server))
}

fn store(port: u16, schema: &str) -> Result<Store> {
    Ok(journal_postgres::store(&format!("{}&schema={schema}", url("postgres", port)))?)
}

/// Text that compresses about as badly as a tool's output.
fn text(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

/// The median seconds that `work` takes for each of the two sides.
fn in_turns(rounds: usize, mut work: impl FnMut(usize) -> Result<()>) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for side in [round % 2, 1 - round % 2] {
            let started = Instant::now();
            work(side)?;
            times[side].push(started.elapsed());
        }
    }
    Ok(times.map(|mut times| times.select_nth_unstable(rounds / 2).1.as_secs_f64()))
}

fn print_times(what: &str, [first, second]: [f64; 2]) {
    println!(
        "{what}: {:.2} ms and {:.2} ms, ratio {:.2}",
        first * 1e3,
        second * 1e3,
        second / first
    );
}

fn in_threads<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn turn_events(id: &str, bytes: usize) -> [AgentEvent; 2] {
    [AgentEvent::turn_started(id, text(bytes)), AgentEvent::turn_completed(id, json!({}))]
}

/// Writes one turn in a transaction, as an adapter does.
fn turn(store: &Store, session: &str, known: Option<&View>) -> Result<View> {
    let transaction = store.begin(session, known, Options::default())?;
    transaction.append_many(turn_events("t", 200))?;
    transaction.commit()?;
    Ok(transaction.latest()?)
}

fn round_trips(server: &Server) -> Result<()> {
    let proxy = Proxy::start(server.port)?;
    let store = store(proxy.port, "trips")?;
    let measure = |what: &str, work: &mut dyn FnMut() -> Result<()>| -> Result<()> {
        let mut trips = Vec::new();
        let [near, far] = in_turns(100, |side| {
            proxy.state().delay = Duration::from_millis(2 * side as u64);
            proxy.state().round_trips = 0;
            work()?;
            trips.push(proxy.state().round_trips);
            Ok(())
        })?;
        // The median leaves out the renewals of locks.
        let trips = trips.select_nth_unstable(100).1;
        println!(
            "{what}: {trips} round trips, {:.2} ms, or {:.2} ms with 2 ms of delay",
            near * 1e3,
            far * 1e3
        );
        Ok(())
    };
    let journal = store.open("held", Options::default())?;
    measure("warm append", &mut || Ok(journal.append(event("x")).map(drop)?))?;
    journal.close()?;
    let mut view = turn(&store, "s", None)?;
    measure("turn from a cached view", &mut || turn(&store, "s", Some(&view)).map(|it| view = it))?;
    measure("check of a cached view", &mut || Ok(view.refresh().map(drop)?))?;
    measure("turn with no cache", &mut || turn(&store, "s", None).map(drop))?;
    measure("open and close", &mut || Ok(store.open("s", Options::default())?.close()?))
}

/// The driver alone, with a runtime on the caller's thread, which is its fastest way.
struct BareClient {
    runtime: tokio::runtime::Runtime,
    client: tokio_postgres::Client,
    last_id: i64,
}

impl BareClient {
    fn connect(url: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, connection) = runtime.block_on(tokio_postgres::connect(url, NoTls))?;
        runtime.spawn(connection);
        Ok(Self { runtime, client, last_id: 0 })
    }

    fn insert(&mut self, session: i64, line: &str) -> Result<()> {
        self.last_id += 1;
        let params = [
            (&session as _, Type::INT8),
            (&self.last_id as _, Type::INT8),
            (&line as _, Type::TEXT),
        ];
        self.runtime
            .block_on(self.client.query_typed("INSERT INTO bare VALUES ($1, $2, $3)", &params))?;
        Ok(())
    }
}

fn appends(server: &Server) -> Result<()> {
    const EACH: usize = 100;
    server.sql(
        "CREATE TABLE bare (session bigint, id bigint, line text, PRIMARY KEY (session, id))",
    )?;
    let store = store(server.port, "appends")?;
    let event = event(&text(200)).to_string();
    for (case, (threads, sessions)) in (0..).zip([(1, 1), (16, 16), (16, 1)]) {
        let open =
            |thread| store.open(format!("s{case}-{}", thread % sessions), Options::default());
        let journals = (0..threads).map(open).collect::<Result<Vec<Journal>, _>>()?;
        let offset = journals[0].append(&event)?;
        let line = journals[0].latest()?.get(offset)?.context("no record")?.into_line();
        let connect = |_| BareClient::connect(&server.url());
        let mut clients = (0..threads).map(connect).collect::<Result<Vec<_>>>()?;
        let times = in_turns(31, |side| match side {
            0 => in_threads(clients.iter_mut().zip(case * 100..), |(client, session)| {
                (0..EACH).try_for_each(|_| client.insert(session, &line))
            }),
            _ => in_threads(&journals, |journal| {
                (0..EACH).try_for_each(|_| Ok(journal.append(&event).map(drop)?))
            }),
        })?;
        let [bare, ours] = times.map(|seconds| (threads * EACH) as f64 / seconds);
        println!(
            "durable appends, {threads} threads on {sessions} sessions: {ours:.0}/s, bare INSERT {bare:.0}/s, ratio {:.2}",
            ours / bare
        );
    }
    Ok(())
}

fn many_sessions(server: &Server) -> Result<()> {
    let counts = [1_000, 100_000];
    let stores = [store(server.port, "few")?, store(server.port, "many")?];
    for (store, count) in stores.iter().zip(counts) {
        in_threads(0..8, |first| {
            (first..count)
                .step_by(8)
                .try_for_each(|it| turn(store, &format!("s{it}"), None).map(drop))
        })?;
    }
    let times = in_turns(500, |side| {
        turn(&stores[side], &format!("s{}", fastrand::usize(..counts[side])), None).map(drop)
    })?;
    print_times("a turn with no cache among 1,000 and 100,000 sessions", times);
    Ok(())
}

fn large_sessions(server: &Server) -> Result<()> {
    let stores = [store(server.port, "small")?, store(server.port, "large")?];
    for (store, megabytes) in stores.iter().zip([100, 1000]) {
        let journal = store.open("s", Options::default())?;
        let mut summary = Projection::resume(&journal, Summary)?;
        for _ in 0..megabytes {
            journal.append_many((0..250).flat_map(|_| turn_events("t", 3_400)))?;
        }
        ensure!(matches!(summary.save_if_due()?, Due::Written(_)), "no checkpoint was written");
        journal.append_many((0..10).flat_map(|_| turn_events("t", 3_400)))?;
        println!("a session of {} MB", journal.size()? / 1_000_000);
    }
    let open = |side: usize| stores[side].open("s", Options::default());
    print_times("open at 100 MB and 1 GB", in_turns(50, |side| Ok(open(side)?.close()?))?);
    let resume = |side| Ok(Projection::resume(&open(side)?, Summary).map(drop)?);
    print_times("open and resume at 100 MB and 1 GB", in_turns(50, resume)?);
    let tail = |side: usize| {
        let last =
            stores[side].reader("s")?.view()?.backward().take(10).collect::<Result<Vec<_>, _>>()?;
        ensure!(last.len() == 10, "the tail is short");
        Ok(())
    };
    print_times("tail at 100 MB and 1 GB", in_turns(50, tail)?);
    Ok(())
}
