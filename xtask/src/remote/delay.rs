//! A link with a delay. Unlike the proxy it keeps connections open, as a real link does.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Returns an address that leads to `server`, with `delay` added to each round trip.
pub fn start(server: SocketAddr, delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    spawn(move || {
        for client in listener.incoming().flatten() {
            // The client sees its connection close, and says so.
            drop(relay(client, server, delay));
        }
    });
    Ok(address)
}

fn relay(client: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = (client.try_clone()?, client);
    let (mut from_server, mut to_server) = (server.try_clone()?, server);
    let (sender, on_the_way) = mpsc::channel();
    spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(count @ 1..) = from_client.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in on_the_way {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to_server.write_all(&bytes);
        }
        to_server.shutdown(Shutdown::Write)
    });
    spawn(move || {
        let _ = io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Write)
    });
    Ok(())
}
