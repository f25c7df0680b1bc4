//! The steps of importing one transcript into one open session.
//!
//! `import` and `archive` both come here. Each opens and closes the session in its own way, and gives a
//! [`Policy`] for the decisions in which the two differ.

use std::collections::HashSet;
use std::path::Path;

use journal_core::Offset;
use journal_fs::Store;
use journal_transcript::{Format, Heading, NewBlob, NewLine, Protection, SourceEvent, TitleSource};
use serde::Serialize;

use super::masking::masked_text;
use super::placement::{self, OnMismatch, Placement};
use super::side_files::{self, Precedence, StoredSideFiles};
use super::source::Source;
use super::writer::Writer;
use crate::error::Result;
use crate::input::Transcript;
use crate::report::{Reporter, Warning};
use crate::session::Notes;
use crate::session::notes::{self, MetaValues};
use crate::tools::{SideFile, Title, side_folder};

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
    /// The new lines that are not JSON objects. They are stored, and give events only if they end in a
    /// whole line.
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

/// Where the reading of a transcript starts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// At its first line. It is compared with the stored lines.
    Compare(OnMismatch),
    /// Just after the stored lines of the session's newest file.
    Resume,
}

/// The decisions in which `import` and `archive` differ.
pub(crate) trait Policy {
    /// Is asked once the transcript has been placed, before any line is appended. An error refuses it.
    fn accept(
        &self,
        writer: &Writer<'_>,
        placement: Placement,
        reporter: &mut Reporter<'_>,
    ) -> Result<Acceptance>;

    /// How to store a side file, or `None` to pass over it.
    fn precedence(
        &self,
        file: &SideFile,
        placement: Placement,
        is_copy: bool,
    ) -> Option<Precedence>;
}

/// On what terms a transcript is imported.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Acceptance {
    /// Whether the session follows another file with the same lines. Unless the transcript adds a line, it
    /// is then only a copy of that file.
    pub may_be_copy: bool,
    /// Whether to ignore the title beside the transcript.
    pub ignores_title: bool,
    /// Whether to record the file's present name and its half-written line, so that an export can give
    /// the file back exactly as it is now.
    pub records_file: bool,
}

/// What [`import`] did.
pub(crate) struct Imported {
    pub outcome: Outcome,
    pub placement: Placement,
    /// Whether the transcript turned out to be only a copy of the file that the session follows.
    pub is_copy: bool,
    pub side_files: StoredSideFiles,
}

/// Gives a session what it lacks of a transcript and its side files, and brings `meta.json` up to date.
/// The records are durable once the caller has synced or closed the journal.
pub(crate) fn import(
    store: &Store,
    writer: &mut Writer<'_>,
    source: &Source<'_>,
    transcript: &mut Transcript<'_>,
    start: Start,
    policy: &dyn Policy,
    reporter: &mut Reporter<'_>,
) -> Result<Imported> {
    let offset_before = writer.journal.last_offset();
    let meta_before = writer.state.converter.heading().meta();
    let placement = match start {
        Start::Compare(rule) => {
            placement::place(store, writer, source, transcript, rule, reporter)?
        }
        Start::Resume => Placement::at_end(writer),
    };
    let terms = policy.accept(writer, placement, reporter)?;

    let last_line_before = writer.sources().files[placement.file].last_line;
    let (outcome, saved_results) = append_lines(writer, transcript, reporter)?;
    // Only a new turn shows that the user has gone back to an older file.
    if let Some(file) = placement.interrupted_file.filter(|_| outcome.turns == 0) {
        placement::return_to(writer, file)?;
    }
    let title = safe_title(writer, source.title.filter(|_| !terms.ignores_title))?;
    let heading = heading(writer, title, &meta_before);
    notes::update(writer.journal, &heading, &meta_before, |notes| {
        notes.named = notes.titled && heading.meta() != writer.state.converter.heading().meta();
        notes.rewritten = writer.sources().rewrites() > 0;
        if !placement.is_shorter {
            let last_line = writer.sources().files[placement.file].last_line;
            notes.unterminated.remove(&last_line_before);
            notes.unterminated.extend(transcript.lacks_newline().then_some(last_line));
        }
    })?;

    // An old backup must not change what the session gives back.
    let is_copy = terms.may_be_copy && outcome.new_lines == 0;
    if terms.records_file && !is_copy && !placement.is_shorter {
        record_name(writer, placement.file, source.name)?;
        record_half_line(writer, placement.file, transcript)?;
    }
    let precedence = |file: &SideFile| policy.precedence(file, placement, is_copy);
    let stored =
        side_files::store_all(writer, source.side_files.unwrap_or_default(), precedence, reporter);
    if let Some(side_files) = source.side_files {
        warn_of_missing_results(writer, &saved_results, side_files, reporter);
    }

    let last_offset = writer.journal.last_offset();
    let outcome = Outcome {
        format: Some(writer.state.converter.format()),
        lines: writer.sources().files[placement.file].lines(),
        appended: last_offset.get() - offset_before.get(),
        last_offset,
        open_turn: writer.state.converter.has_open_turn(),
        waiting_line: transcript.half_line().map(|line| line.number),
        side_files: stored.count,
        ..outcome
    };
    Ok(Imported { outcome, placement, is_copy, side_files: stored })
}

/// A large result that a line says was saved in a side file.
struct SavedResult {
    file_name: String,
    line: u64,
}

/// Appends the lines that are left in `transcript`. The outcome has only the counts of those lines.
fn append_lines(
    writer: &mut Writer<'_>,
    transcript: &mut Transcript<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<(Outcome, Vec<SavedResult>)> {
    let (mut outcome, mut saved_results) = (Outcome::default(), Vec::new());
    writer.complete_last_line()?;
    while let Some(line) = transcript.next(reporter).map_err(|error| error.incomplete(None))? {
        let masked = writer.masker.and_then(|mask| mask(&line.bytes));
        if masked.is_some() {
            writer.note_masking()?;
        }
        let protection = Protection { is_masked: masked.is_some(), is_redacted: false };
        let (number, line) = (line.number, NewLine::new(masked.as_ref().unwrap_or(&line.bytes)));
        if let Some(problem) = line.problem {
            let is_object = line.object.is_some();
            outcome.bad_lines += u64::from(!is_object);
            reporter.warn(Warning::KeptAsText { line: number, problem, is_object });
        }
        let saved = line.object.as_ref().and_then(|line| side_folder::saved_result(line.as_json()));
        saved_results.extend(saved.map(|file_name| SavedResult { file_name, line: number }));
        let (turns, tool_calls) = writer
            .append_line_with(&line, protection)
            .map_err(|error| error.incomplete(Some(number)))?;
        outcome.new_lines += 1;
        outcome.turns += turns;
        outcome.tool_calls += tool_calls;
    }
    writer.erase_finished_half_lines()?;
    Ok((outcome, saved_results))
}

/// The title from beside a transcript, without its secrets. Nothing shows whether it has what was redacted from
/// the session, so a redacted session takes no such title.
fn safe_title(writer: &mut Writer<'_>, title: Option<&Title>) -> Result<Option<Title>> {
    let Some(title) = title.filter(|_| !writer.protection.is_redacted) else { return Ok(None) };
    let Some(text) = masked_text(writer.masker, &title.text) else {
        return Ok(Some(title.clone()));
    };
    writer.note_masking()?;
    Ok(Some(Title { text, source: title.source }))
}

/// What the transcript says of itself, with the `title` from beside it. If such a title has gone, the
/// session keeps it until the lines give a new title.
fn heading(writer: &Writer<'_>, title: Option<Title>, meta_before: &MetaValues) -> Heading {
    let mut heading = writer.state.converter.heading().clone();
    if let Some(Title { source, text }) = title {
        heading.title(source, Some(text));
    } else if heading.meta() == *meta_before && Notes::of(writer.journal).named {
        heading.title(TitleSource::Chosen, notes::title(writer.journal));
    }
    heading
}

/// Records the path that `file` has in the tool's folder, if that has changed.
fn record_name(writer: &mut Writer<'_>, file: usize, name: Option<&str>) -> Result<()> {
    let stored = writer.sources().files[file].name.as_ref();
    // A copy that has been taken out of the tool's folder has only the end of the name.
    match name.filter(|name| stored.is_none_or(|stored| !Path::new(stored).ends_with(name))) {
        Some(name) => {
            writer.append_events([SourceEvent::Name { file, name: Some(name.into()) }.into()])
        }
        None => Ok(()),
    }
}

/// Records the half-written line that `file` ends in, if that has changed.
fn record_half_line(
    writer: &mut Writer<'_>,
    file: usize,
    transcript: &Transcript<'_>,
) -> Result<()> {
    let half_line = transcript.half_line().filter(|_| !writer.refuses_fragments());
    let half_line = half_line.map(|line| NewBlob::new(line.bytes.clone(), None));
    let blob = half_line.as_ref().map(|half_line| half_line.blob.clone());
    if file == writer.sources().newest_file() && writer.sources().files[file].half_line != blob {
        let event = SourceEvent::HalfLine(blob).into();
        match half_line.filter(|it| !writer.sources().is_erased(&it.blob.hash)) {
            Some(NewBlob { blob, content }) => writer.append_with_blob(event, &blob, &*content)?,
            None => writer.append_events([event])?,
        }
    }
    writer.erase_finished_half_lines()
}

/// Warns of the saved results that are neither among `side_files` nor in the session.
fn warn_of_missing_results(
    writer: &Writer<'_>,
    results: &[SavedResult],
    side_files: &[SideFile],
    reporter: &mut Reporter<'_>,
) {
    let paths = side_files.iter().map(|file| &file.name).chain(writer.sources().side_files.keys());
    let names: HashSet<_> = paths.filter_map(|path| path.rsplit('/').next()).collect();
    let mut missing = results.iter().filter(|result| !names.contains(&*result.file_name));
    if let Some(&SavedResult { line, .. }) = missing.next() {
        reporter.warn(Warning::SideFilesMissing { line, count: 1 + missing.count() as u64 });
    }
}
