//! Importing what is new in one transcript into a given session.

use std::collections::BTreeSet;
use std::path::Path;

use journal_core::{AgentEvent, Digest, Offset, SessionId};
use journal_fs::{Depth, Journal, Options, Parent, Reader, Relation, Store, quarantine_names};

use super::find::Found;
use super::health;
use super::index::Index;
use super::memory::{Entry, FOLLOWED_KEY, Memory, followed_files};
use super::mend;
use super::packing::Packer;
use super::resume::{self, Resume};
use super::side_files::{self, Entries};
use crate::error::{Conflict, Error, Result};
use crate::import::feed::Feed;
use crate::import::importer::{Importer, Subagent};
use crate::import::transfer::{Mismatch, Standing, Transfer};
use crate::input::lines::Input;
use crate::input::opening::Opening;
use crate::input::transcript::{OPENING_BYTES, Transcript};
use crate::report::warning::{Reporter, Warning};
use crate::session::notes::Notes;
use crate::tools::names as layout;
use journal_transcript::Sources;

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
    pub name: String,
    subagent: Option<Subagent>,
    /// The session of the live transcript, if the tool has set this one aside.
    live: Option<SessionId>,
    /// Its session and its entry, if it has been archived before.
    pub known: Option<(SessionId, Entry)>,
}

/// What all the jobs of a run work with.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub store: &'a Store,
    pub importer: &'a Importer,
    /// `None` if the sessions stay plain.
    pub packer: Option<Packer>,
    /// The sessions in which this run has found something wrong.
    pub faulty: &'a BTreeSet<SessionId>,
}

/// What became of a job.
pub(super) struct Done {
    pub session: SessionId,
    pub entry: Entry,
    pub memory: Memory,
    /// Whether the transcript had something new.
    pub is_new: bool,
    /// Whether its session has taken the place of a damaged one.
    pub is_mended: bool,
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
        let owner = found.owner.as_ref().and_then(|(key, name)| Some((index.get(key)?, name)));
        let subagent =
            owner.map(|((parent, entry), name)| Subagent::new(parent, &entry.name, name));
        let subagent = subagent.transpose()?;
        let archived_name = |path| layout::archived_name(opening.format, path, &opening.heading);
        let (mut name, mut live) = (layout::name(opening.format, &found.path), None);
        let wanted = match (&subagent, &layout::set_aside(&found.path)) {
            (Some(subagent), _) => {
                name = subagent.name.clone();
                subagent.session.clone()
            }
            (None, Some((path, label))) => {
                layout::subagent_name(live.insert(archived_name(path)?), label)?
            }
            (None, None) => archived_name(&found.path)?,
        };
        // A path may come to hold another conversation altogether. Version 0.1.0 gave a transcript that
        // was set aside the name of the live one.
        let is_wanted =
            |id: &str| [Some(&wanted), live.as_ref()].contains(&id.parse().ok().as_ref());
        let known = index.get(&found.key).filter(|(_, entry)| is_wanted(&entry.wanted)).cloned();
        // The path by which it was reached this time may not show the tool's layout.
        if let Some((_, entry)) = known.as_ref().filter(|it| Path::new(&it.1.name).ends_with(&name))
        {
            name = entry.name.clone();
        }
        Ok(Self { found, opening, wanted, name, subagent, live, known })
    }

    /// Its entry, as far as that is known before the import.
    pub fn entry(&self) -> Entry {
        Entry {
            path: self.found.key.clone(),
            name: self.name.clone(),
            wanted: self.known.as_ref().map_or(self.wanted.to_string(), |it| it.1.wanted.clone()),
            stamp: self.found.stamp,
            title: self.found.title.clone(),
            ..Entry::default()
        }
    }

    /// Imports into `session`, of which `memory` has been checked, and packs it if it is idle: it is
    /// still in the page cache. A failure to pack shows at the end of the run, which tries again.
    pub fn import(
        &self,
        setting: Setting<'_>,
        session: &SessionId,
        mut memory: Memory,
        takes_over: bool,
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        let Setting { store, importer, packer, .. } = setting;
        // A file that can't be read is refused before a session is created for it.
        let (start, opening) = match self.resume(&memory) {
            Some(resume) => (Start::Resume(resume), None),
            None => {
                let (transcript, opening) = self.read_whole(importer, reporter)?;
                (Start::Whole(Box::new(transcript)), opening)
            }
        };
        let opening = opening.as_ref().unwrap_or(&self.opening);
        let predecessors = self.predecessors(store, session);
        let options = match predecessors.iter().rev().find_map(given_title) {
            Some(title) => self.options(&importer.clone().title(&title), session, opening),
            None => self.options(importer, session, opening),
        };
        let reading = Reading { start, opening, takes_over };
        // A new session is made as a draft, so that only its final form is written to the disk.
        let (entry, is_new) = match store.draft(session, options.clone()) {
            Err(journal_fs::Error::SessionExists { .. }) => {
                let journal = store.open(session, options)?;
                let filled = self.fill(setting, journal, reading, &mut memory, reporter)?;
                let _ = packer.map(|it| it.pack_if_idle(store, session, Depth::Tail));
                filled
            }
            draft => {
                let draft = draft?;
                let erased = BTreeSet::from_iter(predecessors.iter().flat_map(mend::erasures));
                memory = Memory { erased: erased.clone(), ..Memory::default() };
                let journal = Journal::clone(&draft);
                let filled = self.fill(setting, journal, reading, &mut memory, reporter);
                // A session must start with a line, so the erasures are recorded last.
                if !erased.is_empty() && draft.last_offset() > Offset::ZERO {
                    let hashes = erased.iter().filter_map(|hash| Digest::from_hex(hash));
                    draft.append_many(hashes.map(|hash| AgentEvent::blob_erased(&hash)))?;
                    memory.last_offset = draft.last_offset();
                }
                if let Some(packer) = packer.filter(|_| filled.is_ok()) {
                    packer.pack_draft_if_idle(&draft);
                }
                // The lines before a failure are kept too.
                match draft.publish() {
                    Err(taken @ journal_fs::Error::SessionExists { .. }) => {
                        return Err(taken.into());
                    }
                    published => filled.and_then(|filled| Ok(published.map(|()| filled)?))?,
                }
            }
        };
        health::save_as_checked(&store.reader(session)?, &mut memory);
        Ok(Done { session: session.clone(), entry, memory, is_new, is_mended: false })
    }

    fn options(&self, importer: &Importer, session: &SessionId, opening: &Opening) -> Options {
        let mut options =
            importer.options_for(session, opening, Some(&self.name), self.subagent.as_ref());
        if let Some(live) = self.live.as_ref().filter(|live| *live != session) {
            options =
                options.without_parents().parent(Parent::new(live, Offset::ZERO, Relation::Fork));
        }
        options.meta(FOLLOWED_KEY, followed_files(&[self.entry()]))
    }

    /// The sessions that have held this transcript under another name: the live one, and those that
    /// were damaged. A new session keeps what a person did to them.
    fn predecessors(&self, store: &Store, session: &SessionId) -> Vec<Reader> {
        let existing =
            |id: SessionId| store.reader(id).ok().filter(|it| it.exists().unwrap_or(false));
        let live = self.live.clone().and_then(existing);
        live.into_iter().chain(quarantine_names(session).map_while(existing)).collect()
    }

    /// Where the file can be read on from, if all that happened to it is that it grew.
    fn resume(&self, memory: &Memory) -> Option<(usize, Resume)> {
        let entry = memory.entry(&self.found.key).filter(|entry| !entry.is_stale)?;
        let (resume, then, now) = (entry.resume?, entry.stamp, self.found.stamp);
        let has_grown = || then.bytes < now.bytes && resume.place.fits(&self.found.path);
        (then == now || has_grown()).then_some((entry.file, resume))
    }

    fn read_whole(
        &self,
        importer: &Importer,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Transcript<'static>, Option<Opening>)> {
        importer.read_opening(Input::open(&self.found.path)?, reporter)
    }

    /// Gives `journal` what it lacks of the transcript, and notes in `memory` how far that has been
    /// read. Returns the transcript's entry, and whether it had anything new.
    fn fill(
        &self,
        Setting { store, importer, .. }: Setting<'_>,
        journal: Journal,
        reading: Reading<'_>,
        memory: &mut Memory,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Entry, bool)> {
        let (session, format) = (journal.id().clone(), reading.opening.format);
        let others = &mut memory.entries;
        let own =
            others.iter().position(|it| it.path == self.found.key).map(|at| others.remove(at));
        let mut feed = resume::load_feed(&journal)
            .filter(|feed| feed.converter.format() == format)
            .unwrap_or_else(|| Feed::new(format));
        if journal.last_offset() == Offset::ZERO {
            feed.sources.erased = memory.erased.clone();
        }
        let mut transfer = Transfer::new(store, journal, feed, &importer.blobs)?;
        let mismatch = match own.as_ref().filter(|own| !own.is_copy) {
            Some(own) => Mismatch::Replace(own.file),
            None if reading.takes_over => self.take_over(&transfer.feed.sources, others),
            None => Mismatch::AllowShorter,
        };
        let (mut transcript, standing) =
            self.place(importer, &mut transfer, reading, mismatch, reporter)?;

        // The files that have the same lines as this one, and are still there.
        others.retain(|entry| entry.file != standing.file || entry.exists());
        let mut twins: Vec<_> = others.iter_mut().filter(|it| it.file == standing.file).collect();
        if own.is_none() && twins.iter().any(|twin| twin.name != self.name) {
            return Err(Error::Conflict { session, conflict: Conflict::OtherFile });
        }
        if own.is_none() && transfer.feed.sources.has_first_reading && !standing.is_shorter {
            reporter.warn(Warning::EarlierReading { session });
        }

        let may_be_copy = !twins.is_empty() && own.as_ref().is_none_or(|own| own.is_copy);
        let is_renamed = own.as_ref().is_some_and(|own| own.title != self.found.title);
        // The title beside an old copy must not take the place of a newer one.
        if !may_be_copy || is_renamed || !Notes::of(&transfer.journal).named {
            transfer.title = self.found.title.clone();
        }
        transfer.append(&mut transcript, standing, reporter)?;
        // The session follows the file that added to it last.
        let is_copy = may_be_copy && !transfer.has_new_lines();
        for twin in &mut twins {
            twin.is_copy |= !is_copy;
        }
        let last_line = transfer.feed.sources.last_line;
        let place = transcript.resume_place().filter(|_| !standing.is_shorter);
        let mut entry = Entry {
            file: standing.file,
            is_copy,
            is_shorter: standing.is_shorter,
            resume: place.and_then(|place| Resume::new(place, last_line)),
            ..self.entry()
        };
        if !entry.is_behind() {
            transfer.keep_name_and_rest(&transcript, standing, &self.name)?;
        }
        let followed = twins.into_iter().find(|twin| !twin.is_copy).map(|twin| &*twin);
        let entries = Entries { now: &entry, before: own.as_ref(), followed };
        entry.side_files = side_files::keep(&self.found, entries, &mut transfer, reporter);

        memory.insert(entry.clone());
        memory.erased = transfer.feed.sources.erased.clone();
        transfer.journal.sync()?;
        memory.note_followed_files(&transfer.journal)?;
        if entry.resume.is_some() {
            resume::save_feed(&transfer.journal, &transfer.feed)?;
        }
        let outcome = transfer.finish()?;
        memory.last_offset = outcome.last_offset;
        Ok((entry, outcome.appended > 0 || (is_renamed && own.is_some_and(|own| !own.is_stale))))
    }

    /// Lets the transcript replace the stored file of the same name, unless the session follows
    /// another file of that name which is still there.
    fn take_over(&self, sources: &Sources, others: &mut Vec<Entry>) -> Mismatch {
        let own = self.entry();
        let is_rival = |other: &Entry| !other.is_copy && own.is_called_like(&other.name);
        let has_its_name = |file: &usize| {
            sources.files[*file].name.as_ref().is_some_and(|it| own.is_called_like(it))
        };
        match sources.current_files().find(has_its_name) {
            Some(file) if !others.iter().any(|other| is_rival(other) && other.exists()) => {
                others.retain(|other| !is_rival(other));
                Mismatch::Replace(file)
            }
            _ => Mismatch::AllowShorter,
        }
    }

    /// The transcript from its first line that the session lacks, and where it stands there.
    fn place(
        &self,
        importer: &Importer,
        transfer: &mut Transfer<'_>,
        Reading { start, opening, .. }: Reading<'_>,
        mismatch: Mismatch,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Transcript<'static>, Standing)> {
        let end = (transfer.feed.sources.newest_file(), transfer.feed.sources.last_line);
        let mut transcript = match start {
            Start::Resume((file, resume)) if (file, resume.last_line) == end => {
                let input = Input::open_at(&self.found.path, resume.place)?;
                let standing = Standing { file, is_shorter: false };
                return Ok((Transcript::open(input, 0, reporter)?, standing));
            }
            Start::Resume(_) => self.read_whole(importer, reporter)?.0,
            Start::Whole(transcript) => *transcript,
        };
        let standing =
            transfer.place(&mut transcript, (opening, Some(&self.name)), mismatch, reporter)?;
        Ok((transcript, standing))
    }
}

/// How a transcript is to be read.
struct Reading<'a> {
    start: Start,
    opening: &'a Opening,
    /// Whether it may be a new version of a file that is gone.
    takes_over: bool,
}

enum Start {
    Whole(Box<Transcript<'static>>),
    /// After the stored lines of the file with this number.
    Resume((usize, Resume)),
}

/// The session's title, if a person gave it.
fn given_title(session: &Reader) -> Option<String> {
    Some(session.meta().ok()?.title()?.into_owned()).filter(|_| !Notes::of(session).titled)
}
