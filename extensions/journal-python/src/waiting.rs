//! Long waits, without the GIL, that Ctrl-C can end.
//!
//! Python runs a signal's handler only when its main thread asks, so that thread waits in short
//! stretches and asks in between.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use journal_core::ErrorKind;
use pyo3::prelude::*;

use crate::error::{Error, Result};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long work that was interrupted gets to stop, and so to let go of any lock.
const TIME_TO_STOP: Duration = Duration::from_millis(500);

/// Reads a time to wait. Infinity means for ever.
pub fn seconds(seconds: f64) -> Result<Duration> {
    if seconds.is_nan() || seconds < 0.0 {
        return Err(Error::invalid_option("`wait` must be a number of seconds that is 0 or more"));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// Refuses a time to wait that is none.
#[pyfunction]
pub fn check_wait(wait: f64) -> Result<()> {
    seconds(wait).map(drop)
}

/// What work on another thread has of the Python thread that waits for it.
pub struct Caller {
    has_left: Arc<AtomicBool>,
    warnings: Sender<String>,
}

impl Caller {
    /// Whether the caller was interrupted, so that nobody wants the result any more.
    pub fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Relaxed)
    }

    /// Has the caller log a warning.
    pub fn warn(&self, warning: impl ToString) {
        // A caller that has left needs no warnings.
        let _ = self.warnings.send(warning.to_string());
    }
}

/// Runs `work` on a thread of its own, and waits for it. After Ctrl-C, work that doesn't ask
/// [`Caller::has_left`] goes on to its end in the background.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (finish, mut finished) = mpsc::channel();
    let (warnings, warned) = mpsc::channel();
    let has_left = Arc::<AtomicBool>::default();
    let caller = Caller { has_left: has_left.clone(), warnings };
    let failed = |why: String| Error::new(ErrorKind::System, "io", why);
    thread::Builder::new()
        .name("journal".to_owned())
        .spawn(move || drop(finish.send(work(&caller))))
        .map_err(|error| failed(format!("could not start a thread: {error}")))?;
    loop {
        let received = receive(py, &mut finished, SIGNAL_INTERVAL);
        let logged = warned.try_iter().try_for_each(|warning| log_warning(py, &warning));
        if let Err(interrupt) = logged.and_then(|()| py.check_signals()) {
            has_left.store(true, Ordering::Relaxed);
            let _ = receive(py, &mut finished, TIME_TO_STOP);
            return Err(interrupt.into());
        }
        match received {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(failed("a thread panicked".into())),
        }
    }
}

/// It takes `&mut`, since a shared reference to a receiver can't pass to where the GIL is released.
fn receive<T: Send>(
    py: Python<'_>,
    receiver: &mut Receiver<T>,
    limit: Duration,
) -> Result<T, RecvTimeoutError> {
    py.detach(move || receiver.recv_timeout(limit))
}

/// Logs to the package's logger.
pub fn log_warning(py: Python<'_>, warning: &str) -> PyResult<()> {
    crate::callbacks::run(|_| {
        let logger = py.import("logging")?.call_method1("getLogger", ("agent_journal",))?;
        logger.call_method1("warning", ("%s", warning)).map(drop)
    })
}
