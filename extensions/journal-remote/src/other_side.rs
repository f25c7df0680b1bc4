//! What pushing, following and pulling need of a remote, whichever kind it is.

use journal_core::{Offset, SessionId};
use journal_fs::{Depth, Reader, Store};

use crate::error::{Error, Result};
use crate::histories::History;
use crate::inventory::Mark;
use crate::outcome::{Pulled, Pushed, Traffic};
use crate::pull::PullOptions;
use crate::session_copy::{SessionCopy, Slot};
use crate::sink::Sink;
use crate::target::Target;

/// A remote, during one call.
pub trait OtherSide {
    fn sink(&self) -> &dyn Sink;

    fn url(&self) -> &str;

    /// What pushes a local session, and checks it to `depth` before each push.
    fn pusher(&self, session: Reader, depth: Depth) -> Box<dyn Push + '_>;

    /// What the remote has under a name now.
    fn open(&self, id: &SessionId) -> Result<Slot<Box<dyn Pull + '_>>>;

    /// The sessions there that `parent` may have started, or that may be copies of it.
    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>>;

    /// The names there that begin with `start`, in order. The sessions of some may have been removed.
    fn names(&self, start: &str) -> Result<Vec<SessionId>>;

    /// Deletes a session, and leaves word that this was on purpose.
    fn remove(&self, id: &SessionId) -> Result<()>;

    fn histories(&self) -> Result<Vec<History>>;

    /// The newest commit that this call has seen of each session. Another store has no such thing.
    fn marks(&self) -> Vec<Mark>;

    /// What the call has cost so far.
    fn traffic(&self) -> Traffic;

    /// Has the sink's progress count from zero again.
    fn restart_progress(&self);

    fn check_stop(&self) -> Result<()> {
        if self.sink().should_stop() { Err(Error::Stopped) } else { Ok(()) }
    }
}

/// A session of the remote.
pub trait Pull: SessionCopy {
    /// Pulls it into `store`, without its subagents.
    fn pull(&self, store: &Store, target: &Target, options: &PullOptions) -> Result<Pulled>;

    /// Whether it has been replaced or removed since it was opened.
    fn is_superseded(&self) -> bool;
}

/// Pushes one session, any number of times.
pub trait Push {
    fn push(&mut self, target: &Target) -> Result<Pushed>;

    /// Whether a push would have something to do. It asks the remote nothing.
    fn has_news(&self) -> Result<bool>;

    /// The offset of the session's last record.
    fn last_offset(&self) -> Result<Offset>;

    /// The last offset that a push would take now. A live writer has yet to mark the rest as durable.
    fn durable_offset(&self) -> Result<Offset>;
}
