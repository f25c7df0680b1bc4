//! Archiving one transcript: choosing its session, and importing what is new.

use std::collections::BTreeMap;

use journal_core::SessionId;
use journal_fs::Store;

use super::find::{Found, key};
use super::index::{Entry, Index, Stamp};
use super::resume::{self, Resume};
use crate::error::{Conflict, Error, Result};
use crate::feed::Feed;
use crate::importer::{Importer, Subagent};
use crate::input::Input;
use crate::layout;
use crate::opening::Opening;
use crate::sink::{Reporter, Warning};
use crate::transcript::{OPENING_BYTES, Transcript};
use crate::transfer::{Mismatch, Outcome, Standing, Transfer};

/// Nearly every transcript shows its tool and its id within this many bytes.
const GLANCE_BYTES: usize = 16 << 10;

/// A transcript that is new or has changed.
#[derive(Debug)]
pub(super) struct Job {
    pub found: Found,
    pub opening: Opening,
    /// The name that its session has, unless another transcript has taken that.
    pub wanted: SessionId,
    /// Its path in the tool's folder.
    name: String,
    subagent: Option<Subagent>,
    /// Its session and its entry, if it has been archived before.
    known: Option<(SessionId, Entry)>,
}

/// What became of a job.
pub(super) struct Done {
    pub session: SessionId,
    pub entry: Entry,
    pub outcome: Outcome,
}

/// Reads as little of a file as shows what it is. It is `None` if the first line is still being written.
pub(super) fn glance(found: &Found) -> Result<Option<Opening>> {
    let read = |input, bytes| {
        Opening::of(&Transcript::open(input, bytes, &mut Reporter::new(&mut ()))?, None)
    };
    match read(Input::open(&found.path)?.unpacked_and_checked()?, GLANCE_BYTES) {
        Ok(Some(opening)) if opening.heading.id.is_some() => Ok(Some(opening)),
        _ => read(Input::open(&found.path)?, OPENING_BYTES),
    }
}

impl Job {
    /// A subagent is named for its parent's session, so `index` must have that by now.
    pub fn new(found: Found, opening: Opening, index: &Index) -> Result<Self> {
        let owner =
            found.owner.as_ref().and_then(|(path, name)| Some((index.get(&key(path))?, name)));
        let subagent =
            owner.map(|((parent, entry), name)| Subagent::new(parent, &entry.name, name));
        let subagent = subagent.transpose()?;
        let (wanted, name) = match &subagent {
            Some(subagent) => (subagent.session.clone(), subagent.name.clone()),
            None => (
                layout::archived_name(opening.format, &found.path, &opening.heading)?,
                layout::name(opening.format, &found.path),
            ),
        };
        // A path may come to hold another conversation altogether.
        let known =
            index.get(&key(&found.path)).filter(|(_, entry)| entry.wanted == wanted.as_str());
        Ok(Self { known: known.cloned(), found, opening, wanted, name, subagent })
    }

    /// Imports into the session that has this transcript, or else into the first of `ID`, `ID.2`,
    /// `ID.3` and so on that it continues or that is free.
    pub fn run(
        &self,
        store: &Store,
        importer: &Importer,
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        let (mut known, mut number) = (self.known.as_ref().map(|(session, _)| session.clone()), 0);
        loop {
            let session = match known.take() {
                Some(session) => session,
                None => {
                    number += 1;
                    let name = if number == 1 {
                        self.wanted.to_string()
                    } else {
                        format!("{}.{number}", self.wanted)
                    };
                    let reader = store.reader(name)?;
                    if !self.may_share(&Entry::all_of(&reader)) {
                        continue;
                    }
                    reader.id().clone()
                }
            };
            match self.import(store, importer, &session, reporter) {
                Err(
                    Error::Conflict { .. } | Error::Journal(journal_fs::Error::NameTaken { .. }),
                ) => {}
                done => return done,
            }
        }
    }

    /// Whether a session that has these files could be this one's: as a copy of one, as one that was
    /// moved, or as the next of its conversation. Other files need their own, to be given back.
    fn may_share(&self, entries: &[Entry]) -> bool {
        let may_be_same = |entry: &Entry| entry.name == self.name || !entry.exists();
        entries.is_empty() || self.opening.heading.base.is_some() || entries.iter().any(may_be_same)
    }

    /// Where the file can be read on from, if all that happened to it is that it grew.
    fn resume(&self, session: &SessionId) -> Option<(&Entry, &Resume)> {
        let (_, entry) = self.known.as_ref().filter(|(known, _)| known == session)?;
        let (then, now) = (entry.stamp, self.found.stamp);
        let has_grown = then == now || (then.inode == now.inode && then.bytes < now.bytes);
        Some((entry, entry.resume.as_ref().filter(|it| has_grown && it.fits(&self.found.path))?))
    }

    fn import(
        &self,
        store: &Store,
        importer: &Importer,
        session: &SessionId,
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        let (path, name) = (&self.found.path, Some(&*self.name));
        let resume = self.resume(session);
        // A file that can't be read is refused before a session is created for it.
        let whole = resume
            .is_none()
            .then(|| importer.read_opening(Input::open(path)?, reporter))
            .transpose()?;
        let opening = whole
            .as_ref()
            .and_then(|(_, opening)| opening.as_ref())
            .unwrap_or(&self.opening)
            .clone();
        let journal = importer.open(store, session, &opening, name, self.subagent.as_ref())?;
        let feed =
            resume::load_feed(&journal).filter(|feed| feed.converter.format == opening.format);
        let mut entries = Entry::all_of(&journal);
        let own =
            entries.iter().position(|entry| entry.path == key(path)).map(|at| entries.remove(at));
        let mut transfer = Transfer::new(
            store,
            journal,
            feed.unwrap_or_else(|| Feed::new(opening.format)),
            &importer.blobs,
        )?;

        let sources = &transfer.feed.sources;
        let is_current = |(entry, resume): &(&Entry, &Resume)| {
            (entry.file, resume.last_line) == (sources.newest(), sources.last_line)
        };
        let (mut transcript, standing) = match (resume.filter(is_current), whole) {
            (Some((entry, resume)), _) => {
                let transcript =
                    Transcript::open(Input::open_at(path, resume.place)?, 0, reporter)?;
                (transcript, Standing { file: entry.file, is_shorter: false })
            }
            (None, whole) => {
                let (mut transcript, _) = whole
                    .map_or_else(|| importer.read_opening(Input::open(path)?, reporter), Ok)?;
                let followed = own.as_ref().filter(|own| !own.is_copy);
                let mismatch =
                    followed.map_or(Mismatch::AllowShorter, |own| Mismatch::Replace(own.file));
                let standing =
                    transfer.place(&mut transcript, (&opening, name), mismatch, reporter)?;
                (transcript, standing)
            }
        };
        // A file with another name that is still there must be given back too.
        let is_other = |entry: &Entry| {
            entry.file == standing.file && entry.name != self.name && entry.exists()
        };
        if own.is_none() && entries.iter().any(is_other) {
            return Err(Error::Conflict {
                session: session.clone(),
                conflict: Conflict::OtherFile,
            });
        }
        if own.is_none() && transfer.feed.sources.has_earlier_reading && !standing.is_shorter {
            reporter.warn(Warning::EarlierReading { session: session.clone() });
        }
        transfer.append(&mut transcript, standing, reporter)?;
        transfer.keep_name_and_rest(&transcript, standing, &self.name)?;
        let side_files = self.keep_side_files(&mut transfer, own.as_ref(), reporter);

        entries.retain(|entry| entry.file != standing.file || entry.exists());
        let mut copies = entries.iter_mut().filter(|entry| entry.file == standing.file).peekable();
        let is_copy = !transfer.has_new_lines()
            && copies.peek().is_some()
            && own.is_none_or(|own| own.is_copy);
        copies.for_each(|entry| entry.is_copy |= !is_copy);
        let place = transcript.resume_place().filter(|_| !standing.is_shorter);
        let entry = Entry {
            path: key(path),
            name: self.name.clone(),
            wanted: self.wanted.to_string(),
            stamp: self.found.stamp,
            side_files,
            file: standing.file,
            is_copy,
            resume: place
                .and_then(|place| Resume::new(path, place, transfer.feed.sources.last_line)),
        };
        entries.push(entry.clone());
        transfer.journal.sync()?;
        if entry.resume.is_some() {
            resume::save_feed(&transfer.journal, &transfer.feed)?;
        }
        Entry::save_all(&transfer.journal, &entries)?;
        Ok(Done { session: session.clone(), entry, outcome: transfer.finish()? })
    }

    /// Stores the side files that have changed. Returns the stamps of those that the session has.
    fn keep_side_files(
        &self,
        transfer: &mut Transfer<'_>,
        before: Option<&Entry>,
        reporter: &mut Reporter<'_>,
    ) -> BTreeMap<String, Stamp> {
        let mut kept = BTreeMap::new();
        for (file, stamp) in &self.found.side_files {
            let is_unchanged =
                before.is_some_and(|entry| entry.side_files.get(&file.name) == Some(stamp));
            match if is_unchanged { Ok(()) } else { transfer.keep_side_file(file) } {
                Ok(()) => drop(kept.insert(file.name.clone(), *stamp)),
                Err(error) => reporter.fail(&file.path, error),
            }
        }
        // A subagent's results are saved in its parent's folder.
        if self.found.owner.is_none() {
            transfer.warn_of_missing(&[], reporter);
        }
        kept
    }
}
