//! Archiving one transcript into a given session: opening or creating the session, running the import,
//! and remembering how far the file has been read.

use std::collections::BTreeSet;

use journal_core::{AgentEvent, Digest, Offset, SessionId};
use journal_fs::{Depth, Draft, Journal, Reader, Store, quarantine_names};
use journal_transcript::Sources;

use super::cache::{ArchiveCache, FOLLOWED_KEY, TrackedFile, followed_files, same_file_name};
use super::health::TrackedSession;
use super::job::Job;
use super::policy::ArchivePolicy;
use super::resume::{self, Resume};
use super::settings::Settings;
use super::{packing, repair};
use crate::error::{Error, Result};
use crate::import::driver::{self, Imported, Start};
use crate::import::{OnMismatch, Source};
use crate::input::{Input, OPENING_BYTES, Opening, Transcript};
use crate::report::Reporter;
use crate::session::{Notes, notes};

/// How a transcript differed from what its session had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// It had something new.
    Added,
    /// It had other lines in place of stored ones.
    Rewritten,
}

/// A job whose transcript is in a session.
pub(super) struct Done {
    pub session: TrackedSession,
    pub file: TrackedFile,
    pub change: Change,
    /// Whether its session has taken the place of a damaged session.
    pub is_mended: bool,
}

/// Imports a job's transcript into `session`, which must have been checked. With `takes_over`, the
/// transcript may be a new version of a file that is gone. The result is `None` if the session is absent, and is
/// noted as removed.
///
/// An idle session is packed at once, while it is still in the page cache. A failure to pack it shows
/// at the end of the run, which tries again.
pub(super) fn run(
    job: &Job,
    settings: &Settings,
    mut session: TrackedSession,
    takes_over: bool,
    reporter: &mut Reporter<'_>,
) -> Result<Option<Done>> {
    let (store, id) = (&settings.store, session.reader.id().clone());
    // A file that can't be read is refused before a session is created for it.
    let resume = resume_point(job, &session.cache);
    let transcript = resume.is_none().then(|| read_from_start(job, reporter)).transpose()?;
    let opening = transcript.as_ref().map(|it| Opening::of(it, None)).transpose()?.flatten();
    let source = job.source(opening.as_ref().unwrap_or(&job.opening));
    let predecessors = predecessors(job, store, &id);
    let title = predecessors.iter().rev().find_map(title_given_by_person);
    // A transcript that takes another name than its own may be a copy of the one that has that name.
    let namesake = (id != job.preferred_id).then(|| store.reader(&job.preferred_id)).transpose()?;
    let protection = |session: &Reader| ArchiveCache::of(session).protection_of(session);
    let is_masked = predecessors.iter().chain(&namesake).any(|it| protection(it).is_masked);
    let options =
        settings.importer.options_for(store, &id, &source, title.as_deref(), is_masked)?;
    let options = options.meta(FOLLOWED_KEY, followed_files(&[job.tracked_file()]));

    let attempt = Attempt { job, settings, source, transcript, resume, takes_over };
    // A new session is made as a draft, so that only its final form is written to the disk.
    let (file, change) = match store.draft(&id, options.clone()) {
        Err(journal_fs::Error::SessionExists { .. }) => {
            // If the session has just been removed, it must not be made anew here.
            let journal = store.open(&id, options.create(session.cache.files.is_empty()))?;
            let imported = attempt.import(&journal, &mut session.cache, reporter)?;
            let view = journal.latest()?;
            journal.close()?;
            if settings.packs {
                let _ = packing::pack_if_idle(settings, &id, Depth::Tail);
            }
            session.save_as_checked(&view);
            imported
        }
        // The note is made before the session is deleted, so a removal at this very moment shows too.
        Ok(_) if store.is_removed(&id)? => return Ok(None),
        draft => {
            let draft = draft?;
            if let Some(redacted) = predecessors.iter().find(|it| protection(it).is_redacted) {
                let (session, why) = (redacted.id().clone(), "this file is another version of it");
                return Err(Error::Redacted { session, why });
            }
            let erased = BTreeSet::from_iter(predecessors.iter().flat_map(repair::erasures));
            session.cache = ArchiveCache { erased, ..ArchiveCache::default() };
            attempt.import_and_publish(draft, &mut session.cache, reporter)?
        }
    };
    Ok(Some(Done { session, file, change, is_mended: false }))
}

/// One try at importing a job's transcript into a session.
struct Attempt<'a> {
    job: &'a Job,
    settings: &'a Settings,
    source: Source<'a>,
    /// The transcript from its start, if it has been opened.
    transcript: Option<Transcript<'static>>,
    resume: Option<(usize, Resume)>,
    takes_over: bool,
}

impl Attempt<'_> {
    /// Like [`import`](Self::import), for a new session. The lines before a failure are published too.
    fn import_and_publish(
        self,
        draft: Draft,
        cache: &mut ArchiveCache,
        reporter: &mut Reporter<'_>,
    ) -> Result<(TrackedFile, Change)> {
        let (erased, settings) = (cache.erased.clone(), self.settings);
        let imported = self.import(&draft, cache, reporter);
        // A session must start with a line, so the erasures are recorded last.
        if !erased.is_empty() && draft.last_offset() > Offset::ZERO {
            let hashes = erased.iter().filter_map(|hash| Digest::from_hex(hash));
            draft.append_many(hashes.map(|hash| AgentEvent::blob_erased(&hash)))?;
            cache.last_offset = draft.last_offset();
        }
        let imported = imported.and_then(|imported| {
            let view = draft.latest()?;
            draft.close()?;
            if settings.packs {
                packing::pack_draft_if_idle(settings, &draft, &view);
            }
            // The cache appears together with the session.
            let mut staged = TrackedSession { reader: Reader::clone(&draft), cache: cache.clone() };
            staged.save_as_checked(&view);
            *cache = staged.cache;
            Ok(imported)
        });
        match draft.publish() {
            Err(taken @ journal_fs::Error::SessionExists { .. }) => Err(taken.into()),
            published => imported.and_then(|imported| Ok(published.map(|()| imported)?)),
        }
    }

    /// Gives `journal` what it lacks of the transcript, and notes in `cache` how far the file has been
    /// read. Returns what is remembered of the file, and how it had changed.
    fn import(
        self,
        journal: &Journal,
        cache: &mut ArchiveCache,
        reporter: &mut Reporter<'_>,
    ) -> Result<(TrackedFile, Change)> {
        let Self { job, settings: Settings { store, importer, .. }, ref source, .. } = self;
        let before = cache.files.extract_if(.., |file| file.path == job.found.key).next();
        let mut state = resume::state_for(journal, source.opening.format);
        if journal.last_offset() == Offset::ZERO {
            state.sources.erased = cache.erased.clone();
        }
        let mut writer = importer.writer(store, journal, &mut state)?;
        let sources = writer.sources();
        let rewrites_before = sources.rewrites();
        let on_mismatch = match before.as_ref().filter(|before| !before.is_copy) {
            Some(before) => OnMismatch::Replace(before.file),
            None if self.takes_over => take_over(&job.name, sources, &mut cache.files),
            None => OnMismatch::AllowShorter,
        };
        let (mut transcript, start) = match (self.transcript, self.resume) {
            (Some(transcript), _) => (transcript, Start::Compare(on_mismatch)),
            (_, Some((file, resume)))
                if (file, resume.last_line) == (sources.newest_file(), sources.last_line) =>
            {
                let input = Input::open_at(&job.found.path, resume.position)?;
                (Transcript::open(input, 0, reporter)?, Start::Resume)
            }
            _ => (read_from_start(job, reporter)?, Start::Compare(on_mismatch)),
        };

        let (found, before) = (&job.found, before.as_ref());
        let policy = ArchivePolicy { found, name: &job.name, before, others: &cache.files };
        let Imported { outcome, placement, is_copy, side_files } =
            driver::import(store, &mut writer, source, &mut transcript, start, &policy, reporter)?;
        let is_renamed = policy.is_renamed() && before.is_some_and(|before| !before.is_stale);

        cache.protect(writer.protection);
        let may_resume = !placement.is_shorter && !cache.protection.is_any();
        let position = transcript.resume_position().filter(|_| may_resume);
        let mut file = TrackedFile {
            file: placement.file,
            is_copy,
            is_shorter: placement.is_shorter,
            resume: position.and_then(|position| Resume::new(position, state.sources.last_line)),
            ..job.tracked_file()
        };
        file.add_side_files(side_files.without_failures(&found.side_files));
        for (path, error) in side_files.failures {
            reporter.fail(&path, error);
        }
        // The session follows the file that added to it last, and any others with the same lines are copies.
        cache.files.retain(|other| other.file != file.file || other.exists());
        for twin in cache.files.iter_mut().filter(|other| other.file == file.file) {
            twin.is_copy |= !is_copy;
        }
        cache.insert(file.clone());
        (cache.last_offset, cache.erased) = (outcome.last_offset, state.sources.erased.clone());

        journal.sync()?;
        cache.update_meta(journal)?;
        if file.resume.is_some() {
            resume::save_state(journal, &state)?;
        }
        let change = if state.sources.rewrites() > rewrites_before {
            Change::Rewritten
        } else if outcome.appended > 0 || is_renamed {
            Change::Added
        } else {
            Change::None
        };
        Ok((file, change))
    }
}

/// Lets the transcript with this `name` replace the stored file of the same name, unless the session
/// follows another file of that name which is still there. The files that it replaces leave `tracked`.
fn take_over(name: &str, sources: &Sources, tracked: &mut Vec<TrackedFile>) -> OnMismatch {
    let is_rival = |other: &TrackedFile| !other.is_copy && same_file_name(name, &other.name);
    let has_same_name = |file: &usize| {
        sources.files[*file].name.as_ref().is_some_and(|stored| same_file_name(name, stored))
    };
    match sources.current_files().find(has_same_name) {
        Some(file) if !tracked.iter().any(|other| is_rival(other) && other.exists()) => {
            tracked.retain(|other| !is_rival(other));
            OnMismatch::Replace(file)
        }
        _ => OnMismatch::AllowShorter,
    }
}

fn read_from_start(job: &Job, reporter: &mut Reporter<'_>) -> Result<Transcript<'static>> {
    Transcript::open(Input::open(&job.found.path)?, OPENING_BYTES, reporter)
}

/// The file's number in its session, and where it can be read on from, if it has done nothing but grow.
fn resume_point(job: &Job, cache: &ArchiveCache) -> Option<(usize, Resume)> {
    let before = cache.file(&job.found.key).filter(|file| !file.is_stale)?;
    let (resume, then, now) = (before.resume?, before.stamp, job.found.stamp);
    let has_grown = || then.bytes < now.bytes && resume.position.is_in(&job.found.path);
    (then == now || has_grown()).then_some((before.file, resume))
}

/// The sessions that have held this transcript under another name: the live session, and those that
/// were damaged. A new session keeps the title and the erasures that a person gave them.
fn predecessors(job: &Job, store: &Store, session: &SessionId) -> Vec<Reader> {
    let existing = |id: SessionId| store.reader(id).ok().filter(|it| it.exists().unwrap_or(false));
    let live = job.live_session().cloned().and_then(existing);
    live.into_iter().chain(quarantine_names(session).map_while(existing)).collect()
}

fn title_given_by_person(session: &Reader) -> Option<String> {
    notes::title(session).filter(|_| !Notes::of(session).titled)
}
