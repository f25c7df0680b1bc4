//! What pushing, following and pulling need of a remote, whichever kind it is.

use journal_core::{Offset, SessionId};
use journal_fs::{Depth, Store};

use crate::error::{Error, Result};
use crate::outcome::{Pulled, Pushed, Traffic};
use crate::pull::PullOptions;
use crate::sink::Sink;

/// A remote, during one call.
pub trait OtherSide {
    fn sink(&self) -> &dyn Sink;

    /// What pushes the session `id` of `store`, and checks it to `depth` before each push. It fails if the
    /// session is not there, so that a mistyped id shows even if the remote is down.
    fn pusher(&self, store: &Store, id: &SessionId, depth: Depth) -> Result<Box<dyn Push + '_>>;

    /// Pulls one session, without its subagents.
    fn pull(&self, store: &Store, id: &SessionId, options: PullOptions) -> Result<Pulled>;

    /// The sessions there that `parent` may have started.
    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>>;

    /// What the call has cost so far.
    fn traffic(&self) -> Traffic;

    /// Has the sink's progress count from zero again.
    fn restart_progress(&self);

    fn check_stop(&self) -> Result<()> {
        if self.sink().should_stop() { Err(Error::Stopped) } else { Ok(()) }
    }
}

/// Pushes one session, any number of times.
pub trait Push {
    fn push(&mut self) -> Result<Pushed>;

    /// Whether a push would have something to do. It asks the remote nothing.
    fn has_news(&self) -> Result<bool>;

    /// The offset of the session's last record.
    fn last_offset(&self) -> Result<Offset>;

    /// The last offset that a push would take now. A live writer has yet to mark the rest as durable.
    fn durable_offset(&self) -> Result<Offset>;
}
