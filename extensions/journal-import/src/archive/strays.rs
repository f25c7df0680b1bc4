//! Storing the files of a side folder whose transcript has been deleted or moved.

use journal_core::SessionId;
use journal_transcript::Format;

use super::cache::{ArchiveCache, TrackedFile};
use super::find::FoundFile;
use super::health::{Health, TrackedSession};
use super::index::Index;
use super::resume;
use super::settings::Settings;
use super::tally::Tally;
use crate::error::Result;
use crate::import::side_files::{self, Precedence};
use crate::report::Reporter;
use crate::tools::{SideFile, paths, session_names};

/// Gives the files of a stray side folder to the session of its transcript, if the store has that session.
pub(super) fn store(
    stray: &FoundFile,
    settings: &Settings,
    index: &mut Index,
    tally: &mut Tally<'_>,
) -> Result<()> {
    let previous = index.get(&stray.key);
    let by_name = || session_names::from_tool_id(&paths::stem(&stray.path));
    let session = previous.map(|(session, _)| session.clone()).or_else(by_name);
    // A faulty session has its failure already.
    let is_sound = |id: &SessionId| index.sessions.get(id).is_some_and(Option::is_some);
    let Some(session) = session.filter(is_sound) else { return Ok(()) };
    // The walk has counted the side files as files that are no transcripts.
    tally.counts.skipped = tally.counts.skipped.saturating_sub(stray.side_files.len() as u64);
    if previous.is_some_and(|(_, file)| stray.side_files.iter().all(|it| file.has_side_file(it))) {
        return Ok(());
    }
    match store_in(&session, stray, settings, tally) {
        Ok(cache) => index.update(&session, cache),
        Err(error) => tally.fail(&stray.path.with_extension(""), error),
    }
    tally.go_on()
}

/// Stores the side files that have changed, and returns the session's new cache.
fn store_in(
    id: &SessionId,
    stray: &FoundFile,
    Settings { store, importer, .. }: &Settings,
    tally: &mut Tally<'_>,
) -> Result<ArchiveCache> {
    let mut session = TrackedSession::load(store.reader(id)?);
    if let Health::Damaged(error) = session.check(false)? {
        return Err(error);
    }
    let mut file = session.cache.file(&stray.key).cloned().unwrap_or_else(|| TrackedFile {
        path: stray.key.clone(),
        name: paths::name_in_home(Format::Claude, &stray.path),
        preferred_id: paths::stem(&stray.path),
        is_copy: true,
        ..TrackedFile::default()
    });
    let journal = store.open(id, importer.options.clone().create(false))?;
    let mut state = resume::state_for(&journal, Format::Claude);
    let mut writer = importer.writer(store, &journal, &mut state)?;
    let precedence = if file.is_copy { Precedence::IfGrown } else { Precedence::UnlessShorter };
    let if_changed = |side_file: &SideFile| (!file.has_side_file(side_file)).then_some(precedence);
    let reporter = &mut Reporter::new(tally.sink);
    let stored = side_files::store_all(&mut writer, &stray.side_files, if_changed, reporter);
    session.cache.protect(writer.protection);
    let view = journal.latest()?;
    session.cache.last_offset = view.last_offset();
    journal.close()?;

    file.add_side_files(stored.without_failures(&stray.side_files));
    session.cache.insert(file);
    session.save_as_checked(&view);
    tally.counts.imported += u64::from(stored.count > 0);
    for (path, error) in stored.failures {
        tally.fail(&path, error);
    }
    Ok(session.cache)
}
