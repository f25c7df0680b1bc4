//! A socket that runs the driver's futures on the calling thread.
//!
//! Those futures wait only for this socket and for each other. So when none of them can go on, the
//! thread sleeps in `poll(2)`. An answer then wakes the caller directly, with no thread in between.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::{SockAddr, TcpKeepalive, Type};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::settings::TcpSettings;

/// A clone is the same socket. The driver reads and writes one clone, and we wait on another.
#[derive(Clone)]
pub(super) struct Socket(Arc<Shared>);

struct Shared {
    /// It holds a Unix socket just as well, and its writes never raise SIGPIPE.
    stream: TcpStream,
    read_is_blocked: AtomicBool,
    write_is_blocked: AtomicBool,
    /// One future has made work for another, so there is no need to wait.
    is_woken: AtomicBool,
}

/// How long [`Socket::run`] waits.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Until(Instant),
    /// It goes on for as long as bytes move, so a large value can cross a slow link.
    Silence(Duration),
}

impl Socket {
    pub fn connect(address: &SockAddr, tcp: &TcpSettings, limit: Duration) -> io::Result<Self> {
        let socket = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
        if address.is_unix() {
            socket.set_write_timeout(Some(limit))?;
            socket.connect(address)?;
        } else {
            configure(&socket, tcp)?;
            socket.connect_timeout(address, limit)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self(Arc::new(Shared {
            stream: socket.into(),
            read_is_blocked: false.into(),
            write_is_blocked: false.into(),
            is_woken: false.into(),
        })))
    }

    /// Runs a future that uses this socket. It gives `None` if the limit comes first.
    pub fn run<T>(&self, limit: Limit, future: impl Future<Output = T>) -> Option<T> {
        let waker = Waker::from(self.0.clone());
        let mut future = pin!(future);
        loop {
            self.0.is_woken.store(false, Relaxed);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
            let deadline = match limit {
                Limit::Until(deadline) => deadline,
                Limit::Silence(length) => Instant::now() + length,
            };
            if !self.0.is_woken.load(Relaxed) && !self.wait(deadline) {
                return None;
            }
        }
    }

    /// Waits until a blocked read or write can go on, and says whether one can.
    pub fn wait(&self, deadline: Instant) -> bool {
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, self.0.read_is_blocked.load(Relaxed));
        events.set(PollFlags::OUT, self.0.write_is_blocked.load(Relaxed));
        loop {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
            match rustix::event::poll(&mut [PollFd::new(&self.0.stream, events)], left.as_ref()) {
                Err(rustix::io::Errno::INTR) => {}
                Ok(0) | Err(_) => return false,
                Ok(_) => break,
            }
        }
        self.0.read_is_blocked.store(false, Relaxed);
        self.0.write_is_blocked.store(false, Relaxed);
        true
    }

    /// Ends the connection, even if a forked child still has a copy of the descriptor.
    pub fn close(&self) {
        let _ = self.0.stream.shutdown(Shutdown::Both);
    }
}

fn configure(socket: &socket2::Socket, tcp: &TcpSettings) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if tcp.keepalives {
        let mut keepalive = TcpKeepalive::new();
        if tcp.keepalives_idle > 0 {
            keepalive = keepalive.with_time(Duration::from_secs(tcp.keepalives_idle.into()));
        }
        if tcp.keepalives_interval > 0 {
            keepalive =
                keepalive.with_interval(Duration::from_secs(tcp.keepalives_interval.into()));
        }
        if tcp.keepalives_count > 0 {
            keepalive = keepalive.with_retries(tcp.keepalives_count);
        }
        socket.set_tcp_keepalive(&keepalive)?;
    }
    // As in libpq, the option has no effect on a system that lacks it.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(Duration::from_millis(tcp.user_timeout_ms.into())))?;
    Ok(())
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
    }
}

/// Tries a read or a write, unless it is known to block.
fn attempt(
    is_blocked: &AtomicBool,
    mut operation: impl FnMut() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    while !is_blocked.load(Relaxed) {
        match operation() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                is_blocked.store(true, Relaxed);
            }
            result => return Poll::Ready(result),
        }
    }
    Poll::Pending
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The space must be zeroed before each read, and the driver's buffer can be huge.
        let length = buffer.remaining().min(64 << 10);
        let read = || (&self.0.stream).read(buffer.initialize_unfilled_to(length));
        attempt(&self.0.read_is_blocked, read).map_ok(|count| buffer.advance(count))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        attempt(&self.0.write_is_blocked, || (&self.0.stream).write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket stays open until we close it, which a request to cancel needs.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
