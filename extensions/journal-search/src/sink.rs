//! Where a search's results go.

use std::ops::ControlFlow;

use journal_core::SessionId;

use crate::{Error, Hit};

/// Receives what a [`Searcher`](crate::Searcher) finds, on the thread that started the search. To
/// stop the search, return [`ControlFlow::Break`].
pub trait Sink {
    /// Takes a hit. They come session by session, and within one by offset.
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()>;

    /// Takes the reason why a session could not be searched to its end, such as damage. Its hits
    /// up to there have been given, and the search goes on with the next session. A session that was
    /// removed meanwhile comes here too, as `session_not_found`.
    fn unreadable(&mut self, session: &SessionId, error: Error);

    /// Is called for each session and each of its segments, whether or not anything matches.
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// How far a search has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// About how many bytes have been searched.
    pub bytes: u64,
    /// The size of the sessions. It grows as they are opened, a few hundred at a time.
    pub total_bytes: u64,
}
