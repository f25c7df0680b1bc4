//! Packing and unpacking a session's segments. It holds the session's lock, but is no writer: no
//! record changes, and neither does `HEAD`.
//!
//! Each segment gets its other form under a temporary name. That is read back and made durable, and
//! only then is the first form removed. So a crash leaves one form or both, and both are whole.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::disk::Open;
use crate::error::{Error, IoContext, Result, io_error};
use crate::lock::{Lock, Purpose};
use crate::meta::Meta;
use crate::options::Options;
use crate::packed::{self, MAX_UNPACKED_BYTES, Packed};
use crate::read::{Depth, Reader, State, survey};
use crate::segment::{BadFrames, SegmentFile, Stop};
use crate::session_dir::{LAST_SEGMENT, Permissions, SEGMENTS, SessionDir, Temporary, replaced_by};

const BLOCK_BYTES: usize = 256 << 10;

/// What packing or unpacking a session did to its [size](Reader::size).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packing {
    /// The segments that changed their form.
    pub segments: u64,
    /// The session's bytes before.
    pub bytes_before: u64,
    /// Its bytes now.
    pub bytes_after: u64,
}

/// A session whose lock is held.
pub(crate) struct Packer<'a> {
    session: &'a Arc<SessionDir>,
    permissions: Permissions,
    lock: Lock,
}

impl<'a> Packer<'a> {
    pub fn lock(session: &'a Arc<SessionDir>) -> Result<Self> {
        session.require()?;
        let permissions = Options::default().permissions(Meta::read(session)?.as_ref());
        Ok(Self { session, permissions, lock: Lock::acquire(session, permissions, false)? })
    }

    /// Packs every plain segment that has bytes, once the journal has been checked to `depth`. It is
    /// `None` if the journal's end needs a writer's recovery first.
    pub fn pack(mut self, depth: Depth) -> Result<Option<Packing>> {
        let survey = survey(self.session, depth)?;
        let (view, layout) = (survey.view().intact()?, &survey.layout);
        if !layout.mode.is_chained() {
            return Err(Error::Unchained(self.session.id.clone()));
        }
        if view.state() == State::Torn || view.last_offset() > layout.anchor {
            return Ok(None);
        }
        let packing = self.each_segment(layout.with_bytes(), |this, number| {
            let stat = this.session.stat(&this.session.segment(number))?;
            let Some(len) = stat
                .map(|stat| stat.len)
                .filter(|len| (1..=MAX_UNPACKED_BYTES).contains(len) && number < LAST_SEGMENT)
            else {
                return Ok(false);
            };
            this.pack_segment(number, len).map(|()| true)
        });
        packing.map(Some)
    }

    /// Gives every packed segment its plain file back.
    pub fn unpack(mut self) -> Result<Packing> {
        let numbers = self.session.segment_numbers()?;
        self.each_segment(numbers, |this, number| {
            match this.session.stat(&this.session.packed_segment(number))? {
                Some(_) => this.unpack_segment(number).map(|()| true),
                None => Ok(false),
            }
        })
    }

    /// Runs `change`, which says whether it changed the segment.
    fn each_segment(
        &mut self,
        numbers: impl IntoIterator<Item = u32>,
        change: impl Fn(&Self, u32) -> Result<bool>,
    ) -> Result<Packing> {
        let (session, reader) = (self.session, Reader::new(self.session.clone()));
        self.lock.announce(Purpose::Writing, self.permissions);
        let mut packing = Packing { bytes_before: reader.size()?, ..Packing::default() };
        for name in session.list(SEGMENTS)?.iter().filter(|name| replaced_by(name).is_some()) {
            self.remove(&session.join(SEGMENTS).join(name))?;
        }
        for number in numbers {
            packing.segments += u64::from(change(self, number)?);
        }
        Ok(Packing { bytes_after: reader.size()?, ..packing })
    }

    fn pack_segment(&self, number: u32, len: u64) -> Result<()> {
        let (session, path) = (self.session, self.session.segment(number));
        let target = session.packed_segment(number);
        let plain = session.disk.open(&path, Open::Read).context("open", &path)?;
        let new = session
            .write_beside(&target, self.permissions, |file| packed::write(&*plain, len, file))?;
        let copy = Packed::open(session, new.reopen()?, target.clone(), BadFrames::Refuse)
            .map(SegmentFile::Packed);
        self.put_in_place(number, (SegmentFile::Plain(plain), &path), (copy, new, &target))
    }

    fn unpack_segment(&self, number: u32) -> Result<()> {
        let (session, target) = (self.session, self.session.segment(number));
        // If the plain file is there too, it is the source, and this makes sure that it is durable.
        let mut source =
            session.open_segment(number, BadFrames::Refuse).map_err(|stop| self.failure(stop))?;
        let (new, mut block) =
            (session.temporary(&target, self.permissions)?, vec![0; BLOCK_BYTES]);
        let mut at = 0;
        while let count @ 1.. =
            source.fill(session, number, &mut block, at).map_err(|stop| self.failure(stop))?
        {
            new.file
                .put(&block[..count], at)
                .map_err(|(error, _)| io_error("write", &target, error))?;
            at += count as u64;
        }
        let copy = Ok(SegmentFile::Plain(new.reopen()?));
        self.put_in_place(number, (source, &session.packed_segment(number)), (copy, new, &target))
    }

    /// Compares the two forms of a segment, gives the new one its name, and removes the old one.
    fn put_in_place(
        &self,
        number: u32,
        (mut source, old): (SegmentFile, &Path),
        (copy, new, target): (Result<SegmentFile, Stop>, Temporary<'_>, &Path),
    ) -> Result<()> {
        let is_same = copy.and_then(|mut copy| {
            let (mut theirs, mut ours, mut at) = (vec![0; BLOCK_BYTES], vec![0; BLOCK_BYTES], 0);
            loop {
                let count = source.fill(self.session, number, &mut theirs, at)?;
                if copy.fill(self.session, number, &mut ours, at)? != count
                    || theirs[..count] != ours[..count]
                {
                    return Ok(false);
                }
                if count == 0 {
                    return Ok(true);
                }
                at += count as u64;
            }
        });
        match is_same {
            Ok(true) => {}
            Err(Stop::Failed(error)) => return Err(error),
            Ok(false) | Err(Stop::Bad(_)) => {
                let cause = io::Error::other("it reads back with other bytes");
                return Err(io_error("write", target, cause));
            }
        }
        new.replace_durably(target)?;
        // If a crash undoes this, both forms are there.
        self.remove(old)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.session.disk.remove_file(path).context("remove", path)
    }

    /// Only a scan from the beginning can name the first bad offset.
    fn failure(&self, stop: Stop) -> Error {
        match stop {
            Stop::Failed(error) => error,
            Stop::Bad(flaw) => {
                let here = || {
                    self.session
                        .damage(crate::Offset::FIRST, self.session.join(SEGMENTS), flaw)
                        .into()
                };
                survey(self.session, Depth::Whole)
                    .and_then(|it| it.view().intact())
                    .err()
                    .unwrap_or_else(here)
            }
        }
    }
}
