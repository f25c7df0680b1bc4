//! A segment's bytes, whether its file is plain or packed. Positions are always those of the plain form.
//!
//! If both files are there, as after a crash, the plain one counts. Packing and unpacking create one
//! before they remove the other, so a reader that finds neither looks again.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Flaw;
use crate::disk::{DiskFile, Kind, Open, if_present, is_not_regular};
use crate::error::{Result, io_error};
#[cfg(feature = "zstd")]
use crate::packed::Packed;
use crate::session_dir::{SessionDir, packed_path};
use crate::stop::{BadFrames, Stop};

/// How often both names are tried before a segment is taken to be missing.
const ROUNDS: usize = 3;

/// About how much of a plain segment a thread takes at a time.
const STRETCH_BYTES: u64 = 1 << 20;

/// What is known of a segment without reading its lines.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SegmentStat {
    /// Its length. That of a packed file which can't be read is at least 1.
    pub len: u64,
    pub is_packed: bool,
    /// Whether something other than a file is in its place.
    pub is_odd: bool,
}

impl SegmentStat {
    /// Splits its first `len` bytes into ranges for threads to read apart. There is always one, so that
    /// whatever is in an empty segment's place is opened. A packed one is not split, or the frames at
    /// each seam would be unpacked twice.
    pub fn stretches(self, len: u64) -> impl Iterator<Item = Range<u64>> {
        let step = if self.is_packed { len.max(1) } else { STRETCH_BYTES };
        (0..len.max(1)).step_by(step as usize).map(move |start| start..start + step)
    }
}

/// A segment that is open for reading.
#[derive(Debug)]
pub(crate) enum SegmentFile {
    Plain(Box<dyn DiskFile>),
    #[cfg(feature = "zstd")]
    Packed(Packed),
}

impl SegmentFile {
    /// Reads until `buffer` is full or the segment ends.
    pub fn fill(
        &mut self,
        session: &SessionDir,
        number: u32,
        buffer: &mut [u8],
        at: u64,
    ) -> Result<usize, Stop> {
        match self {
            Self::Plain(file) => session
                .fill(&**file, buffer, at)
                .map_err(|error| Stop::Failed(io_error("read", &session.segment(number), error))),
            #[cfg(feature = "zstd")]
            Self::Packed(packed) => packed.fill(session, buffer, at),
        }
    }
}

impl SessionDir {
    /// The path of a segment's packed file.
    pub fn packed_segment(&self, number: u32) -> PathBuf {
        packed_path(self.segment(number))
    }

    pub fn open_segment(&self, number: u32, bad_frames: BadFrames) -> Result<SegmentFile, Stop> {
        for _ in 0..ROUNDS {
            if let Some(file) = self.open_to_read(&self.segment(number))? {
                return Ok(SegmentFile::Plain(file));
            }
            if let Some(file) = self.open_packed(number, bad_frames)? {
                return Ok(file);
            }
        }
        Err(Flaw::MissingSegment.into())
    }

    fn open_to_read(&self, path: &Path) -> Result<Option<Box<dyn DiskFile>>, Stop> {
        if_present(self.disk.open(path, Open::Read)).map_err(|error| match is_not_regular(&error) {
            true => Flaw::NotRegular.into(),
            false => Stop::Failed(io_error("read", path, error)),
        })
    }

    #[cfg(feature = "zstd")]
    fn open_packed(&self, number: u32, bad_frames: BadFrames) -> Result<Option<SegmentFile>, Stop> {
        let path = self.packed_segment(number);
        let Some(file) = self.open_to_read(&path)? else { return Ok(None) };
        Ok(Some(SegmentFile::Packed(Packed::open(self, file, path, bad_frames)?)))
    }

    #[cfg(not(feature = "zstd"))]
    fn open_packed(&self, number: u32, _: BadFrames) -> Result<Option<SegmentFile>, Stop> {
        match self.open_to_read(&self.packed_segment(number))? {
            Some(_) => Err(Stop::Failed(crate::Error::ZstdRequired(self.id.clone()))),
            None => Ok(None),
        }
    }

    /// It is `None` if the segment is missing.
    pub fn stat_segment(&self, number: u32) -> Result<Option<SegmentStat>> {
        for _ in 0..ROUNDS {
            if let Some(stat) = self.stat(&self.segment(number))? {
                let is_odd = stat.kind != Kind::File;
                return Ok(Some(SegmentStat { len: stat.len, is_packed: false, is_odd }));
            }
            let len = match self.open_packed(number, BadFrames::Refuse) {
                Ok(None) => continue,
                #[cfg(feature = "zstd")]
                Ok(Some(SegmentFile::Packed(packed))) => packed.len(),
                // Reading it will say what is wrong.
                Ok(Some(SegmentFile::Plain(_))) | Err(Stop::Bad(_)) => 1,
                Err(Stop::Failed(error)) => return Err(error),
            };
            return Ok(Some(SegmentStat { len, is_packed: true, is_odd: false }));
        }
        Ok(None)
    }

    /// The length of a segment, or zero if it is missing.
    pub fn segment_len(&self, number: u32) -> Result<u64> {
        Ok(self.stat_segment(number)?.map_or(0, |stat| stat.len))
    }
}
