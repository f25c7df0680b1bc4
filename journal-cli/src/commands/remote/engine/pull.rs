//! `journal pull`.

use bytes::Bytes;
use journal_core::json::validate;
use journal_core::{Digest, ErrorKind, Head, MAX_RECORD_DEPTH, Offset, SessionId, SnapshotRef};
use journal_fs::{Access, Error, Journal, Meta, Options, Reader, Store, View};
use serde::Serialize;

use super::super::PullArgs;
use super::archive::{Archive, Kind};
use super::bucket::{Remote, Traffic};
use super::history::{Copies, is_chained, line_hash};
use super::incoming::{Incoming, head_mismatch};
use super::manifest::{Manifest, Mark};
use super::push::summary;
use super::staging::Staged;
use crate::Context;
use crate::failure::{Failure, Result};

/// How often a pull starts over because the local session changed under it.
const MAX_ROUNDS: u32 = 4;

/// What a pull did.
#[derive(Debug, Serialize)]
struct Pulled<'a> {
    session: &'a SessionId,
    #[serde(flatten)]
    outcome: Outcome,
    remote_offset: Offset,
    #[serde(flatten)]
    traffic: Traffic,
}

#[derive(Debug, Serialize)]
struct Outcome {
    created: bool,
    pulled: u64,
    snapshots: u64,
    /// The local head.
    last_offset: Offset,
    hash: Option<Digest>,
}

impl Outcome {
    fn unchanged(view: &View) -> Self {
        let (last_offset, hash) = (view.last_offset(), view.head().map(|head| head.hash));
        Self { created: false, pulled: 0, snapshots: 0, last_offset, hash }
    }
}

pub fn pull(args: PullArgs, context: &mut Context) -> Result<()> {
    let remote = &Remote::connect(&args.url, args.credentials.instance_credentials)?;
    let archive = &Archive::new(&remote.bucket, &args.session)?;
    let manifest = &remote.wait(archive.newest(None))?.ok_or_else(|| {
        let (id, url) = (&archive.id, &remote.bucket.location);
        let message = format!("{url} has no session {id}; `journal ls {url}` lists what it has");
        Failure::new(ErrorKind::NotFound, "session_not_found", message)
    })?;
    let access = match (args.private, args.shared) {
        (true, _) => Access::Private,
        (_, true) => Access::Shared,
        _ => Access::Owner,
    };
    let (store, options) = (&context.store, args.lock.options().access(access));
    let reader = store.reader(&archive.id)?;
    let puller = Puller { remote, archive, manifest, store, reader, options, kept: args.head };
    let outcome = remote.transferring("pulling", || puller.pull())?;

    let remote_offset = manifest.head.offset;
    if context.json {
        let (session, traffic) = (&archive.id, remote.bucket.traffic());
        return context.out.json(&Pulled { session, outcome, remote_offset, traffic });
    }
    let Outcome { pulled, snapshots, last_offset, hash, .. } = outcome;
    let mut line = summary("pulled", pulled, snapshots, last_offset, hash);
    if remote_offset < last_offset {
        line += &format!("; the remote is behind, at offset {remote_offset}");
    }
    context.out.line(line)
}

#[derive(Debug)]
struct Puller<'a> {
    remote: &'a Remote,
    archive: &'a Archive,
    manifest: &'a Manifest,
    store: &'a Store,
    reader: Reader,
    options: Options,
    kept: Option<Head>,
}

impl Puller<'_> {
    fn pull(&self) -> Result<Outcome> {
        for _ in 0..MAX_ROUNDS {
            let outcome = match self.reader.view() {
                Err(Error::SessionNotFound { .. }) => self.create()?,
                view => self.fast_forward(&view?)?,
            };
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
        }
        Err(Error::Locked { session: self.archive.id.clone(), pid: None }.into())
    }

    fn incoming(&self, from: Mark, have: Offset) -> Result<Incoming<'_>> {
        Incoming::new(self.remote, self.archive, self.manifest, from, have, self.kept)
    }

    /// Checks `--head`, unless it lies among the records to come. `view` agrees with the remote.
    fn check_kept(&self, view: Option<&View>) -> Result<()> {
        let Some(kept) = self.kept else { return Ok(()) };
        if !self.manifest.chained {
            return Err(Error::Unchained(self.archive.id.clone()).into());
        }
        let found = match view {
            Some(view) if kept.offset <= view.last_offset() => Some(Mark::of(view, kept.offset)?),
            _ => (kept.offset == Offset::ZERO).then(|| Mark::origin(Offset::FIRST)),
        };
        if kept.offset > self.manifest.head.offset || found.is_some_and(|it| it.hash.0 != kept.hash)
        {
            return Err(head_mismatch(self.archive, kept));
        }
        Ok(())
    }

    /// The options that make a session like the remote's. Who may read it is not the remote's say.
    fn creation_options(&self) -> Result<Options> {
        let Self { remote, archive, manifest, .. } = *self;
        let body = remote.wait(archive.clone().get(Kind::Meta, manifest.meta))?;
        let json = str::from_utf8(&body).ok().and_then(|it| validate(it, MAX_RECORD_DEPTH).ok());
        let meta = json.and_then(Meta::from_json).filter(|meta| meta.chained() == manifest.chained);
        let name = Kind::Meta.name(manifest.meta);
        let meta = meta.ok_or_else(|| archive.damaged(&name, "is not this session's meta.json"))?;
        let options = self.options.clone().like(&meta);
        Ok(manifest.segment_cap.into_iter().fold(options, Options::segment_cap))
    }

    /// A draft appears whole or not at all, so it needs no other staging. `None` means that the
    /// session has been created meanwhile.
    fn create(&self) -> Result<Option<Outcome>> {
        self.check_kept(None)?;
        let options = self.creation_options()?;
        let incoming = self.incoming(Mark::origin(self.manifest.first), Offset::ZERO)?;
        let draft = match self.store.draft(&self.archive.id, options) {
            Err(Error::SessionExists { .. }) if self.reader.exists()? => return Ok(None),
            draft => draft?,
        };
        // The drafts of pulls that were killed would otherwise pile up until the next `gc`.
        if let Err(error) = self.store.sweep(false) {
            tracing::warn!("{error}");
        }
        let outcome = store(&draft, incoming.snapshots(), incoming.lines())?;
        match draft.publish() {
            Err(Error::SessionExists { .. }) => Ok(None),
            published => Ok(published.map(|()| Some(Outcome { created: true, ..outcome }))?),
        }
    }

    /// Nothing is written, and the lock is not taken, until all that is new has been checked. `None`
    /// means that the session has changed meanwhile.
    fn fast_forward(&self, view: &View) -> Result<Option<Outcome>> {
        let Self { remote, archive, manifest, .. } = *self;
        let (copies, have) = (Copies { remote, archive, manifest, view }, view.last_offset());
        let writer = self.reader.writer_pid()?;
        if have >= manifest.head.offset {
            copies.agree()?;
            self.check_kept(Some(view))?;
            // A pull that was killed at its very end has not synced its records.
            if writer.is_none() && self.reader.durable_offset()? < manifest.head.offset {
                self.open()?.close()?;
            }
            return Ok(Some(Outcome::unchanged(view)));
        }
        if writer.is_some() {
            // This spares a download that would be in vain. Only the lock itself can tell, since
            // `writer.lock` may have been copied here with the session.
            self.open()?.close()?;
        }
        let from = if copies.are_alike() {
            Mark::of(view, have)?
        } else {
            copies.compare()?;
            Mark::origin(manifest.first)
        };
        let last_line = line_hash(view, have)?;
        let staged = self
            .check_kept(Some(view))
            .and_then(|()| Staged::fetch(&self.incoming(from, have)?, self.store.base()));
        let staged = match staged {
            // Sound records don't fit on to a journal that has gone its own way, either.
            Err(failure) if matches!(failure.code, "damaged" | "head_mismatch") => {
                return copies.compare().and(Err(failure));
            }
            staged => staged?,
        };
        let journal = self.open()?;
        let now = journal.latest()?;
        if (now.last_offset(), is_chained(&now)) != (have, manifest.chained)
            || line_hash(&now, have)? != last_line
        {
            return Ok(None);
        }
        let outcome = store(&journal, staged.snapshots(), staged.lines()?)?;
        journal.close()?;
        Ok(Some(outcome))
    }

    fn open(&self) -> Result<Journal> {
        Ok(self.store.open(&self.archive.id, self.options.clone().create(false))?)
    }
}

/// Snapshots go first, so that no crash leaves a checkpoint without its own.
fn store(
    journal: &Journal,
    snapshots: impl Iterator<Item = Result<(SnapshotRef, Bytes)>>,
    lines: impl Iterator<Item = Result<Bytes>>,
) -> Result<Outcome> {
    let mut stored = 0;
    for snapshot in snapshots {
        let (file, body) = snapshot?;
        journal.with_snapshot(&file, &body, || Ok::<_, Error>(()))?;
        stored += 1;
    }
    let pulled = journal.copy_lines(lines)?.len();
    Ok(Outcome { pulled, snapshots: stored, ..Outcome::unchanged(&journal.latest()?) })
}
