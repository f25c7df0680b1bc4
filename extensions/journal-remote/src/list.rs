//! Listing a remote's sessions.

use std::collections::VecDeque;

use journal_core::SessionId;

use crate::error::{Error, Result};
use crate::layout::{Manifest, RemoteSession};
use crate::outcome::SessionInfo;
use crate::sink::Warning;
use crate::transport::{Call, Window};

/// It holds one page of sessions at a time, and an error is its last item.
pub struct Pages<'a> {
    call: Call<'a>,
    page_size: usize,
    /// What asks for the next page. The first page needs none.
    token: Option<String>,
    is_finished: bool,
    fetched: VecDeque<Result<SessionInfo>>,
    unreadable: u64,
}

impl<'a> Pages<'a> {
    pub(crate) fn new(call: Call<'a>, page_size: usize) -> Self {
        let fetched = VecDeque::new();
        Self { call, page_size, token: None, is_finished: false, fetched, unreadable: 0 }
    }

    fn fetch_page(&mut self) -> Result<()> {
        let (bucket, size, token) = (self.call.bucket.clone(), self.page_size, self.token.take());
        let page = self.call.run(async move { bucket.list("", size, token).await })?;
        let ids = page.dirs.iter().filter_map(|name| SessionId::new(name).ok());
        let requests = ids.map(|id| {
            let manifest =
                RemoteSession::new(self.call.bucket.clone(), id.clone()).newest_manifest(None);
            (0, async move { Ok(manifest.await?.map(|manifest| describe(id, &manifest))) })
        });
        for session in Window::new(&self.call).results(requests) {
            match session {
                Ok(Some(session)) => self.fetched.push_back(Ok(session)),
                // Some other directory, or a first push that has not committed.
                Ok(None) => {}
                Err(error @ (Error::Damaged { .. } | Error::Unsupported(_))) => {
                    self.call.sink.warning(Warning::Unreadable(error));
                    self.unreadable += 1;
                }
                Err(error) => return Err(error),
            }
        }
        self.is_finished = page.next.is_none();
        self.token = page.next;
        if self.is_finished && self.unreadable > 0 {
            return Err(Error::Unreadable(self.unreadable));
        }
        Ok(())
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<SessionInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.fetched.is_empty() && !self.is_finished {
            if let Err(error) = self.fetch_page() {
                self.fetched.push_back(Err(error));
                self.is_finished = true;
            }
        }
        self.fetched.pop_front()
    }
}

fn describe(session: SessionId, manifest: &Manifest) -> SessionInfo {
    SessionInfo {
        session,
        last_offset: manifest.head.offset,
        hash: manifest.chain_hash(),
        chained: manifest.chained,
        records: manifest.records(),
        bytes: manifest.size,
        pushes: manifest.number,
        pushed_at: manifest.pushed_at,
    }
}
