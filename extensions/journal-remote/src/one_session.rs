//! Pushing or pulling one session, under whichever name it has on the side that receives.

use std::time::SystemTime;

use journal_core::{Head, Offset, SessionId};
use journal_fs::{Depth, Reader, Store};

use crate::error::{Error, Result, Side};
use crate::other_side::{OtherSide, Pull, Push};
use crate::outcome::{Pulled, Pushed};
use crate::placement::{AnyCopy, Placed, Placement};
use crate::pull::PullOptions;
use crate::session_copy::{SessionCopy, Slot, StoredCopy};
use crate::sink::Warning;
use crate::target::Target;

/// How often a transfer starts over because the sender's session was replaced under it.
const MAX_ROUNDS: u32 = 4;

/// The settings for [`Remote::push_with`](crate::Remote::push_with).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct PushOptions {
    pub(crate) replace: bool,
}

impl PushOptions {
    /// With `true`, a session that was [replaced](journal_fs::Store::replacement) on purpose takes the place of its
    /// older version on the remote, and the blobs that a session has erased are deleted there. Both are gone for
    /// good. It overrides no other difference.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace }
    }
}

/// Pushes one session, any number of times.
pub struct SessionPusher<'a> {
    remote: &'a dyn OtherSide,
    reader: Reader,
    pub pusher: Box<dyn Push + 'a>,
    target: Target,
    /// The local version and its end, when a copy with another chain was last found to hold all of it.
    held: Option<(Option<SystemTime>, Offset)>,
}

impl<'a> SessionPusher<'a> {
    /// With `may_revive`, the first push brings back a session that was removed from the remote.
    pub fn new(
        remote: &'a dyn OtherSide,
        reader: Reader,
        depth: Depth,
        options: PushOptions,
        may_revive: bool,
    ) -> Self {
        let (name, url) = (reader.id().clone(), remote.url().to_owned());
        let target =
            Target { name, receiver: Side::Remote, url, may_replace: options.replace, may_revive };
        Self { remote, pusher: remote.pusher(reader.clone(), depth), reader, target, held: None }
    }

    /// Whether a push would have something to do. It asks the remote nothing.
    pub fn has_news(&self) -> Result<bool> {
        let Some(held) = self.held else { return self.pusher.has_news() };
        let local = StoredCopy::read(&self.reader, Depth::Glance)?;
        Ok(held != (local.meta.created_at(), local.last_offset()))
    }

    pub fn push(&mut self) -> Result<Pushed> {
        for _ in 1..MAX_ROUNDS {
            match self.push_this_version() {
                Err(Error::Local(journal_fs::Error::Replaced { .. })) => {}
                pushed => return pushed,
            }
        }
        self.push_this_version()
    }

    fn push_this_version(&mut self) -> Result<Pushed> {
        let (remote, before) = (self.remote, self.remote.traffic());
        // This comes before any request, so that a mistyped id shows even if the remote is down.
        let source = &StoredCopy::read(&self.reader, Depth::Glance)?;
        let placement = Placement {
            source,
            target: &self.target,
            slot: &|name| Ok(remote.open(name)?.map(|copy| copy as AnyCopy<'a>)),
            transfer: &mut |target| self.pusher.push(target),
            not_replaced: &|error| remote.sink().warning(Warning::OldTextRemains(error)),
        };
        let pushed = match placement.run()? {
            Placed::Transferred(pushed) => {
                self.target.name = pushed.stored_as.clone().unwrap_or_else(|| source.id().clone());
                self.held = None;
                pushed
            }
            Placed::Held(copy) => {
                self.held = Some((source.meta.created_at(), source.last_offset()));
                Pushed::nothing(source.id(), copy.id(), copy.last_offset(), copy.hash())
            }
        };
        self.target.may_revive = false;
        Ok(Pushed { traffic: remote.traffic().since(before), ..pushed })
    }
}

/// The pull of one session.
pub struct SessionPull<'a> {
    pub remote: &'a dyn OtherSide,
    pub store: &'a Store,
    pub options: &'a PullOptions,
    /// Whether it brings back a session that was removed from the store.
    pub may_revive: bool,
    /// The session that this one must be a subagent or a copy of, if it is pulled along with that.
    pub parent: Option<&'a SessionId>,
}

impl SessionPull<'_> {
    pub fn run(&self, id: &SessionId) -> Result<Pulled> {
        let before = self.remote.traffic();
        for _ in 0..MAX_ROUNDS {
            let source = open_below(self.remote, id, self.parent)?;
            let not_found = || Error::SessionNotFound {
                session: id.clone(),
                url: self.remote.url().to_owned(),
            };
            let source = source.ok_or_else(not_found)?;
            match self.place(&*source) {
                Err(Error::Damaged { .. } | Error::Local(journal_fs::Error::Replaced { .. }))
                    if source.is_superseded() => {}
                pulled => {
                    return Ok(Pulled { traffic: self.remote.traffic().since(before), ..pulled? });
                }
            }
        }
        Err(Error::Contended)
    }

    fn place(&self, source: &dyn Pull) -> Result<Pulled> {
        let Self { remote, store, options, may_revive, .. } = *self;
        let (name, url) = (source.id().clone(), remote.url().to_owned());
        let target =
            &Target { name, receiver: Side::Local, url, may_replace: options.replace, may_revive };
        let transfer = &mut |target: &Target| {
            let is_removed = store.is_removed(&target.name)?;
            if is_removed && !may_revive && !store.reader(&target.name)?.exists()? {
                return Err(Error::Removed {
                    session: target.name.clone(),
                    url: target.url.clone(),
                });
            }
            let pulled = source.pull(store, target, options)?;
            if is_removed && may_revive {
                store.set_removed(&target.name, false)?;
            }
            Ok(pulled)
        };
        let slot = &|name: &SessionId| {
            Ok(StoredCopy::slot(store, name, Depth::Glance)?
                .map(|copy| Box::new(copy) as AnyCopy<'_>))
        };
        let not_replaced = &|error| remote.sink().warning(Warning::OldTextRemains(error));
        Ok(match (Placement { source, target, slot, transfer, not_replaced }).run()? {
            Placed::Transferred(pulled) => pulled,
            Placed::Held(copy) => {
                options.head.map(|head| require_head(source, head, target)).transpose()?;
                Pulled::nothing(source.id(), copy.id(), copy.last_offset(), copy.hash())
            }
        })
    }
}

/// Checks a required head when nothing is pulled, since a copy with another chain holds it all.
fn require_head(source: &dyn SessionCopy, head: Head, target: &Target) -> Result<()> {
    let mut is_found = head.offset == Offset::ZERO;
    source
        .visit(head.offset..=head.offset, &mut |line| is_found = line.hash() == Some(head.hash))?;
    let (session, url) = (source.id().clone(), target.url.clone());
    if is_found { Ok(()) } else { Err(Error::HeadMismatch { session, url, offset: head.offset }) }
}

/// The remote's session `id`, if it has one and that is a subagent or a copy of `parent`. A session may have been removed
/// from the remote, and its name given to another.
pub fn open_below<'a>(
    remote: &'a dyn OtherSide,
    id: &SessionId,
    parent: Option<&SessionId>,
) -> Result<Option<Box<dyn Pull + 'a>>> {
    let Slot::Taken(copy) = remote.open(id)? else { return Ok(None) };
    let belongs = match parent {
        Some(parent) => {
            copy.copy_of()?.as_ref() == Some(parent) || copy.meta()?.spawned_by().contains(parent)
        }
        None => true,
    };
    Ok(belongs.then_some(copy))
}
