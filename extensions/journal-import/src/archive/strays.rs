//! Storing the files of a side folder whose transcript has been deleted or moved.

use journal_core::SessionId;
use journal_fs::{Options, Store};

use super::find::Found;
use super::health::{self, Health};
use super::index::Index;
use super::memory::{Entry, Memory};
use super::resume;
use super::workers::Workers;
use crate::error::Result;
use crate::import::blobs::Blobs;
use crate::import::feed::Feed;
use crate::import::transfer::Transfer;
use crate::report::warning::Reporter;
use crate::tools::names as layout;
use crate::tools::side_folder::Precedence;
use journal_transcript::Format;

/// Gives each of the `strays` to the session of its transcript, if the store has one.
pub(super) fn store_all(
    strays: &[Found],
    (store, options): (&Store, &Options),
    index: &mut Index,
    workers: &mut Workers<'_>,
) -> Result<()> {
    for stray in strays {
        let known = index.get(&stray.key);
        let by_name = || layout::session_name(&layout::stem(&stray.path));
        let session = known.map(|(session, _)| session.clone()).or_else(by_name);
        // A faulty session has its failure already.
        let is_sound = |it: &SessionId| index.sessions.get(it).is_some_and(Option::is_some);
        let Some(session) = session.filter(is_sound) else { continue };
        // The walk has counted them as files that are no transcripts.
        let skipped = &mut workers.counts.skipped;
        *skipped = skipped.saturating_sub(stray.side_files.len() as u64);
        if known.is_some_and(|(_, entry)| stray.has_side_files_of(entry)) {
            continue;
        }
        match store_one(stray, (store, options), &session, &mut Reporter::new(workers.sink)) {
            Ok((memory, is_new)) => {
                workers.counts.imported += u64::from(is_new);
                index.update(&session, memory);
            }
            Err(error) => workers.fail(&stray.path.with_extension(""), error),
        }
        workers.go_on()?;
    }
    Ok(())
}

/// Returns the session's new memory, and whether anything was stored.
fn store_one(
    stray: &Found,
    (store, options): (&Store, &Options),
    session: &SessionId,
    reporter: &mut Reporter<'_>,
) -> Result<(Memory, bool)> {
    let reader = store.reader(session)?;
    let mut memory = Memory::of(&reader);
    if let Health::Damaged(error) = health::check(&reader, &mut memory, false)? {
        return Err(error);
    }
    let mut entry = memory.entry(&stray.key).cloned().unwrap_or_else(|| Entry {
        path: stray.key.clone(),
        name: layout::name(Format::Claude, &stray.path),
        wanted: layout::stem(&stray.path),
        is_copy: true,
        ..Entry::default()
    });
    let journal = store.open(session, options.clone().create(false))?;
    let feed = resume::load_feed(&journal).unwrap_or_else(|| Feed::new(Format::Claude));
    let mut transfer = Transfer::new(store, journal, feed, &Blobs::default())?;
    let precedence = if entry.is_copy { Precedence::IfGrown } else { Precedence::UnlessShorter };
    for (file, stamp) in &stray.side_files {
        if entry.side_files.insert(file.name.clone(), *stamp) != Some(*stamp) {
            reporter.in_file(&file.path, |it| transfer.keep_side_file(file, precedence, it))?;
        }
    }
    let outcome = transfer.finish()?;
    memory.insert(entry);
    memory.last_offset = outcome.last_offset;
    health::save_as_checked(&reader, &mut memory);
    Ok((memory, outcome.appended > 0))
}
