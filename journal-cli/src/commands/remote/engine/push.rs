//! `journal push`.

use journal_core::{Digest, ErrorKind, Offset, SessionId};
use journal_fs::{Depth, Reader, Store, View};
use serde::Serialize;

use super::super::PushArgs;
use super::archive::Archive;
use super::bucket::{OwnerOnly, Remote, Traffic};
use super::durable::{Local, Recovery};
use super::follow;
use super::history::{Copies, line_hash};
use super::manifest::{Manifest, Sha};
use super::outgoing::Outgoing;
use crate::Context;
use crate::failure::{Failure, Result};
use crate::output::count;

/// How often a push starts over because another, with the same records, committed first.
const MAX_ROUNDS: u32 = 32;

pub fn push(args: PushArgs, context: &mut Context) -> Result<()> {
    let remote = Remote::connect(&args.url, args.credentials.instance_credentials)?;
    let archive = Archive::new(&remote.bucket, &args.session)?;
    let (store, reader) = (context.store.clone(), context.store.reader(&archive.id)?);
    let (depth, recovery) =
        if args.follow { (Depth::Glance, Recovery::Sync) } else { (Depth::Tail, Recovery::Open) };
    // A mistyped id is reported at once, even if the remote is down.
    Local::read(&reader, Depth::Glance)?;
    let mut pusher = Pusher { remote, archive, store, reader, depth, recovery, agreed: None };
    if args.follow { follow::run(&mut pusher, context) } else { pusher.push()?.print(context) }
}

/// What a push did.
#[derive(Debug, Serialize)]
pub struct Pushed {
    session: SessionId,
    pub pushed: u64,
    snapshots: u64,
    /// The remote's head.
    last_offset: Offset,
    hash: Option<Digest>,
    /// The records that a live writer has not yet marked durable.
    pending: u64,
    #[serde(flatten)]
    traffic: Traffic,
}

impl Pushed {
    pub fn print(&self, context: &mut Context) -> Result<()> {
        if context.json {
            return context.out.json(self);
        }
        let mut line = summary("pushed", self.pushed, self.snapshots, self.last_offset, self.hash);
        if self.pending > 0 {
            line += &format!("; {} not yet durable", count(self.pending, "record"));
        }
        context.out.line(line)
    }
}

/// A transfer's outcome for a person, with the head as `journal verify --head` takes it.
pub fn summary(
    verb: &str,
    records: u64,
    snapshots: u64,
    at: Offset,
    hash: Option<Digest>,
) -> String {
    let head = hash.map_or(format!("offset {at}"), |hash| format!("{at}:{hash}"));
    let moved = match (records, snapshots) {
        (0, _) => "up to date".to_owned(),
        (_, 0) => format!("{verb} {}", count(records, "record")),
        _ => format!("{verb} {} and {}", count(records, "record"), count(snapshots, "snapshot")),
    };
    format!("{moved}, at {head}")
}

#[derive(Debug)]
pub struct Pusher {
    remote: Remote,
    archive: Archive,
    store: Store,
    pub reader: Reader,
    depth: Depth,
    recovery: Recovery,
    /// The manifest that the last push ended with, and the hash of the local line at its head. While
    /// both stand, a plain journal need not be read from its start again.
    agreed: Option<(Manifest, Option<Sha>)>,
}

impl Pusher {
    /// Whether a push would have something to do. It makes no request.
    pub fn has_news(&self) -> Result<bool> {
        let Some((manifest, line)) = &self.agreed else { return Ok(true) };
        let (local, pushed) = (Local::read(&self.reader, self.depth)?, manifest.head.offset);
        Ok(line_hash(&local.view, pushed)? != *line
            || local.limit(&self.store, pushed, self.recovery)? > pushed)
    }

    pub fn push(&mut self) -> Result<Pushed> {
        for _ in 0..MAX_ROUNDS {
            let round = self.remote.transferring("pushing", || self.round())?;
            if let Some((pushed, manifest, line)) = round {
                self.agreed = Some((manifest, line));
                return Ok(pushed);
            }
        }
        Err(Failure::new(
            ErrorKind::System,
            "io",
            "other pushes of this session kept committing first; try again",
        ))
    }

    /// One try at the next manifest. `None` means that another push took its number.
    fn round(&self) -> Result<Option<(Pushed, Manifest, Option<Sha>)>> {
        let Self { remote, archive, reader, .. } = self;
        let before = remote.bucket.traffic();
        // The remote comes first. Another push of this very session can then not be ahead of `local`.
        let base = remote.wait(archive.newest(self.agreed.as_ref().map(|(known, _)| known)))?;
        let local = Local::read(reader, self.depth)?;
        let view = &local.view;
        if let Some(base) = &base {
            self.check_extends(base, view)?;
        }
        let (start, had) =
            base.as_ref().map(|it| (it.head.offset, it.records())).unwrap_or_default();
        let limit = local.limit(&self.store, start, self.recovery)?;
        let (manifest, snapshots) = match base {
            Some(base) if limit <= start => (base, 0),
            base => {
                let _private = OwnerOnly::begin();
                let outgoing = Outgoing::new(remote, archive, reader, view);
                let (next, snapshots) = outgoing.send(base.as_ref(), limit)?;
                if !remote.wait(archive.commit(&next))? {
                    return Ok(None);
                }
                (next, snapshots)
            }
        };
        let end = manifest.head.offset;
        let pushed = Pushed {
            session: archive.id.clone(),
            pushed: manifest.records() - had,
            snapshots,
            last_offset: end,
            hash: manifest.chain_hash(),
            pending: view.last_offset().get().saturating_sub(end.get()).min(view.len()),
            traffic: remote.bucket.traffic().since(before),
        };
        Ok(Some((pushed, manifest, line_hash(view, end)?)))
    }

    /// `conflict` unless the local journal has every record that the remote has.
    fn check_extends(&self, manifest: &Manifest, view: &View) -> Result<()> {
        let Self { remote, archive, .. } = self;
        let end = manifest.head.offset;
        if let Some((known, line @ Some(_))) = &self.agreed
            && known == manifest
            && line_hash(view, end)? == *line
        {
            return Ok(());
        }
        Copies { remote, archive, manifest, view }.agree()?;
        if view.last_offset() >= end {
            return Ok(());
        }
        let (id, url, offset) = (&archive.id, &archive.bucket.location, view.last_offset().next());
        let message = format!(
            "{url} has records from offset {offset} to {end} that this copy of session {id} lacks; \
             run `journal pull {id} {url}` first, or go on separately with `journal fork {id} NEW`"
        );
        Err(Failure {
            offset: Some(offset),
            ..Failure::new(ErrorKind::Refused, "conflict", message)
        })
    }
}
