//! Choosing the session for a transcript, and making room for it if that one is damaged.

use std::path::Path;

use journal_fs::Reader;

use super::health::{self, Health};
use super::job::{Done, Job, Setting};
use super::memory::{Entry, Memory};
use crate::error::{Conflict, Error, Result};
use crate::input::lines::Input;
use crate::input::transcript::Transcript;
use crate::report::warning::Reporter;
use crate::session::compare::shared_lines;
use crate::session::notes::Notes;

/// Imports a transcript into the first of these sessions that takes it:
///
/// 1. The one that has had it before.
/// 2. One of `ID`, `ID.2`, `ID.3` and so on that it continues.
/// 3. One of those whose own file is gone, and had the same name: it was moved and rewritten.
/// 4. A new one, under the first of those names that is free.
pub(super) fn run(job: &Job, setting: Setting<'_>, reporter: &mut Reporter<'_>) -> Result<Done> {
    let mut differing = Vec::new();
    let known = job.known.as_ref().map(|(session, _)| session.to_string());
    let numbered = (1_u64..).map(|number| match number {
        1 => job.wanted.to_string(),
        _ => format!("{}.{number}", job.wanted),
    });
    let mut names =
        known.clone().into_iter().chain(numbered.filter(|it| Some(it) != known.as_ref()));
    loop {
        let session = setting.store.reader(names.next().unwrap_or_default())?;
        if !session.exists()? {
            for session in differing.drain(..) {
                match import(job, setting, &session, true, reporter) {
                    Err(Error::Conflict { .. }) => {}
                    done => return done,
                }
            }
        }
        match import(job, setting, &session, false, reporter) {
            Err(Error::Conflict { conflict: Conflict::LineDiffers { .. }, .. }) => {
                differing.push(session)
            }
            Err(Error::Conflict { .. } | Error::Journal(journal_fs::Error::NameTaken { .. })) => {}
            done => return done,
        }
    }
}

/// Imports into one session, or fails with a conflict if that is not the transcript's. `takes_over`
/// lets the transcript be a new version of a file that is gone.
fn import(
    job: &Job,
    setting: Setting<'_>,
    session: &Reader,
    takes_over: bool,
    reporter: &mut Reporter<'_>,
) -> Result<Done> {
    let id = session.id();
    let other_file = || Error::Conflict { session: id.clone(), conflict: Conflict::OtherFile };
    let (mut memory, mut is_quarantined) = (Memory::default(), false);
    if session.exists()? {
        memory = Memory::of(session);
        if !may_share(job, &memory) {
            return Err(other_file());
        }
        let verifies = setting.faulty.contains(id);
        if let Health::Damaged(damage) = health::check(session, &mut memory, verifies)? {
            if !is_source_of(job, session, &memory) {
                return Err(other_file());
            }
            let (renamed, source) = (setting.store.quarantine(id)?, Box::new(damage));
            reporter.fail(&job.found.path, Error::Quarantined { renamed, source });
            (memory, is_quarantined) = (Memory::default(), true);
        }
    }
    match job.import(setting, id, memory.clone(), takes_over, reporter) {
        // Another program has created the session meanwhile.
        Err(Error::Journal(journal_fs::Error::SessionExists { .. })) => {
            import(job, setting, session, takes_over, reporter)
        }
        Err(
            conflict @ Error::Conflict {
                conflict: Conflict::LineDiffers { .. } | Conflict::OtherTurn { .. },
                ..
            },
        ) if !takes_over => note_if_held(job, session, memory)?.ok_or(conflict),
        done => done.map(|done| Done { is_mended: is_quarantined, ..done }),
    }
}

/// Whether a session that has these files could be this one's: as a copy of one, as one that was
/// moved, or as the next of its conversation. Other files need their own, to be given back.
fn may_share(job: &Job, memory: &Memory) -> bool {
    let may_be_same =
        |entry: &Entry| entry.path == job.found.key || entry.name == job.name || !entry.exists();
    memory.entries.is_empty()
        || job.opening.heading.base.is_some()
        || memory.entries.iter().any(may_be_same)
}

/// Whether a damaged session may be replaced by the import of this transcript. Its lines can't tell.
fn is_source_of(job: &Job, session: &Reader, memory: &Memory) -> bool {
    if memory.entries.is_empty() {
        let notes = Notes::of(session);
        return notes.id.or(notes.name).is_some() || session.meta().is_err();
    }
    memory.entry(&job.found.key).is_some()
        || !memory.entries.iter().any(|entry| !entry.is_copy && entry.exists())
}

/// Notes a transcript that can't go on in the session, if that has all of it already. An old copy of a
/// file that has been rewritten since is such a one, and needs no session of its own.
fn note_if_held(job: &Job, session: &Reader, mut memory: Memory) -> Result<Option<Done>> {
    let (view, mut sink) = (session.view()?, ());
    let (sources, _) = crate::session::notes::with_sources(session, &view)?;
    for (side_file, _) in &job.found.side_files {
        if !side_file.is_held(session, &sources)? {
            return Ok(None);
        }
    }
    let quiet = &mut Reporter::new(&mut sink);
    let own = memory.entry(&job.found.key);
    for (file, stored) in sources.files.iter().enumerate().rev() {
        if own.is_none()
            && !stored.name.as_ref().is_some_and(|it| Path::new(it).ends_with(&job.name))
        {
            continue;
        }
        let mut transcript = Transcript::open(Input::open(&job.found.path)?, 0, quiet)?;
        shared_lines(&sources, &[file], &view, &mut transcript, quiet)?;
        if transcript.peek(quiet)?.is_none() {
            let side_files = job.found.side_files.iter();
            let entry = Entry {
                side_files: side_files.map(|(file, stamp)| (file.name.clone(), *stamp)).collect(),
                file,
                is_copy: own.is_none_or(|own| own.is_copy),
                ..job.entry()
            };
            memory.insert(entry.clone());
            health::save_as_checked(session, &mut memory);
            let session = session.id().clone();
            return Ok(Some(Done { session, entry, memory, is_new: false, is_mended: false }));
        }
    }
    Ok(None)
}
