//! A remote that keeps sessions as objects, on S3 or in a folder.

use std::rc::Rc;

use journal_core::SessionId;
use journal_fs::{Depth, Reader, Store};

use crate::clearing;
use crate::error::Result;
use crate::histories::{self, History};
use crate::inventory::{Inventory, Mark};
use crate::layout::{Commit, RemoteSession};
use crate::other_side::{OtherSide, Pull, Push};
use crate::outcome::{Pulled, Traffic};
use crate::pull::{self, PullOptions};
use crate::push::Pusher;
use crate::session_copy::{RemoteCopy, Slot};
use crate::sink::Sink;
use crate::target::Target;
use crate::transfer::{Known, Transfer};
use crate::transport::Call;

pub struct Objects<'a> {
    call: Rc<Call<'a>>,
    known: Rc<Known<'a>>,
}

impl<'a> Objects<'a> {
    pub fn new(call: Call<'a>, inventory: Option<&'a Inventory>) -> Self {
        Self { call: call.into(), known: Known { inventory, ..Known::default() }.into() }
    }

    fn transfer(&self, id: &SessionId) -> Transfer<'a> {
        Transfer {
            session: RemoteSession::new(self.call.bucket.clone(), id.clone()),
            call: self.call.clone(),
            known: self.known.clone(),
        }
    }

    /// Lists the sessions whose ids begin with `start`.
    pub fn inventory(&self, start: &str) -> Result<Inventory> {
        self.call.run(Inventory::take(self.call.bucket.clone(), start.to_owned()))
    }
}

impl Pull for RemoteCopy<'_> {
    fn pull(&self, store: &Store, target: &Target, options: &PullOptions) -> Result<Pulled> {
        pull::pull(self, store, target, options)
    }

    fn is_superseded(&self) -> bool {
        self.transfer.has_superseded(&self.manifest)
    }
}

impl OtherSide for Objects<'_> {
    fn sink(&self) -> &dyn Sink {
        self.call.sink
    }

    fn url(&self) -> &str {
        &self.call.bucket.url
    }

    fn pusher(&self, session: Reader, depth: Depth) -> Box<dyn Push + '_> {
        Box::new(Pusher::new(self.transfer(session.id()), session, depth))
    }

    fn open(&self, id: &SessionId) -> Result<Slot<Box<dyn Pull + '_>>> {
        let transfer = self.transfer(id);
        Ok(match transfer.latest(None)? {
            None => Slot::Free,
            Some(Commit::Tombstone { .. }) => Slot::Removed,
            Some(Commit::Push(manifest)) => {
                Slot::Taken(Box::new(RemoteCopy::new(&transfer, *manifest)))
            }
        })
    }

    fn names(&self, start: &str) -> Result<Vec<SessionId>> {
        Ok(self.inventory(start)?.sessions().map(|(id, _)| id.clone()).collect())
    }

    fn remove(&self, id: &SessionId) -> Result<()> {
        clearing::remove(&self.transfer(id))
    }

    fn histories(&self) -> Result<Vec<History>> {
        histories::read(&self.call, &self.inventory("")?)
    }

    fn marks(&self) -> Vec<Mark> {
        self.known.seen.borrow().values().flatten().cloned().collect()
    }

    /// Only a subagent knows its parent, and finding it here would take reading every session. So its
    /// push also notes its name in the parent's folder.
    fn subagents(&self, parent: &SessionId) -> Result<Vec<SessionId>> {
        self.call.run(self.transfer(parent).session.subagents()).map(Vec::from_iter)
    }

    fn traffic(&self) -> Traffic {
        self.call.bucket.traffic()
    }

    fn restart_progress(&self) {
        self.call.restart_progress();
    }
}
