//! Listing a remote's sessions.

use std::collections::VecDeque;

use journal_core::SessionId;

use crate::error::{Error, Result};
use crate::layout::{Commit, Kind, RemoteSession};
use crate::outcome::SessionInfo;
use crate::session_copy::parse_meta;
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
        let requests =
            ids.map(|id| (0, describe(RemoteSession::new(self.call.bucket.clone(), id))));
        for session in Window::new(&self.call).results(requests) {
            match session {
                Ok(Some(session)) => self.fetched.push_back(Ok(session)),
                // Some other directory, a first push that has not committed, or a session that was removed.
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

async fn describe(session: RemoteSession) -> Result<Option<SessionInfo>> {
    let latest = session.clone().latest(None, None).await?;
    let Some(mut manifest) = latest.and_then(Commit::into_manifest) else { return Ok(None) };
    if manifest.generation.is_none() {
        let body = session.clone().get(Kind::Meta, manifest.meta).await?;
        manifest.title =
            parse_meta(&body, &manifest).and_then(|meta| Some(meta.title()?.into_owned()));
    }
    Ok(Some(SessionInfo {
        session: session.id,
        last_offset: manifest.head.offset,
        hash: manifest.chain_hash(),
        chained: manifest.chained,
        records: manifest.records(),
        bytes: manifest.size,
        pushes: manifest.number,
        pushed_at: manifest.pushed_at,
        title: manifest.title,
        last_activity: manifest.last_activity,
    }))
}
