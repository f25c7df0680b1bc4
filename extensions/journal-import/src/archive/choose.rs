//! Choosing the session for a transcript, and making room for it if that session is damaged.

use std::collections::BTreeSet;
use std::path::Path;

use journal_core::SessionId;
use journal_fs::Reader;

use super::attempt::{self, Change, Done};
use super::cache::{ArchiveCache, TrackedFile};
use super::health::{Health, TrackedSession};
use super::job::Job;
use super::settings::Settings;
use crate::error::{Conflict, Error, Result};
use crate::import::side_files;
use crate::input::{Input, Transcript};
use crate::report::Reporter;
use crate::session::compare::shared_lines;
use crate::session::{Notes, StoredSession};

/// What became of a job.
pub(super) enum Choice {
    Stored(Box<Done>),
    /// Its transcript is not wanted, since this session was removed.
    LeftOut(SessionId),
}

/// Finds each job its session.
pub(super) struct Chooser<'a> {
    pub settings: &'a Settings,
    /// The sessions in which this run has found something wrong.
    pub faulty: BTreeSet<SessionId>,
}

impl Chooser<'_> {
    /// Imports a transcript into the first of these sessions that takes it:
    ///
    /// 1. The session that has had it before.
    /// 2. One of `ID`, `ID.2`, `ID.3` and so on that it continues.
    /// 3. One of those whose own file had the same name and is gone, so that it was moved and rewritten.
    /// 4. A new session, under the first of those names that is free.
    ///
    /// A transcript that meets a name which is noted as removed may be the one that was removed. So it is
    /// left out unless step 1 or 2 finds it a session. So is one that meets a redacted session, which is a failure.
    pub fn run(&self, job: &Job, reporter: &mut Reporter<'_>) -> Result<Choice> {
        let store = &self.settings.store;
        let previous = job.previous.as_ref().map(|(session, _)| session.to_string());
        let numbered = (1_u64..).map(|number| match number {
            1 => job.preferred_id.to_string(),
            _ => format!("{}.{number}", job.preferred_id),
        });
        let others = numbered.filter(|name| Some(name) != previous.as_ref());
        let (mut names, mut differing) = (previous.clone().into_iter().chain(others), Vec::new());
        let (mut removed, mut redacted) = (None, None);
        loop {
            let session = store.reader(names.next().unwrap_or_default())?;
            let (exists, is_removed) = (session.exists()?, store.is_removed(session.id())?);
            removed = removed.or_else(|| is_removed.then(|| session.id().clone()));
            if !exists {
                if is_removed {
                    continue;
                } else if removed.is_some() || self.has_lost_its_owner(job)? {
                    return Ok(Choice::LeftOut(removed.unwrap_or_else(|| session.id().clone())));
                } else if let Some(session) = &redacted {
                    return Err(Error::differs_from_redacted(session));
                }
                for session in differing.drain(..) {
                    match self.try_session(job, &session, true, reporter) {
                        Err(Error::Conflict { .. }) => {}
                        choice => return choice,
                    }
                }
            }
            match self.try_session(job, &session, false, reporter) {
                Err(Error::Conflict { conflict: Conflict::LineDiffers { .. }, .. }) => {
                    differing.push(session.clone())
                }
                Err(
                    Error::Conflict { .. } | Error::Journal(journal_fs::Error::NameTaken { .. }),
                ) => {}
                choice => return choice,
            }
            if ArchiveCache::of(&session).protection_of(&session).is_redacted {
                redacted.get_or_insert_with(|| session.id().clone());
            }
        }
    }

    /// Whether the transcript belongs to a session that was removed, as its subagent or as a version that the tool
    /// has set aside.
    fn has_lost_its_owner(&self, job: &Job) -> Result<bool> {
        let (store, Some(owner)) = (&self.settings.store, job.owner()) else { return Ok(false) };
        Ok(store.is_removed(&owner)? && !store.reader(&owner)?.exists()?)
    }

    /// Imports into one session, or fails with a conflict if that is not the transcript's session. With
    /// `takes_over`, the transcript may be a new version of a file that is gone.
    fn try_session(
        &self,
        job: &Job,
        reader: &Reader,
        takes_over: bool,
        reporter: &mut Reporter<'_>,
    ) -> Result<Choice> {
        let id = reader.id();
        let other_file = || Error::Conflict { session: id.clone(), conflict: Conflict::OtherFile };
        let mut session = TrackedSession { reader: reader.clone(), cache: ArchiveCache::default() };
        let mut is_mended = false;
        if reader.exists()? {
            session.cache = ArchiveCache::of(reader);
            if !may_share(job, &session.cache) {
                return Err(other_file());
            }
            if let Health::Damaged(damage) = session.check(self.faulty.contains(id))? {
                if !is_source_of(job, &session) {
                    return Err(other_file());
                }
                if session.cache.protection_of(reader).is_redacted {
                    return Err(Error::Redacted { session: id.clone(), why: "is damaged" });
                }
                let (renamed, source) = (self.settings.store.quarantine(id)?, Box::new(damage));
                reporter.fail(&job.found.path, Error::Quarantined { renamed, source });
                (session.cache, is_mended) = (ArchiveCache::default(), true);
            }
        }
        match attempt::run(job, self.settings, session.clone(), takes_over, reporter) {
            // Another program has created the session meanwhile.
            Err(Error::Journal(journal_fs::Error::SessionExists { .. })) => {
                self.try_session(job, reader, takes_over, reporter)
            }
            Err(Error::Journal(journal_fs::Error::SessionNotFound { .. }))
                if self.settings.store.is_removed(id)? =>
            {
                Ok(Choice::LeftOut(id.clone()))
            }
            Err(
                conflict @ Error::Conflict {
                    conflict: Conflict::LineDiffers { .. } | Conflict::OtherTurn { .. },
                    ..
                },
            ) if !takes_over => {
                Ok(Choice::Stored(Box::new(track_if_held(job, session)?.ok_or(conflict)?)))
            }
            done => Ok(match done? {
                Some(done) => Choice::Stored(Box::new(Done { is_mended, ..done })),
                None => Choice::LeftOut(id.clone()),
            }),
        }
    }
}

/// Whether a session that has these files could take this transcript too: as a copy of one of them, as
/// one that was moved, or as the next file of the conversation. Any other file needs a session of its own,
/// or it could not be given back.
fn may_share(job: &Job, cache: &ArchiveCache) -> bool {
    let may_be_same = |file: &TrackedFile| {
        file.path == job.found.key
            || file.name == job.name
            || file.is_in_other_project(&job.name)
            || !file.exists()
    };
    cache.files.is_empty()
        || job.opening.heading.base.is_some()
        || cache.files.iter().any(may_be_same)
}

/// Whether a damaged session may be replaced by the import of this transcript. Its lines can't tell.
fn is_source_of(job: &Job, TrackedSession { reader, cache }: &TrackedSession) -> bool {
    if cache.files.is_empty() {
        let notes = Notes::of(reader);
        return notes.id.or(notes.name).is_some() || reader.meta().is_err();
    }
    cache.file(&job.found.key).is_some()
        || !cache.files.iter().any(|file| !file.is_copy && file.exists())
}

/// Remembers a transcript that can't go on in the session, if the session has all of it already. That is
/// so for an old copy of a file that has been rewritten since, which needs no session of its own.
fn track_if_held(job: &Job, mut session: TrackedSession) -> Result<Option<Done>> {
    let StoredSession { sources, view, .. } = StoredSession::read(&session.reader)?;
    for side_file in &job.found.side_files {
        if !side_files::is_held(side_file, &session.reader, &sources)? {
            return Ok(None);
        }
    }
    let (before, silent) = (session.cache.file(&job.found.key), &mut Reporter::default());
    for (number, stored) in sources.files.iter().enumerate().rev() {
        let has_same_name =
            stored.name.as_ref().is_some_and(|it| Path::new(it).ends_with(&job.name));
        if before.is_none() && !has_same_name {
            continue;
        }
        let mut transcript = Transcript::open(Input::open(&job.found.path)?, 0, silent)?;
        shared_lines(&sources, &[number], &view, &mut transcript, silent)?;
        if transcript.peek(silent)?.is_none() {
            let is_copy = before.is_none_or(|before| before.is_copy);
            let mut file = TrackedFile { file: number, is_copy, ..job.tracked_file() };
            file.add_side_files(&job.found.side_files);
            session.cache.protect(session.cache.protection_of(&session.reader));
            session.cache.insert(file.clone());
            session.save_as_checked(&view);
            return Ok(Some(Done { session, file, change: Change::None, is_mended: false }));
        }
    }
    Ok(None)
}
