//! A relay to the server that `JOURNAL_TEST_DB` names, which lets a test act between two requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use journal_fs::Store;

type Hook = Box<dyn FnMut() + Send>;

/// One schema, as two machines see it.
pub struct Relay {
    pub direct: Store,
    pub relayed: Store,
    hook: Arc<Mutex<Option<Hook>>>,
}

impl Relay {
    pub fn start(schema: &str) -> Self {
        let url =
            std::env::var("JOURNAL_TEST_DB").expect("run this through `cargo xtask postgres`");
        let url = format!("{url}&schema={schema}");
        let server = url.split(['@', '/']).find(|part| part.starts_with("127.0.0.1:")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relayed_url = url.replace(server, &listener.local_addr().unwrap().to_string());
        let [direct, relayed] = [&url, &relayed_url].map(|it| journal_postgres::store(it).unwrap());
        let (hook, server) = (Arc::default(), server.to_owned());
        let relay = Self { direct, relayed, hook: Arc::clone(&hook) };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                join(client, TcpStream::connect(&server).unwrap(), hook.clone()).unwrap();
            }
        });
        relay
    }

    /// Runs `work`, with `hook` before each request that it sends through the relay.
    pub fn with_hook<T>(&self, hook: impl FnMut() + Send + 'static, work: impl FnOnce() -> T) -> T {
        *self.hook.lock().unwrap() = Some(Box::new(hook));
        let result = work();
        *self.hook.lock().unwrap() = None;
        result
    }
}

fn join(client: TcpStream, server: TcpStream, hook: Arc<Mutex<Option<Hook>>>) -> io::Result<()> {
    // A long request comes in several reads, so only the first read after an answer starts one.
    let answered = Arc::new(AtomicBool::new(true));
    let is_answered = answered.clone();
    pump(&server, &client, move || answered.store(true, Ordering::SeqCst))?;
    pump(&client, &server, move || {
        if is_answered.swap(false, Ordering::SeqCst)
            && let Some(hook) = &mut *hook.lock().unwrap()
        {
            hook();
        }
    })
}

fn pump(
    from: &TcpStream,
    to: &TcpStream,
    mut before_passing: impl FnMut() + Send + 'static,
) -> io::Result<()> {
    let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
    to.set_nodelay(true)?;
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            before_passing();
            let _ = to.write_all(&buffer[..length]);
        }
        let _ = to.shutdown(Shutdown::Both);
    });
    Ok(())
}
