//! One transcript into one open session: checking it against what is stored, and appending the rest.

use std::path::Path;

use journal_core::{AgentEvent, Offset};
use journal_fs::{Journal, Store};
use serde::Serialize;

use crate::error::{Conflict, Error, Result};
use crate::import::blobs::Blobs;
use crate::import::feed::Feed;
use crate::import::undo::undo_after;
use crate::input::opening::Opening;
use crate::input::transcript::Transcript;
use crate::report::warning::{Reporter, Warning};
use crate::session::compare::{Prefix, base_lines, shared_lines};
use crate::session::holder;
use crate::session::notes::{self, Notes};
use crate::tools::side_folder::{self as side, Precedence, SideFile};
use crate::tools::titles::Title;
use journal_transcript::Format;
use journal_transcript::{FileLink, FileRole, NewBlob, SourceEvent, SourceFile};
use journal_transcript::{Heading, HistoryBase, TitleSource};
use journal_transcript::{NewLine, StoredLine};

/// What an import did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The format. It is `None` if the first line is still half written, and then no session is made.
    pub format: Option<Format>,
    /// The transcript's lines that the session now holds.
    pub lines: u64,
    /// The lines that this import added.
    pub new_lines: u64,
    /// Those of them that are not JSON objects. They are stored, and give events only if they end in one.
    pub bad_lines: u64,
    /// The turns that this import started.
    pub turns: u64,
    /// The tool calls that it added.
    pub tool_calls: u64,
    /// The records that it added.
    pub appended: u64,
    /// The session's last record.
    pub last_offset: Offset,
    /// Whether a turn is still open.
    pub open_turn: bool,
    /// The number of a half-written last line, which waits for the next import.
    pub waiting_line: Option<u64>,
    /// The subagents that had something new. Each is a session of its own.
    pub subagents: u64,
    /// The side files that were new or changed.
    pub side_files: u64,
}

/// What becomes of a file that doesn't go on from the stored lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    /// It is a conflict.
    Refuse,
    /// It may be an older copy, and so shorter. Any other is a conflict.
    AllowShorter,
    /// It may be shorter, or else it is a new version of the file with this number.
    Replace(usize),
}

/// Where a transcript stands in its session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    /// The number of its file.
    pub file: usize,
    /// Whether the session has lines of it that the transcript lacks.
    pub is_shorter: bool,
}

/// A session that is taking in a transcript.
pub(crate) struct Transfer<'a> {
    store: &'a Store,
    pub journal: Journal,
    pub feed: Feed,
    /// The title that a file beside the transcript gives it.
    pub title: Option<Title>,
    blobs: Blobs,
    outcome: Outcome,
    offset_before: Offset,
    heading_before: [(&'static str, Option<String>); 3],
    /// The file that the conversation was in, while lines are added to an older one.
    set_aside: Option<usize>,
    /// The names of the large results that the new lines say were saved, and those lines.
    saved_results: Vec<(String, u64)>,
}

impl<'a> Transfer<'a> {
    /// Brings `feed` up to the end of `journal`.
    pub fn new(store: &'a Store, journal: Journal, mut feed: Feed, blobs: &Blobs) -> Result<Self> {
        feed.catch_up(&journal.latest()?)?;
        feed.sources.name_first_file(Notes::of(&journal).name);
        let parent = journal.meta().ok().and_then(|meta| meta.parents().pop());
        Ok(Self {
            blobs: blobs.with_parent(store, parent.and_then(|it| store.reader(it.session_id).ok())),
            outcome: Outcome { format: Some(feed.converter.format()), ..Outcome::default() },
            offset_before: journal.last_offset(),
            heading_before: feed.converter.heading().meta(),
            title: None,
            set_aside: None,
            saved_results: Vec::new(),
            store,
            journal,
            feed,
        })
    }

    /// Takes from `transcript` the lines that the session has, and starts a new file if the rest
    /// needs one. Nothing is changed on a conflict.
    pub fn place(
        &mut self,
        transcript: &mut Transcript<'_>,
        (opening, name): (&Opening, Option<&str>),
        mismatch: Mismatch,
        reporter: &mut Reporter<'_>,
    ) -> Result<Standing> {
        let (view, sources) = (self.journal.latest()?, &self.feed.sources);
        let mut files: Vec<_> = sources.current_files().collect();
        if let Mismatch::Replace(own) = mismatch {
            files.sort_by_key(|file| *file != own);
        }
        let Some(shared) = shared_lines(sources, &files, &view, transcript, reporter)? else {
            if let Some(base) = &opening.heading.base {
                self.inherit(opening, base, name, reporter)?;
            }
            return Ok(Standing { file: self.feed.sources.newest_file(), is_shorter: false });
        };
        let lines = shared.lines - sources.files[shared.file].lines_before;
        let next_line = transcript.peek(reporter)?.map(|line| line.number);
        let is_same_thread = opening.heading.id == self.feed.converter.heading().id;
        if let Some(base) = opening.heading.base.as_ref().filter(|_| lines == 0 && is_same_thread)
            && mismatch != Mismatch::Replace(shared.file)
            && let Some(kept) = base_lines(sources, &view, base)?
        {
            return self.begin_file(FileRole::Continues, kept, name);
        }
        let refuse = |conflict| Err(Error::Conflict { session: view.id().clone(), conflict });
        match (shared.next, next_line, mismatch) {
            (Some(_), None, Mismatch::Refuse) => refuse(Conflict::Shorter { lines }),
            (Some(_), Some(line), Mismatch::Replace(_)) => {
                reporter.warn(Warning::Rewritten { line, earlier_end: view.last_offset() });
                self.begin_file(FileRole::Replaces, shared, name)
            }
            (Some(offset), Some(line), _) => refuse(Conflict::LineDiffers { line, offset }),
            (None, Some(_), _) if shared.file != sources.newest_file() => {
                self.set_aside =
                    sources.current_files().next().filter(|newest| *newest != shared.file);
                self.begin_file(FileRole::Replaces, shared, name)
            }
            (next, ..) => Ok(Standing { file: shared.file, is_shorter: next.is_some() }),
        }
    }

    /// Starts a file that keeps these lines, and undoes what came of any others.
    fn begin_file(&mut self, role: FileRole, kept: Prefix, name: Option<&str>) -> Result<Standing> {
        let sources = &self.feed.sources;
        let file = sources.files.len();
        let mut events =
            vec![SourceEvent::File(FileLink { role, file: kept.file, keeps: kept.lines }).into()];
        events.extend(name.map(|name| name_event(file, name)));
        // A source line has no part in the conversation, so the kept lines end just after the next.
        if let Some(last_kept) = kept.next.or(sources.end(kept.file)) {
            events.extend(undo_after(&self.journal.latest()?, last_kept)?);
        }
        self.feed.note(&self.journal, events)?;
        Ok(Standing { file, is_shorter: false })
    }

    /// Copies the start of the conversation from the session that holds it, or warns that none does.
    fn inherit(
        &mut self,
        opening: &Opening,
        base: &HistoryBase,
        name: Option<&str>,
        reporter: &mut Reporter<'_>,
    ) -> Result<()> {
        let Some((holder, kept)) = holder::find(self.store, opening, self.journal.id())? else {
            reporter.warn(Warning::BaseMissing { id: base.id.clone(), lines: base.end_ordinal });
            return Ok(());
        };
        // An import that was stopped may have copied some of it already.
        let next = (self.offset_before > Offset::ZERO).then_some(Offset::ZERO);
        let file =
            self.begin_file(FileRole::Inherited, Prefix { file: 0, lines: 0, next }, None)?.file;
        let blobs = self.blobs.with_parent(self.store, Some(holder.reader.clone()));
        let lines = holder.sources.conversation_lines(&holder.view, kept.file);
        for record in lines.take(kept.lines as usize) {
            let record = record?;
            if let Some(line) = StoredLine::of(&record) {
                let bytes = line.bytes(|hash| holder.blob_or_nothing(hash, reporter))?;
                self.feed.push(&self.journal, &NewLine::new(&bytes), &blobs)?;
            }
        }
        let lines = self.feed.sources.files[file].stored_lines;
        self.begin_file(FileRole::Continues, Prefix { file, lines, next: None }, name).map(drop)
    }

    /// Appends the lines that are left in `transcript`, and brings `meta.json` up to date.
    pub fn append(
        &mut self,
        transcript: &mut Transcript<'_>,
        standing: Standing,
        reporter: &mut Reporter<'_>,
    ) -> Result<()> {
        let last_before = self.feed.sources.files[standing.file].last_line;
        self.feed.complete_last_line(&self.journal)?;
        while let Some(line) = transcript.next(reporter).map_err(|error| incomplete(None, error))? {
            let (number, line) = (line.number, NewLine::new(&line.bytes));
            if let Some(problem) = line.problem {
                let is_object = line.object.is_some();
                self.outcome.bad_lines += u64::from(!is_object);
                reporter.warn(Warning::KeptAsText { line: number, problem, is_object });
            }
            let saved = line.object.as_ref().and_then(|line| side::saved_result(line.as_json()));
            self.saved_results.extend(saved.map(|name| (name, number)));
            let pushed = self.feed.push(&self.journal, &line, &self.blobs);
            let converted = pushed.map_err(|error| incomplete(Some(number), error))?;
            self.outcome.new_lines += 1;
            self.outcome.turns += converted.turns;
            self.outcome.tool_calls += converted.tool_calls;
        }
        self.erase_finished_lines()?;
        // Only a new turn shows that the user has gone back to the older file.
        if let Some(file) = self.set_aside.take().filter(|_| self.outcome.turns == 0) {
            let SourceFile { lines_before: before, name, .. } =
                self.feed.sources.files[file].clone();
            let lines = before + self.feed.sources.files[file].lines();
            self.begin_file(
                FileRole::Replaces,
                Prefix { file, lines, next: None },
                name.as_deref(),
            )?;
        }
        let file = &self.feed.sources.files[standing.file];
        self.outcome.lines = file.lines();
        self.outcome.waiting_line = transcript.unfinished().map(|line| line.number);
        let heading = self.heading();
        notes::update(&self.journal, &heading, &self.heading_before, |notes| {
            notes.named = notes.titled && heading.meta() != self.feed.converter.heading().meta();
            if !standing.is_shorter {
                notes.unterminated.remove(&last_before);
                notes.unterminated.extend(transcript.lacks_newline().then_some(file.last_line));
            }
        })
    }

    /// What the transcript says of itself, with the title from beside it. If that has gone, the
    /// session keeps it until the lines give a new one.
    fn heading(&self) -> Heading {
        let mut heading = self.feed.converter.heading().clone();
        if let Some(Title { source, text }) = self.title.clone() {
            heading.title(source, Some(text));
        } else if heading.meta() == self.heading_before && Notes::of(&self.journal).named {
            let stored = self.journal.meta().ok().and_then(|meta| Some(meta.title()?.into_owned()));
            heading.title(TitleSource::Chosen, stored);
        }
        heading
    }

    /// Records what an archive needs to give the file back as it is now: its name, if that has
    /// changed, and the half-written line that it ends in.
    pub fn keep_name_and_rest(
        &mut self,
        transcript: &Transcript<'_>,
        standing: Standing,
        name: &str,
    ) -> Result<()> {
        let file = self.feed.sources.files[standing.file].clone();
        // A copy that has been taken out of the tool's folder has only the end of the name.
        if file.name.is_none_or(|stored| !Path::new(&stored).ends_with(name)) {
            self.feed.note(&self.journal, vec![name_event(standing.file, name)])?;
        }
        let bytes = transcript.unfinished().map(|line| &*line.bytes);
        let rest = bytes.map(|bytes| NewBlob::new(bytes.to_vec(), None).blob);
        if standing.file == self.feed.sources.newest_file() && file.half_line != rest {
            let event = SourceEvent::HalfLine(rest.clone()).into();
            match rest.as_ref().filter(|it| !self.feed.sources.is_erased(&it.hash)).zip(bytes) {
                Some(blob) => self.feed.attach(&self.journal, &self.blobs, blob, event)?,
                None => self.feed.note(&self.journal, vec![event])?,
            }
        }
        self.erase_finished_lines()
    }

    /// Erases the half-written lines that no file ends in any more.
    fn erase_finished_lines(&mut self) -> Result<()> {
        for rest in self.feed.sources.half_lines.clone() {
            self.feed.erase_superseded(&self.journal, &rest)?;
        }
        Ok(())
    }

    /// Stores a side file, unless the session has it as it is.
    pub fn keep_side_file(
        &mut self,
        file: &SideFile,
        precedence: Precedence,
        reporter: &mut Reporter<'_>,
    ) -> Result<()> {
        let is_new =
            file.store((&self.journal, &mut self.feed, &self.blobs), precedence, reporter)?;
        self.outcome.side_files += u64::from(is_new);
        Ok(())
    }

    /// Warns of the large results that the new lines name and that are none of `side_files`.
    pub fn warn_of_missing(&self, side_files: &[SideFile], reporter: &mut Reporter<'_>) {
        let names =
            side_files.iter().map(|file| &file.name).chain(self.feed.sources.side_files.keys());
        let names: std::collections::HashSet<_> =
            names.filter_map(|name| name.rsplit('/').next()).collect();
        let mut missing = self.saved_results.iter().filter(|(name, _)| !names.contains(&**name));
        if let Some((_, line)) = missing.next() {
            reporter
                .warn(Warning::SideFilesMissing { line: *line, count: 1 + missing.count() as u64 });
        }
    }

    pub fn has_new_lines(&self) -> bool {
        self.outcome.new_lines > 0
    }

    /// Closes the session, which makes all of it durable.
    pub fn finish(self) -> Result<Outcome> {
        let last_offset = self.journal.last_offset();
        self.journal.close()?;
        Ok(Outcome {
            appended: last_offset.get() - self.offset_before.get(),
            last_offset,
            open_turn: self.feed.converter.has_open_turn(),
            ..self.outcome
        })
    }
}

fn incomplete(line: Option<u64>, error: Error) -> Error {
    match error {
        Error::Stopped => error,
        _ => Error::Incomplete { line, source: Box::new(error) },
    }
}

fn name_event(file: usize, name: &str) -> AgentEvent {
    SourceEvent::Name { file, name: Some(name.to_owned()) }.into()
}
