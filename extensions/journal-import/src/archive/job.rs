//! Archiving one transcript into a given session: opening or creating the session, running the import,
//! and remembering how far the file has been read.

use std::collections::BTreeSet;
use std::path::Path;

use journal_core::{AgentEvent, Digest, Offset, SessionId};
use journal_fs::{Depth, Draft, Journal, Parent, Reader, Relation, Store, quarantine_names};
use journal_transcript::Sources;

use super::cache::{ArchiveCache, FOLLOWED_KEY, TrackedFile, followed_files, same_file_name};
use super::find::FoundFile;
use super::health::TrackedSession;
use super::index::Index;
use super::policy::ArchivePolicy;
use super::resume::{self, Resume};
use super::{packing, repair};
use crate::error::Result;
use crate::import::driver::{self, Imported, Start};
use crate::import::{Importer, OnMismatch, Source, Subagent};
use crate::input::{Input, OPENING_BYTES, Opening, Transcript};
use crate::report::Reporter;
use crate::session::{Notes, notes};
use crate::tools::{paths, session_names};

/// Nearly every transcript shows its tool and its id within this many bytes.
const GLANCE_BYTES: usize = 16 << 10;

/// What all the jobs of an archive work with.
#[derive(Debug)]
pub(super) struct Settings {
    pub store: Store,
    pub importer: Importer,
    /// Whether idle sessions are packed.
    pub packs: bool,
}

/// A transcript that is new or has changed.
#[derive(Debug)]
pub(super) struct Job {
    pub found: FoundFile,
    pub opening: Opening,
    /// The name that its session has, unless another transcript has taken that name.
    pub preferred_id: SessionId,
    /// Its path in the tool's folder.
    pub name: String,
    /// The session that its path shows it to belong to. That is a subagent's parent, or the session of
    /// the live transcript if the tool has set this transcript aside.
    parent: Option<Parent>,
    /// Its session, and how it was, if it has been archived before.
    pub previous: Option<(SessionId, TrackedFile)>,
}

/// What became of a job.
pub(super) struct Done {
    pub session: TrackedSession,
    pub file: TrackedFile,
    /// Whether the transcript had something new.
    pub is_new: bool,
    /// Whether its session has taken the place of a damaged session.
    pub is_mended: bool,
}

/// Reads as little of a file as shows what it is. The result is `None` if the first line is still being
/// written.
pub(super) fn glance(found: &FoundFile) -> Result<Option<Opening>> {
    let read = |input, bytes| {
        Opening::of(&Transcript::open(input, bytes, &mut Reporter::default())?, None)
    };
    match read(Input::open(&found.path)?.unpacked_and_checked()?, GLANCE_BYTES) {
        Ok(Some(opening)) if opening.heading.id.is_some() => Ok(Some(opening)),
        _ => read(Input::open(&found.path)?, OPENING_BYTES),
    }
}

impl Job {
    /// A subagent is named for its parent's session, so `index` must have that session by now.
    pub fn new(found: FoundFile, opening: Opening, index: &Index) -> Result<Self> {
        let Opening { format, heading } = &opening;
        let owner = found.owner.as_ref().and_then(|(key, name)| Some((index.get(key)?, name)));
        let (preferred_id, mut name, parent) = if let Some(((parent, file), in_folder)) = owner {
            let subagent = Subagent::new(parent, &file.name, in_folder)?;
            (subagent.session, subagent.name, Some(subagent.parent))
        } else if let Some((live_path, label)) = paths::set_aside(&found.path) {
            let live = session_names::for_transcript(*format, &live_path, heading)?;
            let parent = Parent::new(&live, Offset::ZERO, Relation::Fork);
            let name = paths::name_in_home(*format, &found.path);
            (session_names::for_child(&live, &label)?, name, Some(parent))
        } else {
            let id = session_names::for_transcript(*format, &found.path, heading)?;
            (id, paths::name_in_home(*format, &found.path), None)
        };
        // A path may come to hold another conversation altogether. Version 0.1.0 gave a transcript that
        // was set aside the name of the live transcript.
        let ids = [Some(&preferred_id), live_session(parent.as_ref())];
        let is_same =
            |file: &TrackedFile| ids.iter().flatten().any(|id| id.as_str() == file.preferred_id);
        let previous = index.get(&found.key).filter(|(_, file)| is_same(file)).cloned();
        // The path by which the file was reached this time may not show the tool's layout.
        if let Some((_, file)) =
            previous.as_ref().filter(|it| Path::new(&it.1.name).ends_with(&name))
        {
            name = file.name.clone();
        }
        Ok(Self { found, opening, preferred_id, name, parent, previous })
    }

    /// What is to be remembered of the transcript, as far as that is known before the import.
    pub fn tracked_file(&self) -> TrackedFile {
        let earlier_id = self.previous.as_ref().map(|(_, file)| file.preferred_id.clone());
        TrackedFile {
            path: self.found.key.clone(),
            name: self.name.clone(),
            preferred_id: earlier_id.unwrap_or_else(|| self.preferred_id.to_string()),
            stamp: self.found.stamp,
            title: self.found.title.clone(),
            ..TrackedFile::default()
        }
    }

    /// Imports into `session`, which must have been checked. With `takes_over`, the transcript may be a
    /// new version of a file that is gone.
    ///
    /// An idle session is packed at once, while it is still in the page cache. A failure to pack it shows
    /// at the end of the run, which tries again.
    pub fn run(
        &self,
        settings: &Settings,
        mut session: TrackedSession,
        takes_over: bool,
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        let (store, id) = (&settings.store, session.reader.id().clone());
        // A file that can't be read is refused before a session is created for it.
        let resume = self.resume_point(&session.cache);
        let transcript = resume.is_none().then(|| self.read_from_start(reporter)).transpose()?;
        let opening = transcript.as_ref().map(|it| Opening::of(it, None)).transpose()?.flatten();
        let source = self.source(opening.as_ref().unwrap_or(&self.opening));
        let predecessors = self.predecessors(store, &id);
        let title = predecessors.iter().rev().find_map(title_given_by_person);
        let options = settings.importer.options_for(&id, &source, title.as_deref());
        let options = options.meta(FOLLOWED_KEY, followed_files(&[self.tracked_file()]));

        let attempt = Attempt { job: self, settings, source, transcript, resume, takes_over };
        // A new session is made as a draft, so that only its final form is written to the disk.
        let (file, is_new) = match store.draft(&id, options.clone()) {
            Err(journal_fs::Error::SessionExists { .. }) => {
                let journal = store.open(&id, options)?;
                let imported = attempt.import(&journal, &mut session.cache, reporter)?;
                journal.close()?;
                if settings.packs {
                    let _ = packing::pack_if_idle(store, &id, Depth::Tail);
                }
                imported
            }
            draft => {
                let draft = draft?;
                let erased = BTreeSet::from_iter(predecessors.iter().flat_map(repair::erasures));
                session.cache = ArchiveCache { erased, ..ArchiveCache::default() };
                attempt.import_and_publish(draft, &mut session.cache, reporter)?
            }
        };
        session.save_as_checked();
        Ok(Done { session, file, is_new, is_mended: false })
    }

    fn source<'a>(&'a self, opening: &'a Opening) -> Source<'a> {
        Source {
            opening,
            path: Some(&self.found.path),
            name: Some(&self.name),
            parent: self.parent.clone(),
            title: self.found.title.as_ref(),
            // A subagent's results are saved in its parent's folder.
            side_files: self.found.owner.is_none().then_some(&self.found.side_files),
        }
    }

    fn read_from_start(&self, reporter: &mut Reporter<'_>) -> Result<Transcript<'static>> {
        Transcript::open(Input::open(&self.found.path)?, OPENING_BYTES, reporter)
    }

    /// The file's number in its session, and where it can be read on from, if it has done nothing but grow.
    fn resume_point(&self, cache: &ArchiveCache) -> Option<(usize, Resume)> {
        let before = cache.file(&self.found.key).filter(|file| !file.is_stale)?;
        let (resume, then, now) = (before.resume?, before.stamp, self.found.stamp);
        let has_grown = || then.bytes < now.bytes && resume.position.is_in(&self.found.path);
        (then == now || has_grown()).then_some((before.file, resume))
    }

    /// The sessions that have held this transcript under another name: the live session, and those that
    /// were damaged. A new session keeps the title and the erasures that a person gave them.
    fn predecessors(&self, store: &Store, session: &SessionId) -> Vec<Reader> {
        let existing =
            |id: SessionId| store.reader(id).ok().filter(|it| it.exists().unwrap_or(false));
        let live = live_session(self.parent.as_ref()).cloned().and_then(existing);
        live.into_iter().chain(quarantine_names(session).map_while(existing)).collect()
    }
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
    ) -> Result<(TrackedFile, bool)> {
        let (erased, packs) = (cache.erased.clone(), self.settings.packs);
        let imported = self.import(&draft, cache, reporter);
        // A session must start with a line, so the erasures are recorded last.
        if !erased.is_empty() && draft.last_offset() > Offset::ZERO {
            let hashes = erased.iter().filter_map(|hash| Digest::from_hex(hash));
            draft.append_many(hashes.map(|hash| AgentEvent::blob_erased(&hash)))?;
            cache.last_offset = draft.last_offset();
        }
        if packs && imported.is_ok() {
            packing::pack_draft_if_idle(&draft);
        }
        match draft.publish() {
            Err(taken @ journal_fs::Error::SessionExists { .. }) => Err(taken.into()),
            published => imported.and_then(|imported| Ok(published.map(|()| imported)?)),
        }
    }

    /// Gives `journal` what it lacks of the transcript, and notes in `cache` how far the file has been
    /// read. Returns what is remembered of the file, and whether it had anything new.
    fn import(
        self,
        journal: &Journal,
        cache: &mut ArchiveCache,
        reporter: &mut Reporter<'_>,
    ) -> Result<(TrackedFile, bool)> {
        let Self { job, settings: Settings { store, importer, .. }, ref source, .. } = self;
        let before = cache.files.extract_if(.., |file| file.path == job.found.key).next();
        let mut state = resume::state_for(journal, source.opening.format);
        if journal.last_offset() == Offset::ZERO {
            state.sources.erased = cache.erased.clone();
        }
        let mut writer = importer.writer(store, journal, &mut state)?;
        let sources = writer.sources();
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
            _ => (job.read_from_start(reporter)?, Start::Compare(on_mismatch)),
        };

        let (found, before) = (&job.found, before.as_ref());
        let policy = ArchivePolicy { found, name: &job.name, before, others: &cache.files };
        let Imported { outcome, placement, is_copy, side_files } =
            driver::import(store, &mut writer, source, &mut transcript, start, &policy, reporter)?;
        let is_renamed = policy.is_renamed() && before.is_some_and(|before| !before.is_stale);

        let position = transcript.resume_position().filter(|_| !placement.is_shorter);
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
        Ok((file, outcome.appended > 0 || is_renamed))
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

/// The session of the live transcript, if a job with this `parent` is for one that was set aside.
fn live_session(parent: Option<&Parent>) -> Option<&SessionId> {
    parent.filter(|parent| parent.relation == Relation::Fork).map(|parent| &parent.session_id)
}

fn title_given_by_person(session: &Reader) -> Option<String> {
    notes::title(session).filter(|_| !Notes::of(session).titled)
}
