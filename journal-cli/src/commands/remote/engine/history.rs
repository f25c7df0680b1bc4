//! Whether a local session and a remote one tell the same story, and where they part.

use std::ops::RangeInclusive;

use bytes::Bytes;
use journal_chain::ChainSeal;
use journal_core::{Digest, ErrorKind, Line, Offset};
use journal_fs::{Flaw, Seal, View};
use sha2::{Digest as _, Sha256};

use super::archive::{Archive, Kind};
use super::bucket::Remote;
use super::manifest::{Manifest, Mark, Object, Part, Sha};
use crate::failure::{Failure, Result};

impl Mark {
    /// The mark before a journal's first record.
    pub fn origin(first: Offset) -> Self {
        Self { offset: first.previous(), hash: Sha(Digest::GENESIS) }
    }

    /// Moves over the next record. A plain journal has no hashes, so one is run over its lines.
    pub fn pass(&mut self, line: &Line<&str>, chained: bool) {
        let running = || {
            let hasher = Sha256::new().chain_update(self.hash.0.as_hex()).chain_update(line.line());
            Digest::from_bytes(hasher.finalize().into())
        };
        let own = if chained { line.hash() } else { None };
        *self = Self { offset: line.offset(), hash: Sha(own.unwrap_or_else(running)) };
    }

    /// The mark of a local journal at `offset`. For a plain one, that takes reading up to there.
    pub fn of(view: &View, offset: Offset) -> Result<Self> {
        let (mut mark, chained) = (Self::origin(view.first_offset()), is_chained(view));
        let from = if chained { offset } else { Offset::ZERO };
        view.records(from..=offset).visit::<Failure>(|line| {
            mark.pass(line, chained);
            Ok(())
        })?;
        Ok(mark)
    }
}

pub fn is_chained(view: &View) -> bool {
    view.head().is_some()
}

/// The hash of one local line, by which to tell later that the journal was not replaced.
pub fn line_hash(view: &View, offset: Offset) -> Result<Option<Sha>> {
    Ok(view.get(offset)?.map(|record| Sha::of(record.line().as_bytes())))
}

/// Checks a line of a remote on its own, as the record at `offset`.
pub fn examine<'a>(
    archive: &Archive,
    bytes: &'a [u8],
    offset: Offset,
    chained: bool,
) -> Result<Line<&'a str>> {
    let text = str::from_utf8(bytes).map_err(|_| bad_record(archive, offset, "it is not UTF-8"))?;
    let line = if chained { ChainSeal.check(text) } else { Line::scan(text).map_err(Flaw::from) };
    line.and_then(|line| match line.offset() {
        found if found == offset => Ok(line),
        found => Err(Flaw::WrongId(found)),
    })
    .map_err(|flaw| bad_record(archive, offset, flaw))
}

pub fn bad_record(archive: &Archive, offset: Offset, flaw: impl std::fmt::Display) -> Failure {
    let failure = archive.damaged(&format!("record {offset}"), &format!("is bad: {flaw}"));
    Failure { offset: Some(offset), ..failure }
}

/// A part's lines with their offsets, once they are as many as it claims.
pub fn lines_of(
    archive: &Archive,
    part: Part,
    mut body: Bytes,
) -> Result<impl Iterator<Item = (Offset, Bytes)> + use<>> {
    let count = memchr::memchr_iter(b'\n', &body).count() as u64;
    if !body.ends_with(b"\n") || part.first.plus(count).previous() != part.last {
        let name = Kind::Records.name(part.object);
        return Err(archive.damaged(&name, "does not hold the records that it is said to"));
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

/// The two copies of a session.
#[derive(Clone, Copy, Debug)]
pub struct Copies<'a> {
    pub remote: &'a Remote,
    pub archive: &'a Archive,
    pub manifest: &'a Manifest,
    pub view: &'a View,
}

impl Copies<'_> {
    /// Whether their marks can be compared: they are of one kind, and start at the same record.
    pub fn are_alike(&self) -> bool {
        is_chained(self.view) == self.manifest.chained
            && self.view.first_offset() == self.manifest.first
    }

    /// `conflict` unless they are the same wherever both have records. If the local copy reaches the
    /// remote's head, that takes no request.
    pub fn agree(&self) -> Result<()> {
        let head = self.manifest.head;
        if !self.are_alike() || self.view.last_offset() < head.offset {
            return self.compare();
        }
        if Mark::of(self.view, head.offset)? == head {
            return Ok(());
        }
        self.compare()?;
        Err(self.archive.damaged("its head", "is not that of its records"))
    }

    /// Like [`agree`](Self::agree), but by the records themselves. It fetches only the parts that
    /// the local journal can't reproduce.
    pub fn compare(&self) -> Result<()> {
        let Self { remote, archive, manifest, view } = *self;
        if is_chained(view) != manifest.chained {
            return Err(self.diverged(Offset::FIRST, "one has a hash chain and the other has none"));
        }
        if view.is_empty() || manifest.records() == 0 {
            return Ok(());
        }
        let shared =
            view.first_offset().max(manifest.first)..=view.last_offset().min(manifest.head.offset);
        if shared.is_empty() {
            return Err(Failure::new(
                ErrorKind::Corrupt,
                "history_missing",
                format!(
                    "one copy of session {} was pruned past the end of the other, so they can't be \
                     joined; push to another URL, or pull with another --dir",
                    archive.id
                ),
            ));
        }
        let parts = remote.wait(archive.after(manifest, shared.start().previous()))?.parts;
        for part in parts.into_iter().take_while(|part| part.first <= *shared.end()) {
            if local_copy(view, part)?.is_none() {
                self.compare_part(part, &shared)?;
            }
        }
        Ok(())
    }

    fn compare_part(&self, part: Part, shared: &RangeInclusive<Offset>) -> Result<()> {
        let body = self.remote.wait(self.archive.clone().get(Kind::Records, part.object))?;
        let theirs = lines_of(self.archive, part, body)?.filter(|(at, _)| shared.contains(at));
        let ours = self.view.records(part.first.max(*shared.start())..);
        for ((offset, theirs), ours) in theirs.zip(ours) {
            if ours?.line().as_bytes() != theirs {
                examine(self.archive, &theirs, offset, self.manifest.chained)?;
                return Err(self.diverged(offset, "each has a record of its own there"));
            }
        }
        Ok(())
    }

    fn diverged(&self, offset: Offset, how: &str) -> Failure {
        let (id, url) = (&self.archive.id, &self.archive.bucket.location);
        let message = format!(
            "session {id} and its copy in {url} first differ at offset {offset}: {how}. Neither was \
             changed. To keep both, run `journal fork {id} NEW` and push NEW; then `journal rm \
             {id}` makes way for a pull"
        );
        Failure { offset: Some(offset), ..Failure::new(ErrorKind::Refused, "conflict", message) }
    }
}
