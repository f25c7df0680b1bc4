//! Requests in parallel, with their results in order and their memory bounded.

use std::collections::VecDeque;

use journal_core::ErrorKind;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::failure::{Failure, Result};

const MAX_REQUESTS: usize = 16;
/// A single object may be larger. It then travels alone.
const MAX_BYTES: u64 = 40 << 20;

#[derive(Debug)]
pub struct Window<'a, T> {
    runtime: &'a Runtime,
    /// Each request, and the bytes that it holds or will hold.
    running: VecDeque<(JoinHandle<Result<T>>, u64)>,
}

impl<'a, T: Send + 'static> Window<'a, T> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, running: VecDeque::new() }
    }

    fn held(&self) -> u64 {
        self.running.iter().map(|(_, bytes)| bytes).sum()
    }

    fn has_room(&self, bytes: u64) -> bool {
        self.running.len() < MAX_REQUESTS && self.held() + bytes <= MAX_BYTES
    }

    fn start(&mut self, bytes: u64, request: impl Future<Output = Result<T>> + Send + 'static) {
        self.running.push_back((self.runtime.spawn(request), bytes));
    }

    fn oldest(&mut self) -> Option<Result<T>> {
        let (request, _) = self.running.pop_front()?;
        let stopped = |_| {
            Err(Failure::new(ErrorKind::System, "io", "a request stopped unexpectedly; try again"))
        };
        Some(self.runtime.block_on(request).unwrap_or_else(stopped))
    }

    /// Starts a request whose result is not needed, then waits until there is room for more.
    pub fn send(
        &mut self,
        bytes: u64,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<()> {
        self.start(bytes, request);
        while !self.has_room(0) {
            self.oldest().transpose()?;
        }
        Ok(())
    }

    /// Waits for everything that was sent.
    pub fn drain(&mut self) -> Result<()> {
        std::iter::from_fn(|| self.oldest()).try_for_each(|result| result.map(drop))
    }

    /// The results of `requests`, each of which comes with its size. It works ahead of the caller.
    pub fn results<F: Future<Output = Result<T>> + Send + 'static>(
        mut self,
        requests: impl Iterator<Item = (u64, F)>,
    ) -> impl Iterator<Item = Result<T>> {
        let mut requests = requests.peekable();
        std::iter::from_fn(move || {
            while let Some((bytes, request)) =
                requests.next_if(|(bytes, _)| self.running.is_empty() || self.has_room(*bytes))
            {
                self.start(bytes, request);
            }
            self.oldest()
        })
    }
}

impl<T> Drop for Window<'_, T> {
    /// A write to a folder can't be called off, and must not outlast the umask that was set for it.
    fn drop(&mut self) {
        for (request, _) in self.running.drain(..) {
            let _ = self.runtime.block_on(request);
        }
    }
}
