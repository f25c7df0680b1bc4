//! Reading any part of a packed segment.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use memchr::memmem;
use zstd::zstd_safe::{self, DCtx};

use super::table::{FOOTER_BYTES, Frame, MAX_FRAME_BYTES, Table, max_stored_bytes};
use crate::Flaw;
use crate::disk::DiskFile;
use crate::error::io_error;
use crate::session_dir::SessionDir;
use crate::stop::{BadFrames, Stop};

const FRAME_MAGIC: [u8; 4] = zstd_safe::MAGICNUMBER.to_le_bytes();

/// How many frames each thread keeps.
const KEPT_FRAMES: usize = 2;

/// A frame, and what it unpacks to.
struct Unpacked {
    stored: Vec<u8>,
    plain: Vec<u8>,
}

thread_local! {
    /// The frames that were unpacked last. A binary search opens a segment anew for each probe, and a
    /// survey is followed by a reading of the same lines. One is used again only if the file has the
    /// same bytes, so it can't be out of date.
    static RECENT: RefCell<VecDeque<Arc<Unpacked>>> = const { RefCell::new(VecDeque::new()) };

    /// Making one takes longer than unpacking a small frame.
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// A packed file that is open.
pub(crate) struct Packed {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    table: Table,
    /// The frame that was read last, and where its content lies.
    current: Option<(Range<u64>, Arc<Unpacked>)>,
}

impl Packed {
    pub fn open(
        session: &SessionDir,
        file: Box<dyn DiskFile>,
        path: PathBuf,
        bad_frames: BadFrames,
    ) -> Result<Self, Stop> {
        let len = file.stat().map_err(|error| Stop::Failed(io_error("examine", &path, error)))?.len;
        let mut packed = Self { file, path, table: Table::default(), current: None };
        packed.table = match bad_frames {
            BadFrames::Refuse => packed.read_table(session, len)?.ok_or(Flaw::BadPacking)?,
            BadFrames::Skip => packed.find_frames(session, len)?,
        };
        Ok(packed)
    }

    /// The length of the segment.
    pub fn len(&self) -> u64 {
        self.table.plain_len()
    }

    /// The bytes of the file in `range`, or fewer at its end.
    fn read(&self, session: &SessionDir, range: Range<u64>) -> Result<Vec<u8>, Stop> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let count = session.fill(&*self.file, &mut bytes, range.start);
        bytes.truncate(count.map_err(|error| Stop::Failed(io_error("read", &self.path, error)))?);
        Ok(bytes)
    }

    fn read_table(&self, session: &SessionDir, len: u64) -> Result<Option<Table>, Stop> {
        let footer = self.read(session, len.saturating_sub(FOOTER_BYTES as u64)..len)?;
        let table_len = footer.first_chunk().and_then(Table::stored_len);
        let Some(start) = table_len.and_then(|table_len| len.checked_sub(table_len as u64)) else {
            return Ok(None);
        };
        Ok(Table::decode(&self.read(session, start..len)?, start))
    }

    /// Finds the frames that are whole by their magic number, since the table may be gone.
    fn find_frames(&self, session: &SessionDir, len: u64) -> Result<Table, Stop> {
        let reach = max_stored_bytes() as u64;
        let (mut table, mut start, mut end_of_last) = (Table::default(), 0, 0);
        // No file that we wrote is larger than what it unpacks to, by much.
        while start < len.min(2 * super::MAX_UNPACKED_BYTES) {
            // A frame that starts in the first half ends in the window.
            let window = self.read(session, start..len.min(start + 2 * reach))?;
            for at in memmem::find_iter(&window, &FRAME_MAGIC).take_while(|at| (*at as u64) < reach)
            {
                let frame_start = start + at as u64;
                let rest = Some(&window[at..]).filter(|_| frame_start >= end_of_last);
                let stored = rest
                    .and_then(|rest| rest.get(..zstd_safe::find_frame_compressed_size(rest).ok()?));
                let Some((stored, plain)) =
                    stored.and_then(|it| Some((it, unpack(it, Vec::new())?)))
                else {
                    continue;
                };
                if frame_start > end_of_last {
                    table.push(0..0, 1);
                }
                end_of_last = frame_start + stored.len() as u64;
                if table.push(frame_start..end_of_last, plain.len()).is_none() {
                    break;
                }
            }
            start += reach;
        }
        if len - end_of_last > table.encode().len() as u64 || table.0.is_empty() {
            table.push(0..0, 1);
        }
        Ok(table)
    }

    /// Reads until `buffer` is full or the segment ends.
    pub fn fill(
        &mut self,
        session: &SessionDir,
        buffer: &mut [u8],
        at: u64,
    ) -> Result<usize, Stop> {
        let mut done = 0;
        while done < buffer.len() {
            let byte = at + done as u64;
            if self.current.as_ref().is_none_or(|(plain, _)| !plain.contains(&byte)) {
                self.current = None;
                let Some(frame) = self.table.frame_at(byte) else { break };
                self.current = Some((frame.plain.clone(), self.load(session, frame)?));
            }
            let Some((plain, frame)) = &self.current else { break };
            let rest = &frame.plain[(byte - plain.start) as usize..];
            let count = rest.len().min(buffer.len() - done);
            buffer[done..done + count].copy_from_slice(&rest[..count]);
            done += count;
        }
        Ok(done)
    }

    fn load(&self, session: &SessionDir, frame: &Frame) -> Result<Arc<Unpacked>, Stop> {
        if frame.stored.is_empty() {
            return Ok(Arc::new(Unpacked { stored: Vec::new(), plain: vec![0] }));
        }
        let stored = self.read(session, frame.stored.clone())?;
        let unpacked = RECENT.with_borrow_mut(|recent| {
            let unpacked = match recent.iter().position(|it| it.stored == stored) {
                Some(index) => recent.remove(index)?,
                None => {
                    // Fresh memory costs about as much as unpacking into it.
                    let oldest =
                        (recent.len() == KEPT_FRAMES).then(|| recent.pop_front()).flatten();
                    let spare = oldest.and_then(Arc::into_inner).map(|it| it.plain);
                    Arc::new(Unpacked {
                        plain: unpack(&stored, spare.unwrap_or_default())?,
                        stored,
                    })
                }
            };
            recent.push_back(unpacked.clone());
            Some(unpacked)
        });
        let has_its_length =
            |it: &Arc<Unpacked>| it.plain.len() as u64 == frame.plain.end - frame.plain.start;
        Ok(unpacked.filter(has_its_length).ok_or(Flaw::BadPacking)?)
    }
}

/// Unpacks one frame into `buffer`, if it is whole and states a length that is within the limit.
fn unpack(stored: &[u8], mut buffer: Vec<u8>) -> Option<Vec<u8>> {
    let len = zstd_safe::get_frame_content_size(stored).ok()??;
    if len > MAX_FRAME_BYTES as u64
        || zstd_safe::find_frame_compressed_size(stored).ok()? != stored.len()
    {
        return None;
    }
    buffer.clear();
    buffer.reserve_exact(len as usize);
    UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(&mut buffer, stored)).ok()?;
    Some(buffer)
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Packed").field("path", &self.path).finish_non_exhaustive()
    }
}
