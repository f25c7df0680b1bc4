//! Showing a transfer's progress and warnings.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use journal_remote::{Sink, Warning};

use crate::{progress, report};

/// Shows a spinner from the first word of progress until [`clear`](Self::clear), so that an idle
/// `push --follow` shows none.
pub struct Terminal {
    /// What the spinner says. Without it, there is none.
    label: Option<&'static str>,
    bytes: Arc<AtomicU64>,
    /// The thread that draws the spinner. It ends when the sender is dropped.
    spinner: RefCell<Option<(Sender<()>, JoinHandle<()>)>>,
    /// Set this to stop the transfer.
    pub stop: Cell<bool>,
}

impl Terminal {
    pub fn new(label: Option<&'static str>) -> Self {
        let label = label.filter(|_| std::io::stderr().is_terminal());
        Self { label, bytes: Arc::default(), spinner: RefCell::default(), stop: Cell::new(false) }
    }

    /// Removes the spinner, so that something else can be printed.
    pub fn clear(&self) {
        if let Some((running, thread)) = self.spinner.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

impl Sink for Terminal {
    fn progress(&self, bytes: u64) {
        let Some(label) = self.label else { return };
        self.bytes.store(bytes, Ordering::Relaxed);
        self.spinner.borrow_mut().get_or_insert_with(|| {
            let ((running, cleared), bytes) = (mpsc::channel(), self.bytes.clone());
            let draw = move || {
                let _ =
                    progress::during(label, || bytes.load(Ordering::Relaxed), || cleared.recv());
            };
            (running, std::thread::spawn(draw))
        });
    }

    fn warning(&self, warning: Warning) {
        self.clear();
        report::warn(&warning.to_string());
    }

    fn should_stop(&self) -> bool {
        self.stop.get()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear();
    }
}
