//! Between the caller's thread, which blocks, and the runtime that the requests run on.
//!
//! The caller's thread never enters our runtime: it spawns a task there, and waits on a channel.
//! That is why it may itself be inside another runtime.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use super::bucket::{Backend, Bucket};
use super::location::Location;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::sink::Sink;

/// How often the sink hears of progress, and is asked whether to stop.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// How many bytes a call has in flight. A single object may be larger, and then travels alone.
const WINDOW_BYTES: u64 = 40 << 20;
/// The same, for each thread of a call on many sessions.
const SHARED_WINDOW_BYTES: u64 = 12 << 20;

/// What all the calls on one remote share.
#[derive(Debug)]
pub struct Connection {
    url: String,
    backend: Backend,
    handle: Handle,
    /// It is taken only by `drop`.
    runtime: Option<Runtime>,
}

impl Connection {
    pub fn new(url: &str, settings: &Settings) -> Result<Self> {
        let location = Location::parse(url)?;
        let backend = Backend::new(&location, settings)?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("journal-remote")
            .enable_io()
            .enable_time()
            .build()
            .map_err(|error| Error::io("start threads", error))?;
        let handle = runtime.handle().clone();
        Ok(Self { url: location.url, backend, handle, runtime: Some(runtime) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The remote's folder, unless it is on S3.
    pub fn folder(&self) -> Option<&Path> {
        match &self.backend {
            Backend::Folder(path) => Some(path),
            Backend::S3(_) => None,
        }
    }

    pub fn bucket(&self) -> Bucket {
        Bucket::new(self.url.clone(), self.backend.clone())
    }

    pub fn call<'a>(&'a self, sink: &'a dyn Sink) -> Call<'a> {
        self.call_on(self.bucket(), WINDOW_BYTES, sink)
    }

    /// One thread's part in a call on many sessions, all of whose threads share the link of `bucket`.
    pub fn call_beside<'a>(&'a self, bucket: &Bucket, sink: &'a dyn Sink) -> Call<'a> {
        self.call_on(bucket.sibling(), SHARED_WINDOW_BYTES, sink)
    }

    fn call_on<'a>(&'a self, bucket: Bucket, window_bytes: u64, sink: &'a dyn Sink) -> Call<'a> {
        Call {
            bucket: Arc::new(bucket),
            window_bytes,
            sink,
            runtime: &self.handle,
            reported_at: Cell::new(Instant::now()),
            moved_earlier: Cell::new(0),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Dropping a runtime waits for its threads, and tokio panics at that inside another one.
        // Every call has waited for its own tasks, so nothing is cut off.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// One call of the library, on the caller's thread.
pub struct Call<'a> {
    pub bucket: Arc<Bucket>,
    pub window_bytes: u64,
    pub sink: &'a dyn Sink,
    runtime: &'a Handle,
    reported_at: Cell<Instant>,
    /// The bytes that had moved when the count of progress last started over.
    moved_earlier: Cell<u64>,
}

impl Call<'_> {
    /// Makes a request, and waits for its result.
    pub fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.report()?;
        self.wait(self.start(request))
    }

    /// Starts a request in the background.
    pub fn start<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let (sender, result) = mpsc::sync_channel(1);
        let task = self.runtime.spawn(async move { drop(sender.send(request.await)) });
        Task { result, abort: task.abort_handle() }
    }

    /// Waits for a request, unless the sink asks to stop first.
    pub fn wait<T>(&self, task: Task<T>) -> Result<T> {
        loop {
            match task.result.recv_timeout(REPORT_INTERVAL) {
                Ok(result) => {
                    self.sink.progress(self.bytes_moved());
                    return result;
                }
                Err(RecvTimeoutError::Timeout) => self.report()?,
                Err(RecvTimeoutError::Disconnected) => {
                    let cause = std::io::Error::other("its task ended unexpectedly");
                    return Err(Error::io("finish a request", cause));
                }
            }
        }
    }

    /// Gives the sink its turn, if that is due. Long loops call this for each record.
    pub fn report_if_due(&self) -> Result<()> {
        if self.reported_at.get().elapsed() < REPORT_INTERVAL { Ok(()) } else { self.report() }
    }

    fn report(&self) -> Result<()> {
        self.reported_at.set(Instant::now());
        self.sink.progress(self.bytes_moved());
        self.check_stop()
    }

    /// Fails if the sink asks to stop.
    pub fn check_stop(&self) -> Result<()> {
        if self.sink.should_stop() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Counts progress from zero again.
    pub fn restart_progress(&self) {
        self.moved_earlier.set(self.bucket.bytes_moved());
    }

    fn bytes_moved(&self) -> u64 {
        self.bucket.bytes_moved() - self.moved_earlier.get()
    }
}

/// A request in the background. Dropping it calls the request off.
pub struct Task<T> {
    result: Receiver<Result<T>>,
    abort: AbortHandle,
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.abort.abort();
        // A write to a folder that has begun runs to its end, and must not outlast the call.
        let _ = self.result.recv();
    }
}
