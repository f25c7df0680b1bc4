//! Starting a writer: creating what is absent, and mending what a crash left.
//!
//! The last writer may have died at any point, so nothing that is found is taken to be durable.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use journal_core::now_micros;

use super::commit::Commit;
use super::log::{Settings, adopt};
use super::state::Output;
use super::writer::Writer;
use crate::disk::{DiskFile, Open};
use crate::error::IoContext;
use crate::head::HeadFile;
use crate::lock::{Lock, Purpose};
use crate::read::{Survey, survey};
use crate::session_dir::{FLOCK, META, Permissions, SEGMENTS, SessionDir, TORN};
use crate::{Chain, Depth, Error, Meta, Options, Result, State};

const COPY_BYTES: usize = 1 << 20;

/// The `meta.json` that these options give a new session.
pub(crate) fn new_meta(session: &SessionDir, options: &Options) -> Result<Meta> {
    let chained = match (options.chain, session.seal.is_some()) {
        (Chain::Required, false) => return Err(Error::ChainRequired(session.id.clone())),
        (Chain::Plain, _) => false,
        (Chain::Auto | Chain::Required, sealed) => sealed,
    };
    options.new_meta(chained)
}

/// Surveys the tail, and refuses a journal that these options can't write to.
fn admit(session: &Arc<SessionDir>, options: &Options) -> Result<Survey> {
    let survey = survey(session, if options.is_brief { Depth::Glance } else { Depth::Tail })?;
    survey.view().intact()?;
    if options.chain == Chain::Required && !survey.layout.mode.is_chained() {
        return Err(Error::Unchained(session.id.clone()));
    }
    Ok(survey)
}

/// Takes the lock and gets the session ready for appends. Its directory exists.
pub(crate) fn start(session: &Arc<SessionDir>, options: &Options) -> Result<Arc<Writer>> {
    // A session that is refused is left exactly as it was, without even a new lock file.
    let is_first_writer = session.stat(&session.join(FLOCK))?.is_none() && session.exists()?;
    let early = is_first_writer.then(|| admit(session, options)).transpose()?;
    let permissions = options.permissions(Meta::read(session)?.as_ref());
    let acquire = if options.is_brief { Lock::try_acquire } else { Lock::acquire };
    let mut lock = acquire(session, permissions, options.waive_lock)?;

    // meta.json goes first: a HEAD with a `tip_hash` but no flag beside it would be damage.
    if !session.exists()? {
        if !options.create {
            return Err(session.not_found());
        }
        let meta = new_meta(session, options)?;
        session.replace(&session.join(META), meta.json().text().as_bytes(), permissions)?;
    }
    let survey = match early {
        Some(survey) if survey.is_current()? => survey,
        _ => admit(session, options)?,
    };
    if !options.is_brief {
        lock.announce(Purpose::Writing, permissions);
    }
    // This syncs the session directory, which makes durable any rename that the last writer left.
    session.ensure_subdir(SEGMENTS, permissions)?;
    mend(session, &survey, permissions)?;

    let Survey { layout, scan, .. } = &survey;
    // Packing ends a segment.
    let newest = layout.last.max(scan.end.segment + u32::from(layout.is_live_packed));
    let end = if newest > scan.end.segment { scan.end.enter(newest) } else { scan.end };
    let path = session.segment(end.segment);
    let file = session.disk.open(&path, Open::Create(permissions.file)).context("open", &path)?;
    let segment = adopt(session, file, path)?;

    let stored_cap = layout.head.as_ref().and_then(HeadFile::segment_cap);
    let segment_cap = options.segment_cap.or(stored_cap).unwrap_or(Options::DEFAULT_SEGMENT_CAP);
    let schema_version = options.schema_version.clone();
    let head = match &layout.head {
        Some(head) if head.anchors() || !layout.mode.is_chained() => head.clone(),
        unusable => {
            // A chain with records and no HEAD is damage, so HEAD comes before the first record.
            let head = HeadFile::at(&end, segment_cap, &schema_version, unusable.as_ref());
            head.write(session, permissions)?;
            head
        }
    };
    let mode = layout.mode.clone();
    let (session, found) = (session.clone(), survey.view().without_damage());
    let settings = Settings {
        session,
        found,
        mode,
        permissions,
        segment_cap,
        schema_version,
        checks_rewinds: options.checks_rewinds,
        is_brief: options.is_brief,
    };
    Ok(Writer::new(settings, Commit::new(end, Output::Segment(segment)), lock, head))
}

/// Makes the end of the journal durable as it was found, less a torn tail.
///
/// A segment that looks clean or empty is synced too, since the last writer may have cut it and
/// died. If that cut were lost in a crash, the old bytes would mix with ours into a bad line.
fn mend(session: &SessionDir, survey: &Survey, permissions: Permissions) -> Result<()> {
    let layout = &survey.layout;
    // A packed segment was durable before its plain file was removed.
    let first =
        layout.live.map_or(layout.first, |(live, _)| live + u32::from(layout.is_live_packed));
    for segment in first..=layout.last {
        let path = session.segment(segment);
        let file = match layout.live {
            Some((live, len)) if live == segment && survey.unanchored < len => {
                rewrite_tail(session, survey, (segment, len), permissions)?
            }
            _ => session.disk.open(&path, Open::Read).context("open", &path)?,
        };
        file.sync().context("sync", &path)?;
    }
    Ok(())
}

/// Sets a torn tail aside, and writes the records above `HEAD` again. Returns the segment.
fn rewrite_tail(
    session: &SessionDir,
    survey: &Survey,
    (segment, len): (u32, u64),
    permissions: Permissions,
) -> Result<Box<dyn DiskFile>> {
    let (unanchored, end) = (survey.unanchored, survey.scan.end.byte);
    let path = session.segment(segment);
    let file = session.disk.open(&path, Open::Write).context("open", &path)?;
    if survey.view().state() == State::Torn {
        let name = format!("{segment:06}-{end}-{}.bin", now_micros());
        let aside = session.ensure_subdir(TORN, permissions)?.join(name);
        let saved = session.write_beside(&aside, permissions, |copy| {
            // Zeros are left as a hole, so that a sparse tail doesn't fill the disk.
            each_block(&*file, end..len, |block, at| {
                match block.iter().fold(0, |any, byte| any | byte) {
                    0 => Ok(()),
                    _ => copy.put(block, at - end),
                }
            })?;
            copy.set_len(len - end)
        })?;
        saved.replace_durably(&aside)?;
        file.set_len(end).context("cut", &path)?;
        tracing::warn!(
            "session {} ended in an unfinished write; its {} bytes are now in {}",
            session.id,
            len - end,
            aside.display()
        );
    }
    write_again(&*file, unanchored..end).context("write", &path)?;
    Ok(file)
}

/// After a failed sync, Linux keeps the pages readable but marks them clean, and a later sync
/// succeeds without writing them. Writing them again makes the next sync mean something.
pub(crate) fn write_again(file: &(dyn DiskFile + 'static), bytes: Range<u64>) -> io::Result<()> {
    each_block(file, bytes, |block, at| file.put(block, at))
}

fn each_block(
    file: &(dyn DiskFile + 'static),
    bytes: Range<u64>,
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
