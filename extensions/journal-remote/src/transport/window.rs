//! Requests in parallel, with their results in order and their memory bounded.

use std::collections::VecDeque;

use super::call::{Call, Task};
use crate::error::Result;

const MAX_REQUESTS: usize = 16;

/// The requests that are in flight. Dropping it calls them off.
pub struct Window<'a, T> {
    call: &'a Call<'a>,
    /// Each request, and the bytes that it holds or will hold.
    running: VecDeque<(Task<T>, u64)>,
}

impl<'a, T: Send + 'static> Window<'a, T> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, running: VecDeque::new() }
    }

    fn has_room(&self, bytes: u64) -> bool {
        let held: u64 = self.running.iter().map(|(_, bytes)| bytes).sum();
        self.running.len() < MAX_REQUESTS && held + bytes <= self.call.window_bytes
    }

    fn wait_for_oldest(&mut self) -> Option<Result<T>> {
        let (task, _) = self.running.pop_front()?;
        Some(self.call.check_stop().and_then(|()| self.call.wait(task)))
    }

    /// Starts a request whose result is not needed, then waits until there is room for more.
    pub fn send(
        &mut self,
        bytes: u64,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<()> {
        self.running.push_back((self.call.start(request), bytes));
        while !self.has_room(0) {
            self.wait_for_oldest().transpose()?;
        }
        Ok(())
    }

    /// Waits for everything that was sent.
    pub fn finish(&mut self) -> Result<()> {
        while let Some(result) = self.wait_for_oldest() {
            result?;
        }
        Ok(())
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
                self.running.push_back((self.call.start(request), bytes));
            }
            self.wait_for_oldest()
        })
    }
}
