//! Showing a terminal that long work is getting somewhere.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::context::Context;

/// Work that is over by then shows nothing.
const QUIET: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

/// Runs `work`, showing the bytes that `done` reports. `work` must not print results.
pub fn during<T>(label: &str, done: impl Fn() -> u64 + Send, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if finished.recv_timeout(QUIET) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let style = ProgressStyle::with_template(
                "{spinner} {msg} {binary_bytes} ({binary_bytes_per_sec})",
            );
            let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::new_spinner().with_style(style).with_message(label.to_owned());
            while finished.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(done());
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let _working = working;
        work()
    })
}

impl Context {
    /// Runs `work`, showing how much of the store has been read.
    pub fn reading<T>(&self, label: &str, work: impl FnOnce() -> T) -> T {
        let store = &self.store;
        during(label, || store.bytes_read(), work)
    }
}

/// A bar for work whose size is known, beside which messages can be printed.
#[derive(Debug)]
pub struct Bar(ProgressBar);

impl Bar {
    /// It shows only on a terminal.
    pub fn new(label: &'static str) -> Self {
        let template = "{msg} {wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left";
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style).with_message(label))
    }

    pub fn set(&self, done: u64, total: u64) {
        if self.0.elapsed() > QUIET && !self.0.is_finished() {
            self.0.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }

    /// Runs `print` with the bar out of the way.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.0.length().is_some() && !self.0.is_finished() {
            self.0.suspend(print)
        } else {
            print()
        }
    }

    /// Removes the bar for good.
    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
