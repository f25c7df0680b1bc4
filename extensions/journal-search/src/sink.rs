//! Where a search's results go.

use std::ops::ControlFlow;

use journal_core::{Progress, SessionId};

use crate::{Error, Hit};

/// Receives what a [`Searcher`](crate::Searcher) finds, on the thread that started the search. To
/// stop the search, return [`ControlFlow::Break`].
pub trait Sink {
    /// Takes a hit. They come session by session, and within one by offset.
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()>;

    /// Takes the reason why a session could not be searched to its end, such as damage. Its hits
    /// up to there have been given, and the search goes on with the next session. A session that was
    /// removed meanwhile comes here too, as `session_not_found`. One that was replaced meanwhile is searched
    /// again, unless it has given hits already: then it comes here as `session_replaced`.
    fn unreadable(&mut self, session: &SessionId, error: Error);

    /// Is called for each session and each of its segments, whether or not anything matches. The
    /// total grows as the sessions are opened, a few hundred at a time.
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}
