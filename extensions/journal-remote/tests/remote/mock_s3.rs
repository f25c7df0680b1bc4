//! Enough of S3 for a remote, on the loopback address, with a hook through which it can misbehave.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use journal_remote::{Remote, Settings};
use url::Url;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Empty for a listing.
    pub key: String,
    /// Whether it has `If-None-Match`.
    pub is_conditional: bool,
    query: HashMap<String, String>,
    body: Vec<u8>,
}

impl Request {
    pub fn puts(&self, dir: &str) -> bool {
        self.method == "PUT" && self.key.contains(&format!("/{dir}/"))
    }
}

/// What to do about a request.
pub enum Answer {
    Honestly,
    /// As if it had no `If-None-Match`.
    Unconditionally,
    /// Honestly, over a link that takes this long for each KiB of the reply.
    Slowly(Duration),
    /// With this status, these lines of headers, and this body.
    With(u16, &'static str, String),
    /// By waiting until the client hangs up.
    Never,
}

/// An S3 error with this code.
pub fn error(status: u16, code: &str) -> Answer {
    Answer::With(status, "", format!("<Error><Code>{code}</Code></Error>"))
}

type Hook = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

#[derive(Default)]
struct State {
    objects: Mutex<BTreeMap<String, Vec<u8>>>,
    log: Mutex<Vec<Request>>,
    hook: Mutex<Option<Hook>>,
    is_closed: AtomicBool,
}

pub struct MockS3 {
    address: SocketAddr,
    state: Arc<State>,
}

impl MockS3 {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.is_closed.load(Ordering::SeqCst) {
                    return;
                }
                let state = state.clone();
                // A client may hang up at any point.
                std::thread::spawn(move || drop(state.serve(&stream)));
            }
        });
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn settings(&self) -> Settings {
        Settings::default()
            .set("AWS_ENDPOINT_URL", &self.endpoint())
            .set("AWS_ACCESS_KEY_ID", "hunter2-id")
            .set("AWS_SECRET_ACCESS_KEY", "hunter2-key")
    }

    /// The remote at the prefix `team`.
    pub fn remote(&self) -> Remote {
        connect(&self.settings())
    }

    pub fn answer(&self, hook: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        *self.state.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    /// The requests since this was last called.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.log.lock().unwrap())
    }

    pub fn objects(&self) -> BTreeMap<String, Vec<u8>> {
        self.state.objects.lock().unwrap().clone()
    }

    pub fn set_objects(&self, objects: BTreeMap<String, Vec<u8>>) {
        *self.state.objects.lock().unwrap() = objects;
    }

    /// From now on it refuses every request but those that list, read or create.
    pub fn only_add(&self) {
        self.answer(|request| match request.method == "GET" || request.is_conditional {
            true => Answer::Honestly,
            false => error(403, "AccessDenied"),
        });
    }

    pub fn put(&self, key: &str, body: &[u8]) {
        self.state.objects.lock().unwrap().insert(key.to_owned(), body.to_vec());
    }
}

pub fn connect(settings: &Settings) -> Remote {
    Remote::connect("s3://bucket/team", settings).unwrap()
}

impl Drop for MockS3 {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    /// Answers one request, and closes the connection.
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut request = read_request(stream)?;
        self.log.lock().unwrap().push(request.clone());
        let hook = self.hook.lock().unwrap().clone();
        let answer = hook.map_or(Answer::Honestly, |hook| hook(&request));
        request.is_conditional &= !matches!(answer, Answer::Unconditionally);
        let (status, headers, body) = match &answer {
            Answer::Never => return stream.read(&mut [0]).map(drop),
            Answer::With(status, headers, body) => (*status, *headers, body.clone().into_bytes()),
            _ => {
                let (status, body) = self.carry_out(request);
                (status, "etag: \"1\"\r\n", body)
            }
        };
        stream.set_nodelay(true)?;
        let length = body.len();
        let head = format!("{headers}content-length: {length}\r\nconnection: close\r\n\r\n");
        stream.write_all(format!("HTTP/1.1 {status} hunter2\r\n{head}").as_bytes())?;
        let Answer::Slowly(each_kib) = answer else { return stream.write_all(&body) };
        for kib in body.chunks(1024) {
            std::thread::sleep(each_kib);
            stream.write_all(kib)?;
        }
        Ok(())
    }

    fn carry_out(&self, request: Request) -> (u16, Vec<u8>) {
        let mut objects = self.objects.lock().unwrap();
        match (request.method.as_str(), objects.get(&request.key)) {
            ("GET", _) if request.key.is_empty() => (200, list(&objects, &request.query).into()),
            ("GET", Some(body)) => (200, body.clone()),
            ("GET", None) => (404, b"<Error><Code>NoSuchKey</Code></Error>".into()),
            ("DELETE", _) => {
                objects.remove(&request.key);
                (204, Vec::new())
            }
            (_, Some(_)) if request.is_conditional => {
                (412, b"<Error><Code>PreconditionFailed</Code></Error>".into())
            }
            _ => {
                objects.insert(request.key, request.body);
                (200, Vec::new())
            }
        }
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let words: Vec<_> = head.splitn(3, ' ').collect();
    let url = Url::parse(&format!("http://server{}", words[1])).unwrap();
    Ok(Request {
        method: words[0].to_owned(),
        key: url.path().trim_start_matches("/bucket").trim_start_matches('/').to_owned(),
        is_conditional: head.contains("\nif-none-match: *"),
        query: url.query_pairs().into_owned().collect(),
        body,
    })
}

/// `ListObjectsV2`, with the delimiter `/` or none. A page's token is how many names came before it.
fn list(objects: &BTreeMap<String, Vec<u8>>, query: &HashMap<String, String>) -> String {
    let prefix = query.get("prefix").map_or("", String::as_str);
    let below = objects.keys().filter_map(|key| key.strip_prefix(prefix));
    let names: BTreeSet<_> = match query.contains_key("delimiter") {
        true => below.map(|key| key.split_inclusive('/').next().unwrap_or("")).collect(),
        false => below.collect(),
    };
    let number = |name| query.get(name).map_or(0, |text| text.parse::<usize>().unwrap());
    let (start, size) = (number("continuation-token"), number("max-keys"));
    let mut xml = r#"<?xml version="1.0" encoding="UTF-8"?><ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#.to_owned();
    for name in names.iter().skip(start).take(size) {
        let escape = |char: char| match char {
            '<' | '&' | ..' ' => format!("&#x{:x};", u32::from(char)),
            _ => char.to_string(),
        };
        let key: String = prefix.chars().chain(name.chars()).map(escape).collect();
        let bytes = objects.get(&format!("{prefix}{name}")).map_or(0, Vec::len);
        xml += &match name.ends_with('/') {
            true => format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"),
            false => format!("<Contents><Key>{key}</Key><Size>{bytes}</Size></Contents>"),
        };
    }
    if start + size < names.len() {
        xml += &format!("<NextContinuationToken>{}</NextContinuationToken>", start + size);
    }
    xml + "</ListBucketResult>"
}
