//! Running Python code from Rust, in a way that the interpreter's exit can't crash.
//!
//! Before 3.14, an exiting Python ends each daemon thread as it asks for the GIL, by unwinding its
//! stack. With a frame of Rust on that stack, the process aborts. PyO3 guards the places where Rust
//! asks for the GIL, but not those where Python code does that Rust has called.
//!
//! So all such code runs through [`run`], and the exit waits for it. For the same reason paths pass
//! in and out as strings: `pathlib` is Python code.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// How long an exit waits. Code that takes longer is most likely blocked, and won't ask for the GIL.
const TIME_TO_RETURN: Duration = Duration::from_secs(1);

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

struct Running;

impl Running {
    fn start() -> Self {
        RUNNING.fetch_add(1, Ordering::SeqCst);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Runs `work` with the GIL. Once another thread has begun to exit, it never returns instead.
pub fn run<T>(work: impl FnOnce(Python<'_>) -> T) -> T {
    let running = Running::start();
    if EXITING_THREAD.get().is_none_or(|exiting| *exiting == thread::current().id()) {
        return Python::attach(work);
    }
    drop(running);
    // This thread may hold the GIL. If it can't even be asked for, it doesn't.
    Python::try_attach(|py| py.detach(hang));
    hang()
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

/// Waits for the Python code that other threads are running from Rust, and lets none start again.
#[pyfunction]
pub fn end_callbacks(py: Python<'_>) {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    let deadline = Instant::now() + TIME_TO_RETURN;
    // Unlike a load, this can't miss a thread that has just missed the exit.
    while RUNNING.fetch_add(0, Ordering::SeqCst) > 0 && Instant::now() < deadline {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
}
