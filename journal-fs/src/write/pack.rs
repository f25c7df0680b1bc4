//! Packing and unpacking a session's segments. It holds the session's lock, but is no writer: no
//! record changes, and neither does `HEAD`.
//!
//! Each segment gets its other form under a temporary name. That is read back and made durable, and
//! only then is the first form removed. So a crash leaves one form or both, and both are whole.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::Open;
use crate::error::{Error, IoContext, Result, io_error};
use crate::lock::{Lock, Purpose};
use crate::meta::Meta;
use crate::options::Options;
use crate::packed::{self, MAX_UNPACKED_BYTES, Packed};
use crate::read::{Depth, Reader, State, survey};
use crate::segment::SegmentFile;
use crate::session_dir::{LAST_SEGMENT, Permissions, SEGMENTS, SessionDir, Temporary, replaced_by};
use crate::stop::{BadFrames, Stop};

const BLOCK_BYTES: usize = 256 << 10;

/// Small segments go to the disk together, and share the sync of their directory. A group ends at either
/// limit, so it needs few descriptors, and little room beside the forms that it replaces.
const GROUP_SEGMENTS: usize = 16;
const GROUP_BYTES: u64 = 1 << 20;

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

/// A segment's other form, which has been read back equal and is not in its place yet.
struct OtherForm<'a> {
    temporary: Temporary<'a>,
    bytes: u64,
    target: PathBuf,
    /// The form that it was made from.
    old: PathBuf,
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
                return Ok(None);
            };
            this.pack_segment(number, len).map(Some)
        });
        packing.map(Some)
    }

    /// Gives every packed segment its plain file back.
    pub fn unpack(mut self) -> Result<Packing> {
        let numbers = self.session.segment_numbers()?;
        self.each_segment(numbers, |this, number| {
            match this.session.stat(&this.session.packed_segment(number))? {
                Some(_) => this.unpack_segment(number).map(Some),
                None => Ok(None),
            }
        })
    }

    /// Gives each segment the form that `convert` makes of it, if that makes one.
    fn each_segment(
        &mut self,
        numbers: impl IntoIterator<Item = u32>,
        convert: impl Fn(&Self, u32) -> Result<Option<OtherForm<'a>>>,
    ) -> Result<Packing> {
        let (session, reader) = (self.session, Reader::new(self.session.clone()));
        self.lock.announce(Purpose::Writing, self.permissions);
        let mut packing = Packing { bytes_before: reader.size()?, ..Packing::default() };
        for name in session.list(SEGMENTS)?.iter().filter(|name| replaced_by(name).is_some()) {
            self.remove(&session.join(SEGMENTS).join(name))?;
        }
        let mut group = Vec::new();
        for form in numbers.into_iter().filter_map(|number| convert(self, number).transpose()) {
            match form {
                Ok(form) => group.push(form),
                Err(error) => return self.put_in_place(group).and(Err(error)),
            }
            packing.segments += 1;
            let bytes: u64 = group.iter().map(|form| form.bytes).sum();
            if group.len() == GROUP_SEGMENTS || bytes >= GROUP_BYTES {
                self.put_in_place(std::mem::take(&mut group))?;
            }
        }
        self.put_in_place(group)?;
        Ok(Packing { bytes_after: reader.size()?, ..packing })
    }

    fn pack_segment(&self, number: u32, len: u64) -> Result<OtherForm<'a>> {
        let (session, path) = (self.session, self.session.segment(number));
        let target = session.packed_segment(number);
        let plain = session.disk.open(&path, Open::Read).context("open", &path)?;
        let new = session
            .write_beside(&target, self.permissions, |file| packed::write(&*plain, len, file))?;
        let copy = Packed::open(session, new.reopen()?, target.clone(), BadFrames::Refuse)
            .map(SegmentFile::Packed);
        self.read_back(number, (SegmentFile::Plain(plain), path), (copy, new, target))
    }

    fn unpack_segment(&self, number: u32) -> Result<OtherForm<'a>> {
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
        self.read_back(number, (source, session.packed_segment(number)), (copy, new, target))
    }

    /// Compares the two forms of a segment, and has the disk start on the new one.
    fn read_back(
        &self,
        number: u32,
        (mut source, old): (SegmentFile, PathBuf),
        (copy, temporary, target): (Result<SegmentFile, Stop>, Temporary<'a>, PathBuf),
    ) -> Result<OtherForm<'a>> {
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
                return Err(io_error("write", &target, cause));
            }
        }
        let bytes = temporary.file.stat().context("examine", &target)?.len;
        temporary.file.start_writing_back(0..bytes);
        Ok(OtherForm { temporary, bytes, target, old })
    }

    /// Gives the new forms their names, durably, and then removes the old ones.
    fn put_in_place(&self, group: Vec<OtherForm<'_>>) -> Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        // The bytes must be durable before the names are, or a crash could leave a name on nothing.
        group
            .iter()
            .try_for_each(|form| form.temporary.file.sync().context("write", &form.target))?;
        let name = |form: OtherForm<'_>| form.temporary.replace(&form.target).map(|()| form.old);
        let old = group.into_iter().map(name).collect::<Result<Vec<_>>>()?;
        let dir = self.session.join(SEGMENTS);
        self.session.disk.sync_dir(&dir).context("sync", &dir)?;
        // If a crash undoes this, both forms are there.
        old.iter().try_for_each(|path| self.remove(path))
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
