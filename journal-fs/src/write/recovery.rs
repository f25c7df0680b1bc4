//! Opening a session for writing: creating what is absent, and mending what a crash left.
//!
//! The last writer may have died at any point, so nothing that is found is taken to be durable.

use std::io;
use std::sync::Arc;

use journal_core::now_micros;

use super::commit::Commit;
use super::log::{Settings, adopt};
use super::writer::{Anchor, Writer};
use crate::disk::{DiskFile, Open};
use crate::error::Doing;
use crate::folder::{FLOCK, Folder, META, Modes, SEGMENTS, TORN};
use crate::head::HeadFile;
use crate::lock::Lock;
use crate::read::{Survey, survey};
use crate::{Access, Chain, Depth, Error, Meta, Options, Result, State};

const COPY_BYTES: usize = 1 << 20;

/// The modes for what is created in a session with this `meta.json`.
pub(crate) fn modes(options: &Options, meta: Option<&Meta>) -> Modes {
    match options.access {
        Access::Shared => Modes::SHARED,
        Access::Owner if meta.is_some_and(Meta::shared) => Modes::SHARED,
        Access::Owner | Access::Private => Modes::OWNER,
    }
}

/// The `meta.json` that these options give a new session.
pub(crate) fn new_meta(folder: &Folder, options: &Options) -> Result<Meta> {
    let chained = match (options.chain, folder.seal.is_some()) {
        (Chain::Required, false) => return Err(Error::ChainRequired(folder.id.clone())),
        (Chain::Plain, _) => false,
        (Chain::Auto | Chain::Required, sealed) => sealed,
    };
    Meta::new(options, chained)
}

/// Surveys the tail, and refuses a journal that these options can't write to.
fn admit(folder: &Arc<Folder>, options: &Options) -> Result<Survey> {
    let survey = survey(folder, Depth::Tail)?;
    survey.view().intact()?;
    if options.chain == Chain::Required && !survey.layout.mode.is_chained() {
        return Err(Error::Unchained(folder.id.clone()));
    }
    Ok(survey)
}

/// Takes the lock and gets the session ready for appends. Its directory exists.
pub(crate) fn start(folder: &Arc<Folder>, options: &Options) -> Result<Arc<Writer>> {
    // A session that is refused is left exactly as it was, without even a new lock file.
    if folder.stat(&folder.join(FLOCK))?.is_none() && folder.exists()? {
        admit(folder, options)?;
    }
    let modes = modes(options, Meta::read(folder)?.as_ref());
    let mut lock = Lock::acquire(folder, modes, options.waive_lock)?;

    // meta.json goes first: a HEAD with a `tip_hash` but no flag beside it would be damage.
    if !folder.exists()? {
        if !options.create {
            return Err(Error::SessionNotFound { path: folder.path.clone() });
        }
        let meta = new_meta(folder, options)?;
        folder.replace(&folder.join(META), meta.json().text().as_bytes(), modes)?;
    }
    let survey = admit(folder, options)?;
    lock.announce(modes);
    // This syncs the session directory, and so any rename that the last writer did not.
    folder.ensure_subdir(SEGMENTS, modes)?;
    mend(folder, &survey, modes)?;

    let Survey { layout, scan, .. } = &survey;
    let end = if layout.last > scan.end.segment { scan.end.enter(layout.last) } else { scan.end };
    let path = folder.segment(end.segment);
    let file = folder.disk.open(&path, Open::Create(modes.file)).doing("open", &path)?;
    let segment = adopt(folder, file, path)?;

    let stored_cap = layout.head.as_ref().and_then(HeadFile::segment_cap);
    let segment_cap = options.segment_cap.or(stored_cap).unwrap_or(Options::DEFAULT_SEGMENT_CAP);
    let schema_version = options.schema_version.clone();
    let head = match &layout.head {
        Some(head) if head.anchors() || !layout.mode.is_chained() => head.clone(),
        unusable => {
            // A chain with records and no HEAD is damage, so HEAD comes before the first record.
            let head = HeadFile::at(&end, segment_cap, &schema_version, unusable.as_ref());
            head.write(folder, modes)?;
            head
        }
    };
    let mode = layout.mode.clone();
    let settings = Settings { folder: folder.clone(), mode, modes, segment_cap, schema_version };
    let anchor = Anchor { lock: Some(lock), head };
    Ok(Writer::new(settings, Commit::new(end, segment), survey.view().mended(), anchor))
}

/// Makes the end of the journal durable as it was found, less a torn tail.
///
/// A segment that looks clean or empty is synced too, since the last writer may have cut it and
/// died. If that cut were lost in a crash, the old bytes would mix with ours into a bad line.
fn mend(folder: &Folder, survey: &Survey, modes: Modes) -> Result<()> {
    let layout = &survey.layout;
    for segment in layout.live.map_or(layout.first, |(live, _)| live)..=layout.last {
        let path = folder.segment(segment);
        let file = match layout.live {
            Some((live, len)) if live == segment && survey.unanchored < len => {
                rewrite_tail(folder, survey, (segment, len), modes)?
            }
            _ => folder.disk.open(&path, Open::Read).doing("open", &path)?,
        };
        file.sync().doing("sync", &path)?;
    }
    Ok(())
}

/// Sets a torn tail aside, and writes the records above `HEAD` again. Returns the segment.
fn rewrite_tail(
    folder: &Folder,
    survey: &Survey,
    (segment, len): (u32, u64),
    modes: Modes,
) -> Result<Box<dyn DiskFile>> {
    let (unanchored, end) = (survey.unanchored, survey.scan.end.byte);
    let path = folder.segment(segment);
    let file = folder.disk.open(&path, Open::Write).doing("open", &path)?;
    if survey.view().state() == State::Torn {
        let name = format!("{segment:06}-{end}-{}.bin", now_micros());
        let aside = folder.ensure_subdir(TORN, modes)?.join(name);
        folder.replace_with(&aside, modes, |copy| {
            // Zeros are left as a hole, so that a sparse tail doesn't fill the disk.
            each_block(&*file, end..len, |block, at| {
                match block.iter().fold(0, |any, byte| any | byte) {
                    0 => Ok(()),
                    _ => copy.put(block, at - end),
                }
            })?;
            copy.set_len(len - end)
        })?;
        file.set_len(end).doing("cut", &path)?;
        tracing::warn!(
            "session {} ended in an unfinished write; its {} bytes are now in {}",
            folder.id,
            len - end,
            aside.display()
        );
    }
    // After a failed sync, Linux keeps the pages readable but marks them clean, and a later sync
    // succeeds without writing them. Writing them again makes the next sync mean something.
    each_block(&*file, unanchored..end, |block, at| file.put(block, at)).doing("write", &path)?;
    Ok(file)
}

fn each_block(
    file: &(dyn DiskFile + 'static),
    bytes: std::ops::Range<u64>,
    mut visit: impl FnMut(&[u8], u64) -> Result<(), (io::Error, usize)>,
) -> io::Result<()> {
    let size = |at: u64| (bytes.end - at).min(COPY_BYTES as u64) as usize;
    let mut block = vec![0; size(bytes.start)];
    for at in bytes.clone().step_by(COPY_BYTES) {
        let count = file.fill(&mut block[..size(at)], at)?;
        visit(&block[..count], at).map_err(|(error, _)| error)?;
    }
    Ok(())
}
