//! A remote that keeps sessions as objects, on S3 or in a folder.

use std::rc::Rc;

use journal_core::SessionId;
use journal_fs::{Depth, Store};

use crate::error::Result;
use crate::layout::RemoteSession;
use crate::other_side::{OtherSide, Push};
use crate::outcome::{Pulled, Traffic};
use crate::pull::{self, PullOptions};
use crate::push::Pusher;
use crate::sink::Sink;
use crate::transfer::Transfer;
use crate::transport::Call;

pub struct Objects<'a>(pub Rc<Call<'a>>);

impl<'a> Objects<'a> {
    fn transfer(&self, id: &SessionId) -> Transfer<'a> {
        Transfer {
            session: RemoteSession::new(self.0.bucket.clone(), id.clone()),
            call: self.0.clone(),
        }
    }
}

impl OtherSide for Objects<'_> {
    fn sink(&self) -> &dyn Sink {
        self.0.sink
    }

    fn pusher(&self, store: &Store, id: &SessionId, depth: Depth) -> Result<Box<dyn Push + '_>> {
        Ok(Box::new(Pusher::new(self.transfer(id), store, depth)?))
    }

    fn pull(&self, store: &Store, id: &SessionId, options: PullOptions) -> Result<Pulled> {
        pull::pull(&self.transfer(id), store, options)
    }

    /// Only a subagent knows its parent, and finding it here would take reading every session. So its
    /// push also notes its name in the parent's folder.
    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>> {
        self.0.run(self.transfer(parent).session.subagents()).map(Vec::from_iter)
    }

    fn traffic(&self) -> Traffic {
        self.0.bucket.traffic()
    }

    fn restart_progress(&self) {
        self.0.restart_progress();
    }
}
