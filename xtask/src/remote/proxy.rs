//! An HTTP proxy in front of the server, which counts what passes and can hold, slow or drop it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// How much of a body is passed on at a time.
const PIECE_BYTES: usize = 16 << 10;

/// One request. Sizes are those of bodies.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// How many came before it since the proxy was last reset.
    pub number: usize,
    pub method: String,
    pub target: String,
    /// Whether it has the header `If-None-Match`.
    pub is_conditional: bool,
    pub sent: usize,
    pub received: usize,
}

impl Exchange {
    pub fn is_commit(&self) -> bool {
        self.method == "PUT" && self.target.contains("/manifests/")
    }
}

/// Whether the server has acted on a request yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

/// Says whether an exchange goes on; if not, the connection is closed. It may take its time.
type Rule = Arc<dyn Fn(&Exchange, Moment) -> bool + Send + Sync>;

/// What holds from one reset to the next. A straggler keeps to the one in which it began.
#[derive(Clone)]
struct Period {
    rule: Rule,
    log: Arc<Mutex<Vec<Exchange>>>,
    /// The bytes a second that all connections share, if they are limited.
    rate: Option<Arc<Mutex<u32>>>,
    /// Whether an object that is refused because it exists is reported as stored.
    hides_refusals: bool,
}

impl Period {
    fn new(rule: Rule) -> Self {
        Self { rule, log: Arc::default(), rate: None, hides_refusals: false }
    }

    /// Waits for as long as `bytes` occupy the link.
    fn pace(&self, bytes: usize) {
        if let Some(rate) = &self.rate {
            let link = lock(rate);
            std::thread::sleep(Duration::from_secs(bytes as u64) / *link);
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Proxy {
    pub address: SocketAddr,
    period: Arc<Mutex<Period>>,
}

impl Proxy {
    pub fn start(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let period = Arc::new(Mutex::new(Period::new(Arc::new(|_, _| true))));
        let proxy = Self { address: listener.local_addr()?, period: period.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let period = lock(&period).clone();
                // Either end may be killed on purpose. The other then sees its connection close.
                std::thread::spawn(move || drop(relay(&client, server, &period)));
            }
        });
        Ok(proxy)
    }

    /// Counts from zero again, under `rule`.
    pub fn meddle(&self, rule: impl Fn(&Exchange, Moment) -> bool + Send + Sync + 'static) {
        *lock(&self.period) = Period::new(Arc::new(rule));
    }

    /// Counts from zero again, and lets everything pass.
    pub fn reset(&self) {
        self.meddle(|_, _| true);
    }

    /// Until the next reset, bodies pass at this rate, all together.
    pub fn throttle(&self, bytes_a_second: u32) {
        lock(&self.period).rate = Some(Arc::new(Mutex::new(bytes_a_second)));
    }

    /// Until the next reset, the server seems to ignore `If-None-Match`. The header itself is
    /// signed, so it can't be taken out.
    pub fn hide_refusals(&self) {
        lock(&self.period).hides_refusals = true;
    }

    pub fn log(&self) -> Vec<Exchange> {
        lock(&lock(&self.period).log).clone()
    }

    /// The exchanges that `work` causes.
    pub fn watch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Vec<Exchange>> {
        self.reset();
        work()?;
        Ok(self.log())
    }
}

/// Passes on one request, and has the server close the connection after its reply.
fn relay(mut client: &TcpStream, server: SocketAddr, period: &Period) -> Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(reader.read_line(&mut head)? > 0, "the client has gone");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(Ok(0), str::parse)?];
    for piece in body.chunks_mut(PIECE_BYTES) {
        reader.read_exact(piece)?;
        period.pace(piece.len());
    }

    let mut words = head.split(' ').map(str::to_owned);
    let (method, target) = words.next().zip(words.next()).context("not HTTP")?;
    let is_conditional = head.contains("\r\nif-none-match: ");
    let exchange = {
        let mut log = lock(&period.log);
        let exchange = Exchange {
            number: log.len(),
            method,
            target,
            is_conditional,
            sent: body.len(),
            received: 0,
        };
        log.push(exchange.clone());
        exchange
    };
    ensure!((period.rule)(&exchange, Moment::Before), "dropped");
    let (mut upstream, mut reply) = (TcpStream::connect(server)?, Vec::new());
    upstream.set_nodelay(true)?;
    upstream.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.trim_end()).as_bytes())?;
    upstream.write_all(&body)?;
    upstream.read_to_end(&mut reply)?;
    let head_len = reply.windows(4).position(|it| it == b"\r\n\r\n").context("no reply")? + 4;
    lock(&period.log)[exchange.number].received = reply.len() - head_len;
    ensure!((period.rule)(&exchange, Moment::After), "dropped");
    if period.hides_refusals && reply.starts_with(b"HTTP/1.1 412") {
        reply =
            b"HTTP/1.1 200 OK\r\netag: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".into();
    }
    for piece in reply.chunks(PIECE_BYTES) {
        period.pace(piece.len());
        client.write_all(piece)?;
    }
    Ok(())
}
