//! Deciding which of a session's files a transcript is, and starting a new file when it needs one.

use std::collections::BTreeMap;

use journal_checkpoint::rewind_events;
use journal_core::{AgentEvent, Offset};
use journal_fs::{Store, View};
use journal_transcript::{FileLink, FileRole, HistoryBase, NewLine, SourceEvent, StoredLine};

use super::source::Source;
use super::writer::Writer;
use crate::error::{Conflict, Error, Result};
use crate::input::Transcript;
use crate::report::{Reporter, Warning};
use crate::session::compare::{Prefix, base_lines, shared_lines};
use crate::session::holder;

/// What becomes of a transcript that doesn't go on from the stored lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnMismatch {
    /// It is a conflict.
    Refuse,
    /// It may be shorter, as an older copy is. If a line differs, it is a conflict.
    AllowShorter,
    /// It may be shorter. If a line differs, it is a new version of the file with this number.
    Replace(usize),
}

/// Where a transcript belongs in its session.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Placement {
    /// The number of its file.
    pub file: usize,
    /// Whether the session has lines of that file which the transcript lacks.
    pub is_shorter: bool,
    /// If the transcript adds lines to an older file, this is the file that the conversation was in.
    pub interrupted_file: Option<usize>,
}

impl Placement {
    /// The place of a transcript whose further lines go at the end of the session.
    pub(super) fn at_end(writer: &Writer<'_>) -> Self {
        Self { file: writer.sources().newest_file(), ..Self::default() }
    }
}

/// Takes from `transcript` the lines that the session has, and starts a new file if the rest needs one.
/// Nothing is changed on a conflict.
pub(super) fn place(
    store: &Store,
    writer: &mut Writer<'_>,
    source: &Source<'_>,
    transcript: &mut Transcript<'_>,
    on_mismatch: OnMismatch,
    reporter: &mut Reporter<'_>,
) -> Result<Placement> {
    let (view, sources, heading) =
        (writer.journal.latest()?, writer.sources(), &source.opening.heading);
    let mut files: Vec<_> = sources.current_files().collect();
    if let OnMismatch::Replace(own) = on_mismatch {
        files.sort_by_key(|file| *file != own);
    }
    let Some(shared) = shared_lines(sources, &files, &view, transcript, reporter)? else {
        if let Some(base) = &heading.base {
            inherit(store, writer, source, base, reporter)?;
        }
        return Ok(Placement::at_end(writer));
    };
    let lines = shared.lines - sources.files[shared.file].lines_before;
    let next_line = transcript.peek(reporter)?.map(|line| line.number);
    // When Codex reverts a thread, it starts a rollout that goes on from some lines of the old one.
    let is_same_thread = heading.id == writer.state.converter.heading().id;
    if let Some(base) = heading.base.as_ref().filter(|_| lines == 0 && is_same_thread)
        && on_mismatch != OnMismatch::Replace(shared.file)
        && let Some(kept) = base_lines(sources, &view, base)?
    {
        return begin_file(writer, FileRole::Continues, kept, source.name);
    }
    let refuse = |conflict| Err(Error::Conflict { session: view.id().clone(), conflict });
    match (shared.next, next_line, on_mismatch) {
        (Some(_), None, OnMismatch::Refuse) => refuse(Conflict::Shorter { lines }),
        // A new version would have the redacted lines again.
        (Some(_), Some(line), OnMismatch::Replace(_)) if !writer.protection.is_redacted => {
            reporter.warn(Warning::Rewritten { line, earlier_end: view.last_offset() });
            begin_file(writer, FileRole::Replaces, shared, source.name)
        }
        (Some(offset), Some(line), _) => refuse(Conflict::LineDiffers { line, offset }),
        (None, Some(_), _) if shared.file != sources.newest_file() => {
            let interrupted_file = sources.current_files().next().filter(|it| *it != shared.file);
            let placement = begin_file(writer, FileRole::Replaces, shared, source.name)?;
            Ok(Placement { interrupted_file, ..placement })
        }
        (next, ..) => {
            Ok(Placement { file: shared.file, is_shorter: next.is_some(), interrupted_file: None })
        }
    }
}

/// Makes `file` the one that the conversation is in again, with all of its lines.
pub(super) fn return_to(writer: &mut Writer<'_>, file: usize) -> Result<()> {
    let stored = writer.sources().files[file].clone();
    let whole = Prefix { file, lines: stored.lines_before + stored.lines(), next: None };
    begin_file(writer, FileRole::Replaces, whole, stored.name.as_deref()).map(drop)
}

/// Starts a file that keeps the lines of `kept`, and undoes the events of all later lines.
fn begin_file(
    writer: &mut Writer<'_>,
    role: FileRole,
    kept: Prefix,
    name: Option<&str>,
) -> Result<Placement> {
    let sources = writer.sources();
    let mut events =
        vec![SourceEvent::File(FileLink { role, file: kept.file, keeps: kept.lines }).into()];
    if let Some(name) = name {
        let file = sources.files.len();
        events.push(SourceEvent::Name { file, name: Some(name.to_owned()) }.into());
    }
    // A source line has no part in the conversation, so the kept lines end just after the next line.
    if let Some(last_kept) = kept.next.or(sources.end(kept.file)) {
        events.extend(rewind_all_branches(&writer.journal.latest()?, last_kept)?);
    }
    writer.append_events(events)?;
    Ok(Placement::at_end(writer))
}

/// The events that put every branch back as it was just after the record at `last_kept`.
fn rewind_all_branches(view: &View, last_kept: Offset) -> Result<Vec<AgentEvent>> {
    // For each branch: its last record that stays, and whether it has later records.
    let mut branches = BTreeMap::<String, (Offset, bool)>::new();
    view.records(..).visit::<Error>(|record| {
        let (target, has_later) = branches.entry(record.branch().into_owned()).or_default();
        match record.offset() <= last_kept {
            true => *target = record.offset(),
            false => *has_later = true,
        }
        Ok(())
    })?;
    let changed = branches.iter().filter(|(_, (_, has_later))| *has_later);
    Ok(rewind_events(view, changed.map(|(branch, (target, _))| (branch.as_str(), *target)))?)
}

/// Copies the start of a conversation from the session that holds it, or warns that no session does.
fn inherit(
    store: &Store,
    writer: &mut Writer<'_>,
    source: &Source<'_>,
    base: &HistoryBase,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    let Some((holder, kept)) = holder::find(store, &source.opening.heading, writer.journal.id())?
    else {
        reporter.warn(Warning::BaseMissing { id: base.id.clone(), lines: base.end_ordinal });
        return Ok(());
    };
    // An import that was stopped may have copied some of the lines already. Those are undone.
    let next = (writer.journal.last_offset() > Offset::ZERO).then_some(Offset::ZERO);
    let file =
        begin_file(writer, FileRole::Inherited, Prefix { file: 0, lines: 0, next }, None)?.file;

    let holders_blobs = writer.blobs.with_parent(store, Some(holder.reader.clone()));
    let own_blobs = std::mem::replace(&mut writer.blobs, holders_blobs);
    let lines = holder.sources.conversation_lines(&holder.view, kept.file);
    for record in lines.take(kept.lines as usize) {
        if let Some(line) = StoredLine::of(&record?) {
            let bytes = line.bytes(|hash| holder.blob_or_nothing(hash, reporter))?;
            let masked = writer.masker.and_then(|mask| mask(&bytes));
            writer.append_line(&NewLine::new(masked.as_deref().unwrap_or(&bytes)))?;
        }
    }
    writer.blobs = own_blobs;

    let copied = Prefix { file, lines: writer.sources().files[file].stored_lines, next: None };
    begin_file(writer, FileRole::Continues, copied, source.name).map(drop)
}
