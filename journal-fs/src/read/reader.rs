//! The reading side of a session.

use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::UNIX_EPOCH;

use journal_core::{BlobLedger, Offset, Record, SessionId, SnapshotRef};

use super::follow::Follower;
use super::forward::Records;
use super::raw::RawScan;
use super::row_survey::survey_rows;
use super::rows::Parts;
use super::scan::{Notes, Verdict};
use super::survey::{Depth, survey};
use super::view::View;
use crate::backend::Backend;
use crate::disk::Kind;
use crate::error::unless_damaged;
use crate::head::HeadFile;
use crate::position::Position;
use crate::session_dir::{
    BLOBS, Contents, HEAD, META, SEGMENTS, SNAPSHOTS, SessionDir, replaced_by, segment_number,
};
use crate::{Error, Flaw, Meta, Result, lock};

/// Reads one session. It takes no lock, writes nothing, works on read-only media, and is safe
/// beside a writer.
///
/// A [`Journal`](crate::Journal) is a `Reader` too, with one difference: **if a check through it
/// finds damage, the writer stops**, since a damaged journal must take no appends. To check a
/// session without that, take a reader from the [`Store`](crate::Store).
///
/// A call fails with `session_not_found` if the session does not exist or is removed meanwhile.
#[derive(Clone, Debug)]
pub struct Reader {
    pub(crate) session: Arc<SessionDir>,
    /// The writer whose handle this came from.
    writer: Option<Weak<dyn LiveWriter>>,
}

/// A writer of this process. It knows better than `HEAD` what a reader must find.
pub(crate) trait LiveWriter: Send + Sync {
    /// A place that every reader must reach, unless the writer has stopped.
    fn readable(&self) -> Option<Position>;

    /// The journal as it is written, unless the writer has stopped.
    fn latest(&self) -> Option<View>;

    /// Stops the writer for good, and lets go of the session.
    fn stop(&self, cause: Error);

    /// On a backend: `meta.json` as this writer has it, unless the writer has stopped.
    fn meta(&self) -> Option<Meta>;

    /// On a backend, a snapshot or a blob that it has put and has yet to commit.
    fn waiting_object(&self, name: &str) -> Option<Parts>;

    /// Whether it commits only when it is told to.
    fn is_transaction(&self) -> bool;

    /// On a backend, commits what it has written, so that a check of the stored lines finds that.
    fn commit_for_reader(&self) -> Result<()>;
}

/// The result of checking every byte of a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The journal's state, its extent and its head, up to any damage.
    pub view: View,
    /// The newest conversational record of the main branch.
    pub tip: Option<Offset>,
    /// The offsets of the checkpoint records.
    pub checkpoints: Vec<Offset>,
    /// The offsets of the savepoint records.
    pub savepoints: Vec<Offset>,
    /// How many rewinds there are.
    pub rewinds: u64,
    /// The blobs that the records name and erase.
    pub blobs: BlobLedger,
    /// `meta.json`, if it can be read.
    pub meta: Option<Meta>,
}

impl Status {
    /// The offsets of the checkpoints and the savepoints together, in order.
    pub fn pointers(&self) -> Vec<Offset> {
        let mut pointers = [&self.checkpoints[..], &self.savepoints].concat();
        pointers.sort();
        pointers
    }
}

/// What [`Reader::snapshot`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotFile {
    /// These bytes, not yet checked against the hash.
    Bytes(Vec<u8>),
    /// Nothing.
    Missing,
    /// A symlink, a FIFO or the like, which was not read.
    NotRegular,
    /// A file past the size limit, which was not read.
    TooLarge,
}

impl Reader {
    pub(crate) fn new(session: Arc<SessionDir>) -> Self {
        Self { session, writer: None }
    }

    pub(crate) fn of_writer(session: Arc<SessionDir>, writer: Weak<dyn LiveWriter>) -> Self {
        Self { session, writer: Some(writer) }
    }

    /// Whether this is the reader of a [`Journal`](crate::Journal) whose writer has not stopped.
    pub(crate) fn is_of_running_writer(&self) -> bool {
        self.writer.as_ref().and_then(Weak::upgrade).is_some_and(|it| it.readable().is_some())
    }

    fn writer_on_backend(&self) -> Option<Arc<dyn LiveWriter>> {
        self.session.backend.as_ref().and(self.writer.as_ref()?.upgrade())
    }

    /// On a backend: the content of the snapshot or blob at the path `name`, if the session has it.
    pub(crate) fn parts(&self, backend: &Arc<dyn Backend>, name: &str) -> Result<Option<Parts>> {
        let writer = self.writer_on_backend().filter(|writer| writer.readable().is_some());
        if let Some(parts) = writer.as_ref().and_then(|writer| writer.waiting_object(name)) {
            return Ok(Some(parts));
        }
        match self.session.objects(Some(name))?.pop() {
            Some(object) => Ok(Some(Parts::new(backend.clone(), object))),
            // A transaction may not have created its session yet.
            None if writer.is_some() => Ok(None),
            None => self.session.require().map(|()| None),
        }
    }

    /// The session.
    pub fn id(&self) -> &SessionId {
        &self.session.id
    }

    /// The session's directory. On a [backend](crate::backend), it is only a name for the session.
    pub fn dir(&self) -> &Path {
        &self.session.path
    }

    /// Whether the session exists. A folder that is not recognisably a session doesn't count.
    pub fn exists(&self) -> Result<bool> {
        self.session.exists()
    }

    /// `meta.json`. It is an error if that is missing or not an object.
    pub fn meta(&self) -> Result<Meta> {
        if let Some(meta) = self.writer_on_backend().and_then(|writer| writer.meta()) {
            return Ok(meta);
        }
        match Meta::read(&self.session)? {
            Some(meta) => Ok(meta),
            None if self.exists()? => Err(Error::BadMeta { path: self.session.join(META) }),
            None => Err(self.session.not_found()),
        }
    }

    /// The offset in `HEAD`, or zero: how far the journal is known to be durable. Read it before
    /// taking a view, and the view will reach it.
    pub fn durable_offset(&self) -> Result<Offset> {
        if self.session.backend.is_some() {
            return Ok(self.session.stored()?.map_or(Offset::ZERO, |stored| stored.last));
        }
        Ok(HeadFile::read(&self.session)?.and_then(|head| head.offset()).unwrap_or_default())
    }

    /// The segment cap in `HEAD`.
    pub fn segment_cap(&self) -> Result<Option<u64>> {
        if self.session.backend.is_some() {
            return Ok(None);
        }
        Ok(HeadFile::read(&self.session)?.and_then(|head| head.segment_cap()))
    }

    /// The pid of the process that is writing the session, as far as `writer.lock` tells.
    pub fn writer_pid(&self) -> Result<Option<u32>> {
        if self.session.backend.is_some() {
            return Ok(self.session.stored()?.and_then(|stored| stored.writer_pid));
        }
        Ok(lock::writer(&self.session)?.map(|writer| writer.pid))
    }

    /// The bytes in the session's segments, snapshots and blobs.
    pub fn size(&self) -> Result<u64> {
        if self.session.backend.is_some() {
            let objects = self.session.objects(None)?.into_iter().map(|object| object.bytes);
            return Ok(objects.chain(self.session.stored()?.map(|stored| stored.bytes)).sum());
        }
        let mut total = 0_u64;
        for dir in [SEGMENTS, SNAPSHOTS, BLOBS] {
            for name in self.session.list(dir)? {
                let stat = self.session.stat(&self.session.join(dir).join(name))?;
                total = total.saturating_add(stat.map_or(0, |stat| stat.len));
            }
        }
        Ok(total)
    }

    /// When the session was last appended to, in microseconds since the Unix epoch. In a directory that is
    /// the time of a file, which a copy of the session does not keep.
    pub fn last_write(&self) -> Result<Option<i64>> {
        if self.session.backend.is_some() {
            return Ok(self.session.stored()?.map(|stored| stored.written_at));
        }
        let modified = |path| std::fs::metadata(path).and_then(|file| file.modified()).ok();
        let since_epoch = self
            .last_segment()?
            .and_then(modified)
            .and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        Ok(since_epoch.and_then(|since| since.as_micros().try_into().ok()))
    }

    /// The file that has the session's last records, if it has any segment.
    pub(crate) fn last_segment(&self) -> Result<Option<PathBuf>> {
        let segments = self.session.join(SEGMENTS);
        Ok(self.record_files()?.pop().filter(|file| file.starts_with(segments)))
    }

    /// The files on which the records depend: `meta.json`, `HEAD` and the segments, in that order.
    /// The first two are listed even if they are missing.
    pub fn record_files(&self) -> Result<Vec<PathBuf>> {
        let mut segments = unless_damaged(self.session.list(SEGMENTS))?;
        segments.retain(|name| segment_number(name).is_some());
        segments.sort_unstable();
        let segments = segments.iter().map(|name| self.session.join(SEGMENTS).join(name));
        Ok([META, HEAD].into_iter().map(|name| self.session.join(name)).chain(segments).collect())
    }

    /// Whether any of the session's records are in a segment that is not packed.
    pub fn has_plain_records(&self) -> Result<bool> {
        for number in self.session.segment_numbers()?.into_iter().rev() {
            if self.session.stat(&self.session.segment(number))?.is_some_and(|stat| stat.len > 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn check(&self, depth: Depth) -> Result<(View, Notes)> {
        let writer = self.writer.as_ref().and_then(Weak::upgrade).filter(|it| !it.is_transaction());
        let written = writer.as_ref().and_then(|writer| writer.readable());
        let surveyed = match &self.session.backend {
            Some(backend) => {
                let running = writer.as_ref().filter(|_| written.is_some());
                running.map(|writer| writer.commit_for_reader()).transpose()?;
                survey_rows(&self.session, backend, depth)
            }
            None => survey(&self.session, depth).map(|survey| (survey.view(), survey.scan.notes)),
        };
        let (mut view, notes) = match surveyed {
            Ok(surveyed) => surveyed,
            Err(Error::Damaged(damage)) => {
                (View::of_damage(&self.session, damage), Notes::default())
            }
            Err(error) => return Err(error),
        };
        if let Some(written) = written.filter(|_| view.damage().is_none()) {
            let end = view.end;
            let fault = match end.offset.cmp(&written.offset) {
                std::cmp::Ordering::Less => {
                    Some((end.offset.next(), Flaw::Shortened(written.offset)))
                }
                std::cmp::Ordering::Equal if end.hash != written.hash => {
                    Some((end.offset, Flaw::WrongAnchor))
                }
                _ => None,
            };
            if let Some((offset, flaw)) = fault {
                let damage = self.session.damage(offset, self.session.segment(end.segment), flaw);
                view.end.offset = damage.offset.previous();
                view.verdict = Verdict::Damaged(Box::new(damage));
            }
        }
        if let (Some(writer), Some(damage)) = (writer, view.damage()) {
            tracing::warn!("{damage}; its writer has stopped");
            writer.stop(damage.clone().into());
        }
        Ok((view, notes))
    }

    /// The journal as it stands, checked to `depth`. Damage is in the view, not an error.
    pub fn survey(&self, depth: Depth) -> Result<View> {
        Ok(self.check(depth)?.0)
    }

    /// The journal as it stands, with its [tail](Depth::Tail) checked. Damage there is an error.
    pub fn view(&self) -> Result<View> {
        self.survey(Depth::Tail)?.intact()
    }

    /// The journal as it stands, for the least work. Through an open [`Journal`](crate::Journal),
    /// whose tail was checked when it was opened, this reads nothing. Otherwise it is
    /// [`view`](Self::view).
    pub fn current(&self) -> Result<View> {
        let writer = self.writer.as_ref().and_then(Weak::upgrade);
        writer.and_then(|writer| writer.latest()).map_or_else(|| self.view(), Ok)
    }

    /// Checks every byte. Damage is in the status, not an error.
    pub fn status(&self) -> Result<Status> {
        let (view, Notes { tip, checkpoints, savepoints, rewinds, blobs, .. }) =
            self.check(Depth::Whole)?;
        let meta = unless_damaged(Meta::read(&self.session))?;
        Ok(Status { view, tip, checkpoints, savepoints, rewinds, blobs, meta })
    }

    /// The last offset: zero for an empty or absent journal, and an error for a damaged one.
    pub fn high_watermark(&self) -> Result<Offset> {
        match self.view() {
            Err(Error::SessionNotFound { .. }) => Ok(Offset::ZERO),
            view => Ok(view?.last_offset()),
        }
    }

    /// Streams the records in `range`. See [`View::records`].
    pub fn records(&self, range: impl RangeBounds<Offset>) -> Result<Records> {
        Ok(self.survey(Depth::Tail)?.records(range))
    }

    /// All the records in `range`, or an error and none of them.
    pub fn read_all(&self, range: impl RangeBounds<Offset>) -> Result<Vec<Record>> {
        self.records(range)?.collect()
    }

    /// Follows the journal from the record at `from`, which need not exist yet. It fails if the
    /// session is absent, or its end is damaged.
    pub fn follow(&self, from: Offset) -> Result<Follower> {
        Ok(self.survey(Depth::Glance)?.follow(from))
    }

    /// Streams whatever can still be read in the session, past any damage. It is for rescuing records,
    /// as `journal_checkpoint::salvage` does, and checks nothing of their order.
    pub fn raw_scan(&self) -> Result<RawScan> {
        RawScan::new(&self.session)
    }

    /// Whether [`Store::remove`](crate::Store::remove) would find something to remove: a session, or
    /// what is left of a creation that died early.
    pub fn is_removable(&self) -> Result<bool> {
        self.session.is_removable()
    }

    /// Where the session really is, if its name in the base is a symbolic link.
    pub fn link_target(&self) -> Result<Option<PathBuf>> {
        self.session.link_target()
    }

    /// The files beside the segments that look like copies of one, such as a sync tool makes in a
    /// conflict, by their paths within the session. They are never read, but may hold records.
    pub fn stray_segments(&self) -> Result<Vec<String>> {
        // macOS keeps a file's attributes in `._NAME` on volumes that have no room for them.
        let is_stray = |name: &String| {
            name.contains("jsonl")
                && segment_number(replaced_by(name).unwrap_or(name)).is_none()
                && !name.starts_with("._")
        };
        let mut names = unless_damaged(self.session.list(SEGMENTS))?;
        names.retain(is_stray);
        names.sort_unstable();
        Ok(names.iter().map(|name| format!("{SEGMENTS}/{name}")).collect())
    }

    /// Returns false only if the session certainly has no snapshot. It reads no record.
    pub fn may_have_snapshots(&self) -> bool {
        !self.session.list(SNAPSHOTS).is_ok_and(|names| names.is_empty())
    }

    /// The size of a snapshot, if the session has it. This neither reads nor checks its content.
    pub fn snapshot_len(&self, file: &SnapshotRef) -> Result<Option<u64>> {
        if self.session.backend.is_some() {
            return Ok(self
                .session
                .objects(Some(&file.to_string()))?
                .pop()
                .map(|object| object.bytes));
        }
        let stat = self.session.stat(&self.session.join(&file.to_string()))?;
        Ok(stat.filter(|stat| stat.kind == Kind::File).map(|stat| stat.len))
    }

    /// Reads a snapshot. The caller must check the bytes against [`SnapshotRef::hash`]. It fails only
    /// if the session is absent or can't be read.
    pub fn snapshot(&self, file: &SnapshotRef) -> Result<SnapshotFile> {
        let session = &self.session;
        if let Some(backend) = &session.backend {
            let Some(mut parts) = self.parts(backend, &file.to_string())? else {
                return Ok(SnapshotFile::Missing);
            };
            if parts.object.bytes > SnapshotRef::MAX_BYTES as u64 {
                return Ok(SnapshotFile::TooLarge);
            }
            let mut bytes = vec![0; parts.object.bytes as usize];
            session.bytes_read.fetch_add(parts.object.bytes, Ordering::Relaxed);
            let is_gone = parts.fill(&mut bytes)? < bytes.len() && parts.is_gone()?;
            return Ok(if is_gone { SnapshotFile::Missing } else { SnapshotFile::Bytes(bytes) });
        }
        if session.stat(&session.join(SNAPSHOTS))?.is_some_and(|stat| stat.kind != Kind::Dir) {
            return Ok(SnapshotFile::NotRegular);
        }
        Ok(match session.read(&session.join(&file.to_string()), SnapshotRef::MAX_BYTES)? {
            Contents::Bytes(bytes) => SnapshotFile::Bytes(bytes),
            Contents::Missing => session.require().map(|()| SnapshotFile::Missing)?,
            Contents::NotRegular => SnapshotFile::NotRegular,
            Contents::TooLarge => SnapshotFile::TooLarge,
        })
    }
}
