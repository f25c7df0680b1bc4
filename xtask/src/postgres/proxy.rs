//! A proxy that counts round trips, and delays, swallows or cuts what passes through it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;

/// Where to cut a connection. A packet is what one read gives: a request, or its answer.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// How many packets pass first, in either direction.
    pub after_packets: usize,
    /// How many bytes at the end of the next packet never arrive.
    pub lost_bytes: usize,
    /// If that packet is a request, its lost bytes arrive after all, at [`Proxy::deliver_late`].
    pub is_late: bool,
}

#[derive(Debug, Default)]
pub struct State {
    /// The next cut. It is taken when it is made.
    pub cut: Option<Cut>,
    /// The length of the packet that was cut last.
    pub cut_length: usize,
    /// Time that is added to each round trip.
    pub delay: Duration,
    pub swallows_answers: bool,
    pub round_trips: u64,
    late: Option<(TcpStream, Vec<u8>)>,
    is_stopped: bool,
}

#[derive(Debug)]
pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(server_port: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Self { port: listener.local_addr()?.port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !lock(&state).is_stopped) {
                let _ = join(client, server_port, &state);
            }
        });
        Ok(proxy)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Sends the rest of a request whose client is long gone, and waits until the server has run it.
    pub fn deliver_late(&self) -> Result<()> {
        let Some((mut server, rest)) = self.state().late.take() else { return Ok(()) };
        server.write_all(&rest)?;
        // The thread that reads the answer closes the connection, since it has no client for it.
        crate::process::await_some("the answer to a late request", || {
            Ok(server.write(&[]).is_err().then_some(()))
        })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().is_stopped = true;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn join(client: TcpStream, server_port: u16, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", server_port))?;
    let is_clients_turn = Arc::new(AtomicBool::new(true));
    for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
        to.set_nodelay(true)?;
        let (from, to) = (from.try_clone()?, to.try_clone()?);
        let (state, is_clients_turn) = (state.clone(), is_clients_turn.clone());
        thread::spawn(move || Pump { from, to, is_request, is_clients_turn, state }.run());
    }
    Ok(())
}

/// One direction of one connection.
struct Pump {
    from: TcpStream,
    to: TcpStream,
    is_request: bool,
    is_clients_turn: Arc<AtomicBool>,
    state: Arc<Mutex<State>>,
}

impl Pump {
    fn run(mut self) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = self.from.read(&mut buffer) {
            let was_clients_turn = self.is_clients_turn.swap(!self.is_request, Ordering::Relaxed);
            let starts_trip = self.is_request && was_clients_turn;
            let mut state = lock(&self.state);
            state.round_trips += u64::from(starts_trip);
            if state.swallows_answers && !self.is_request {
                continue;
            }
            let cut = state.cut.take_if(|cut| cut.after_packets == 0);
            if let Some(later) = &mut state.cut {
                later.after_packets -= 1;
            }
            let lost_bytes = cut.map_or(0, |cut| cut.lost_bytes);
            let (sent, lost) = buffer[..length].split_at(length.saturating_sub(lost_bytes));
            if let Some(cut) = cut {
                state.cut_length = length;
                if self.is_request {
                    // The client must not hear of the outcome.
                    let _ = self.from.shutdown(Shutdown::Both);
                }
                if self.is_request && cut.is_late {
                    let _ = self.to.write_all(sent);
                    state.late = Some((self.to, lost.to_vec()));
                    return;
                }
            }
            let delay = state.delay;
            drop(state);
            if starts_trip {
                thread::sleep(delay);
            }
            if self.to.write_all(sent).is_err() || cut.is_some() {
                break;
            }
        }
        let _ = self.to.shutdown(Shutdown::Both);
        let _ = self.from.shutdown(Shutdown::Both);
    }
}
