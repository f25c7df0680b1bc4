//! Work that needs no Python object, done for an event loop on threads that never take the GIL.
//!
//! A Python thread has to win the GIL several times for each call, which costs a busy loop more than the
//! call itself. These threads only wake the loop through a socket.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use journal_core::ErrorKind;
use journal_fs::PerProcess;
use pyo3::prelude::*;

use crate::error::{Error, Result};

const MAX_THREADS: usize = 256;
const MAX_IDLE: Duration = Duration::from_secs(10);

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is one of ours, which must not ask for the GIL.
pub fn is_background_thread() -> bool {
    IS_BACKGROUND.get()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The results that wait for one event loop. Its descriptor is readable while there are any.
#[pyclass(frozen, module = "agent_journal._native")]
pub struct Results(Arc<Mailbox>);

struct Mailbox {
    results: Mutex<Vec<(u64, Result<bool>)>>,
    sender: UnixStream,
    receiver: UnixStream,
}

#[pymethods]
impl Results {
    #[new]
    fn new() -> PyResult<Self> {
        let (sender, receiver) = UnixStream::pair()?;
        Ok(Self(Arc::new(Mailbox { results: Mutex::default(), sender, receiver })))
    }

    fn fileno(&self) -> RawFd {
        self.0.receiver.as_raw_fd()
    }

    /// Each finished job's ticket, with its result or its exception.
    fn take(&self, py: Python<'_>) -> PyResult<Vec<(u64, Py<PyAny>)>> {
        let mut waiting = lock(&self.0.results);
        if !waiting.is_empty() {
            (&self.0.receiver).read_exact(&mut [0])?;
        }
        let results = std::mem::take(&mut *waiting);
        drop(waiting);
        let to_python = |result: Result<bool>| match result {
            Ok(answer) => pyo3::types::PyBool::new(py, answer).to_owned().into_any().unbind(),
            Err(error) => PyErr::from(error).into_value(py).into_any(),
        };
        Ok(results.into_iter().map(|(ticket, result)| (ticket, to_python(result))).collect())
    }
}

impl Results {
    /// Starts `work`, whose result will come under `ticket`.
    pub fn start(
        &self,
        ticket: u64,
        work: impl FnOnce() -> Result<bool> + Send + 'static,
    ) -> Result<()> {
        let mailbox = self.0.clone();
        Pool::of_this_process().run(Box::new(move || {
            let panicked = |_| Err(Error::new(ErrorKind::System, "io", "a thread panicked"));
            let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked);
            let mut waiting = lock(&mailbox.results);
            waiting.push((ticket, result));
            // The socket holds one byte at most, and both its ends are ours, so this can't fail.
            if waiting.len() == 1 {
                let _ = (&mailbox.sender).write_all(&[0]);
            }
        }))
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// It starts a thread whenever none is idle, so that no job waits for another.
#[derive(Default)]
struct Pool {
    state: Mutex<PoolState>,
    has_job: Condvar,
}

#[derive(Default)]
struct PoolState {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

impl Pool {
    fn of_this_process() -> &'static Self {
        static POOL: PerProcess<Pool> = PerProcess::new();
        POOL.get_or_init(Self::default)
    }

    fn run(&'static self, job: Job) -> Result<()> {
        let mut state = lock(&self.state);
        if state.idle <= state.jobs.len() && state.threads < MAX_THREADS {
            match thread::Builder::new().name("journal".to_owned()).spawn(|| self.work()) {
                Ok(_) => state.threads += 1,
                Err(_) if state.threads > 0 => {}
                Err(error) => {
                    return Err(Error::new(
                        ErrorKind::System,
                        "io",
                        format!("could not start a thread: {error}"),
                    ));
                }
            }
        }
        state.jobs.push_back(job);
        drop(state);
        self.has_job.notify_one();
        Ok(())
    }

    fn work(&self) {
        IS_BACKGROUND.set(true);
        loop {
            let mut state = lock(&self.state);
            state.idle += 1;
            let waited =
                self.has_job.wait_timeout_while(state, MAX_IDLE, |state| state.jobs.is_empty());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            job();
        }
    }
}
