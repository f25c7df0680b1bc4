//! Archiving one transcript: choosing its session, and importing what is new.

use std::collections::BTreeMap;

use journal_core::{ErrorKind, SessionId};
use journal_fs::{Depth, Journal, Store};

use super::find::Found;
use super::index::{Entry, Index, Stamp};
use super::packing::Packer;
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

/// What all the jobs of a run work with.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub store: &'a Store,
    pub importer: &'a Importer,
    /// `None` if the sessions stay plain.
    pub packer: Option<Packer>,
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
        let owner = found.owner.as_ref().and_then(|(key, name)| Some((index.get(key)?, name)));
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
        let known = index.get(&found.key).filter(|(_, entry)| entry.wanted == wanted.as_str());
        Ok(Self { known: known.cloned(), found, opening, wanted, name, subagent })
    }

    /// Imports into the session that has this transcript, or else into the first of `ID`, `ID.2`,
    /// `ID.3` and so on that it continues or that is free.
    pub fn run(&self, setting: Setting<'_>, reporter: &mut Reporter<'_>) -> Result<Done> {
        let store = setting.store;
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
                    let was_tried =
                        self.known.as_ref().is_some_and(|(known, _)| known == reader.id());
                    if was_tried || !self.may_share(&Entry::all_of(&reader)) {
                        continue;
                    }
                    reader.id().clone()
                }
            };
            let is_new = !store.reader(&session)?.exists()?;
            match self.import(setting, &session, reporter) {
                // The transcript must not stay unsaved until someone has seen to the damage.
                Err(error) if error.kind() == ErrorKind::Corrupt && !is_new => {
                    reporter.fail(&self.found.path, error)
                }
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

    /// Imports into `session`, and packs it if it is idle: it is still in the page cache. A failure to
    /// pack shows at the end of the run, which tries again.
    fn import(
        &self,
        setting: Setting<'_>,
        session: &SessionId,
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        use journal_fs::Error::SessionExists;
        let Setting { store, importer, packer } = setting;
        // A file that can't be read is refused before a session is created for it.
        let whole = match self.resume(session) {
            Some(_) => None,
            None => Some(self.read_whole(importer, reporter)?),
        };
        let (whole, opening) = whole.unzip();
        let opening = opening.flatten();
        let opening = opening.as_ref().unwrap_or(&self.opening);
        let options =
            importer.options_for(session, opening, Some(&self.name), self.subagent.as_ref());
        // A new session is made as a draft, so that only its final form is written to the disk.
        let draft = match store.draft(session, options.clone()) {
            Err(SessionExists { .. }) => {
                let journal = store.open(session, options)?;
                let done = self.fill(setting, journal, (whole, opening), reporter)?;
                let _ = packer.map(|it| it.pack_if_idle(store, session, Depth::Tail));
                return Ok(done);
            }
            draft => draft?,
        };
        let done = self.fill(setting, Journal::clone(&draft), (whole, opening), reporter);
        if let Some(packer) = packer.filter(|_| done.is_ok()) {
            packer.pack_draft_if_idle(&draft);
        }
        // The lines before a failure are kept too.
        match draft.publish() {
            Err(SessionExists { .. }) => self.import(setting, session, reporter),
            published => done.and_then(|done| Ok(published.map(|()| done)?)),
        }
    }

    fn read_whole(
        &self,
        importer: &Importer,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Transcript<'static>, Option<Opening>)> {
        importer.read_opening(Input::open(&self.found.path)?, reporter)
    }

    /// Gives `journal` what it lacks of the transcript, and notes how far that has been read. `whole` is
    /// the transcript from its start, unless it may be resumed.
    fn fill(
        &self,
        Setting { store, importer, .. }: Setting<'_>,
        journal: Journal,
        (whole, opening): (Option<Transcript<'static>>, &Opening),
        reporter: &mut Reporter<'_>,
    ) -> Result<Done> {
        let (Found { path, key, stamp, .. }, name) = (&self.found, Some(&*self.name));
        let session = journal.id().clone();
        let resume = whole.is_none().then(|| self.resume(&session)).flatten();
        let mut others = Entry::all_of(&journal);
        let own = others.iter().position(|entry| entry.path == *key).map(|at| others.remove(at));
        let feed =
            resume::load_feed(&journal).filter(|feed| feed.converter.format == opening.format);
        let feed = feed.unwrap_or_else(|| Feed::new(opening.format));
        let mut transfer = Transfer::new(store, journal, feed, &importer.blobs)?;

        let end = (transfer.feed.sources.newest(), transfer.feed.sources.last_line);
        let (mut transcript, standing) = match resume {
            Some((entry, resume)) if (entry.file, resume.last_line) == end => {
                let transcript =
                    Transcript::open(Input::open_at(path, resume.place)?, 0, reporter)?;
                (transcript, Standing { file: entry.file, is_shorter: false })
            }
            _ => {
                let mut transcript = match whole {
                    Some(whole) => whole,
                    None => self.read_whole(importer, reporter)?.0,
                };
                let followed = own.as_ref().filter(|own| !own.is_copy);
                let mismatch =
                    followed.map_or(Mismatch::AllowShorter, |own| Mismatch::Replace(own.file));
                let standing =
                    transfer.place(&mut transcript, (opening, name), mismatch, reporter)?;
                (transcript, standing)
            }
        };
        // The files that have the same lines as this one, and are still there.
        others.retain(|entry| entry.file != standing.file || entry.exists());
        let twins: Vec<_> = others.iter_mut().filter(|entry| entry.file == standing.file).collect();
        if own.is_none() && twins.iter().any(|twin| twin.name != self.name) {
            return Err(Error::Conflict { session, conflict: Conflict::OtherFile });
        }
        if own.is_none() && transfer.feed.sources.has_earlier_reading && !standing.is_shorter {
            reporter.warn(Warning::EarlierReading { session: session.clone() });
        }

        transfer.append(&mut transcript, standing, reporter)?;
        // The session follows the file that added to it last.
        let is_copy = !transfer.has_new_lines()
            && !twins.is_empty()
            && own.as_ref().is_none_or(|own| own.is_copy);
        for twin in twins {
            twin.is_copy |= !is_copy;
        }
        let is_behind = is_copy || standing.is_shorter;
        if !is_behind {
            transfer.keep_name_and_rest(&transcript, standing, &self.name)?;
        }
        let side_files = self.keep_side_files(&mut transfer, own.as_ref(), is_behind, reporter);

        let place = transcript.resume_place().filter(|_| !standing.is_shorter);
        let entry = Entry {
            path: key.clone(),
            name: self.name.clone(),
            wanted: self.wanted.to_string(),
            stamp: *stamp,
            side_files,
            file: standing.file,
            is_copy,
            resume: place
                .and_then(|place| Resume::new(path, place, transfer.feed.sources.last_line)),
        };
        others.push(entry.clone());
        transfer.journal.sync()?;
        if entry.resume.is_some() {
            resume::save_feed(&transfer.journal, &transfer.feed)?;
        }
        Entry::save_all(&transfer.journal, &others)?;
        Ok(Done { session, entry, outcome: transfer.finish()? })
    }

    /// Stores the side files that have changed, and returns the stamps of those that need no second look.
    /// A transcript that `is_behind` the session may be an old backup, whose files must replace none.
    fn keep_side_files(
        &self,
        transfer: &mut Transfer<'_>,
        before: Option<&Entry>,
        is_behind: bool,
        reporter: &mut Reporter<'_>,
    ) -> BTreeMap<String, Stamp> {
        let mut kept = BTreeMap::new();
        for (file, stamp) in &self.found.side_files {
            let is_settled = before
                .is_some_and(|entry| entry.side_files.get(&file.name) == Some(stamp))
                || (is_behind && transfer.feed.sources.side_files.contains_key(&file.name));
            match if is_settled { Ok(()) } else { transfer.keep_side_file(file) } {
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
