//! Whether a local session and a remote one have the same records, and where they part.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use journal_chain::ChainSeal;
use journal_core::{Digest, Offset};
use journal_fs::{LineChecker, Seal, View};

use crate::error::{Error, Result};
use crate::layout::{Fingerprint, Manifest, Object, Part, RemoteSession, Sha};
use crate::transfer::Transfer;

pub fn is_chained(view: &View) -> bool {
    view.head().is_some()
}

/// The hash of one local line, by which to tell later that the journal was not replaced.
pub fn line_hash(view: &View, offset: Offset) -> Result<Option<Sha>> {
    Ok(view.get(offset)?.map(|record| Sha::of(record.line().as_bytes())))
}

/// A checker of the remote's lines after the record at `after`, which has `hash` if that is known.
pub fn line_checker(manifest: &Manifest, after: Offset, hash: Option<Digest>) -> LineChecker {
    let seal = manifest.chained.then(|| Arc::new(ChainSeal) as Arc<dyn Seal>);
    let checker = LineChecker::new(seal, after, hash);
    if after.next() == manifest.first { checker.at_start() } else { checker }
}

/// A part's lines with their offsets, once they are as many as it claims.
pub fn lines_of(
    session: &RemoteSession,
    part: Part,
    mut body: Bytes,
) -> Result<impl Iterator<Item = (Offset, Bytes)> + use<>> {
    let count = memchr::memchr_iter(b'\n', &body).count() as u64;
    if !body.ends_with(b"\n") || part.first.plus(count).previous() != part.last {
        let name = part.kind().name(part.object);
        return Err(session.damaged(&name, "does not hold the records that it is said to"));
    }
    Ok((part.first.get()..).map_while(move |offset| {
        let end = memchr::memchr(b'\n', &body)?;
        Some((Offset::new(offset), body.split_to(end + 1).slice(..end)))
    }))
}

/// A part's bytes from the local journal, if that has exactly those.
pub fn local_copy(view: &View, part: Part) -> Result<Option<Vec<u8>>> {
    if part.first < view.first_offset() || part.last > view.last_offset() {
        return Ok(None);
    }
    let mut body = Vec::new();
    for record in view.records(part.first..=part.last) {
        let record = record?;
        if (body.len() + record.line().len()) as u64 >= part.object.bytes {
            return Ok(None);
        }
        body.extend_from_slice(record.line().as_bytes());
        body.push(b'\n');
    }
    Ok((Object::of(&body) == part.object).then_some(body))
}

/// The two copies of a session: the remote's as `manifest` has it, and the local one as `view` does.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub transfer: &'a Transfer<'a>,
    pub manifest: &'a Manifest,
    pub view: &'a View,
}

impl Copies<'_> {
    /// Whether their fingerprints can be compared: both or neither are chained, and they start at
    /// the same record.
    pub fn are_comparable(&self) -> bool {
        is_chained(self.view) == self.manifest.chained
            && self.view.first_offset() == self.manifest.first
    }

    /// The offsets that both copies have.
    pub fn shared_offsets(&self) -> RangeInclusive<Offset> {
        let Self { manifest, view, .. } = self;
        view.first_offset().max(manifest.first)..=view.last_offset().min(manifest.head.offset)
    }

    /// The local copy's fingerprint at `offset`. For a plain journal that takes reading up to there.
    pub fn local_fingerprint(&self, offset: Offset) -> Result<Fingerprint> {
        let chained = is_chained(self.view);
        let mut fingerprint = Fingerprint::before(self.view.first_offset());
        let from = if chained { offset } else { Offset::ZERO };
        self.view.records(from..=offset).visit(|line| {
            fingerprint.advance(line, chained);
            self.transfer.call.report_if_due()
        })?;
        Ok(fingerprint)
    }

    /// Fails unless they are the same wherever both have records. If the local copy reaches the
    /// remote's head, that takes no request.
    pub fn check_agreement(&self) -> Result<()> {
        let head = self.manifest.head;
        if !self.are_comparable() || self.view.last_offset() < head.offset {
            return self.compare_records();
        }
        if self.local_fingerprint(head.offset)? == head {
            return Ok(());
        }
        self.compare_records()?;
        Err(self.transfer.session.wrong_head())
    }

    /// Like [`check_agreement`](Self::check_agreement), but by the records themselves. It fetches
    /// only the parts that the local journal can't reproduce.
    pub fn compare_records(&self) -> Result<()> {
        let Self { transfer, manifest, view } = *self;
        if is_chained(view) != manifest.chained {
            return Err(self.diverged(Offset::FIRST, "one has a hash chain and the other has none"));
        }
        if view.is_empty() || manifest.records() == 0 {
            return Ok(());
        }
        let shared = self.shared_offsets();
        if shared.is_empty() {
            return Err(Error::HistoryMissing { session: transfer.session.id.clone() });
        }
        let parts = transfer.objects_after(manifest, shared.start().previous())?.parts;
        for part in parts.into_iter().take_while(|part| part.first <= *shared.end()) {
            transfer.call.report_if_due()?;
            if local_copy(view, part)?.is_none() {
                self.compare_part(part, &shared)?;
            }
        }
        Ok(())
    }

    fn compare_part(&self, part: Part, shared: &RangeInclusive<Offset>) -> Result<()> {
        let session = &self.transfer.session;
        let body = self.transfer.get(part.kind(), part.object)?;
        let theirs = lines_of(session, part, body)?.filter(|(at, _)| shared.contains(at));
        let ours = self.view.records(part.first.max(*shared.start())..);
        for ((offset, theirs), ours) in theirs.zip(ours) {
            if ours?.line().as_bytes() != theirs {
                // A line that is no record is damage, not a conflict.
                let mut checker = line_checker(self.manifest, offset.previous(), None);
                checker.check(&theirs).map_err(|flaw| session.bad_record(offset, flaw))?;
                return Err(self.diverged(offset, "each has a record of its own there"));
            }
        }
        Ok(())
    }

    fn diverged(&self, offset: Offset, difference: &'static str) -> Error {
        let session = &self.transfer.session;
        Error::Diverged { session: session.id.clone(), url: session.url(), offset, difference }
    }
}
