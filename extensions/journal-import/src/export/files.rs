//! Writing a session's files into a folder, as its tool laid them out.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use journal_fs::{Reader, Store};
use journal_transcript::{FileRole, Format, Heading, StoredLine, read_heading};

use super::lines::Export;
use super::mirror;
use super::output::{Content, Existing, OutputFile};
use super::place::Destination;
use crate::error::{Error, Result};
use crate::report::{Reporter, Sink, Warning};
use crate::session::{StoredSession, holder};
use crate::tools::{codex, session_names, side_folder};

impl Export {
    /// Writes the transcript, its side files and those of its subagents in `store` below `dir`, and
    /// returns their paths. They get the paths that they had in the tool's folder, such as
    /// `projects/-home-dev/ID.jsonl`, less any start of that which `dir` already ends in. A Codex fork
    /// that only points at its parent's rollout comes with that.
    ///
    /// Claude Code and pi have a folder for each project. The files go into the folder of [`cwd`](Self::cwd) if
    /// that is set, else into `dir` if that is such a folder, else into one in which the session has been
    /// before, if its file is still there.
    ///
    /// A file that is there already with the same bytes, compressed or not, is left and listed. One that
    /// has only their start gets the rest appended, as when the session went on on another machine. The
    /// others appear whole, are durable on return, and can be read only by their owner.
    ///
    /// # Errors
    ///
    /// - [`Error::InTheWay`], before anything is written, if a different file has one of the paths,
    ///   or if a stored name or a symbolic link would lead out of `dir`.
    /// - [`Error::PartlyExported`] if anything is damaged, once all that is intact has been written.
    ///   The sink is warned of each thing that is left out.
    /// - [`Error::Write`], and those of [`new`](Self::new) and [`for_each_line`](Self::for_each_line).
    pub fn write_to(
        &self,
        store: &Store,
        dir: impl AsRef<Path>,
        sink: &mut dyn Sink,
    ) -> Result<Vec<PathBuf>> {
        let (session, reporter) = (&self.session, &mut Reporter::new(sink));
        let to = Destination { dir: dir.as_ref(), cwd: self.cwd.as_deref() };
        let name = name_of(session, session.newest_file()?, None, to)?;
        let subagents = subagents(store, session, reporter)?;
        let mut outputs = files_of(session, None, to, reporter)?;
        let mut names: HashSet<_> = outputs.iter().map(|output| output.name.clone()).collect();
        for subagent in &subagents {
            for output in files_of(subagent, Some((session, &name)), to, reporter)? {
                match names.insert(output.name.clone()) {
                    true => outputs.push(output),
                    false => reporter.warn(Warning::SameFile { session: subagent.id().clone() }),
                }
            }
        }

        let (ancestors, inherited_file) = ancestors(store, session, reporter)?;
        let mut starts = Vec::new();
        for ancestor in &ancestors {
            starts.extend(files_of(ancestor, None, to, reporter)?);
        }
        if let Some(file) = inherited_file {
            let session = ancestors.last().unwrap_or(session);
            let name = codex::rollout_beside(&name, &usual_name(session, file, Format::Codex)?);
            starts.push(OutputFile::new(session, name, Content::Transcript(file)));
        }
        let starts = starts.into_iter().filter(|output| names.insert(output.name.clone()));
        outputs.extend(starts.map(|output| OutputFile { may_have_grown: true, ..output }));

        let files = write_all(&outputs, to.dir, reporter)?;
        match reporter.first_loss.take() {
            Some(loss) => Err(Error::PartlyExported { files, source: Box::new(loss) }),
            None => Ok(files),
        }
    }
}

/// Writes those of `outputs` that are not below `dir` yet, and returns the paths of all of them. It
/// writes nothing if anything is in the way of one.
fn write_all(
    outputs: &[OutputFile<'_>],
    dir: &Path,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<PathBuf>> {
    let mut places = Vec::new();
    for output in outputs {
        places.push(output.existing(output.path_in(dir)?, reporter)?);
    }
    // The transcript goes last, so that the tool never finds it without the files that it needs.
    for (output, (path, existing)) in outputs.iter().zip(&places).rev() {
        match *existing {
            Existing::Nothing => output.create(path, reporter)?,
            Existing::Start(bytes) => output.complete(path, bytes, reporter)?,
            Existing::All => {}
        }
    }
    Ok(places.into_iter().map(|(path, _)| path).collect())
}

/// The subagents of `session` that can be read, newest first.
fn subagents(
    store: &Store,
    session: &StoredSession,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<StoredSession>> {
    let mut subagents = Vec::new();
    for id in store.subagents()?.of(session.id()) {
        match StoredSession::read(&store.reader(id)?) {
            Ok(subagent) => subagents.push(subagent),
            Err(error) => reporter.leave_out(error),
        }
    }
    subagents
        .sort_by_cached_key(|it| Reverse(it.reader.meta().ok().and_then(|it| it.created_at())));
    Ok(subagents)
}

/// The sessions whose rollouts hold the start of the conversation in `session`, nearest first.
///
/// If the store lacks the next ancestor, the oldest session that it has may hold an inherited copy of that
/// ancestor's lines. The second result is then the number of that file.
fn ancestors(
    store: &Store,
    session: &StoredSession,
    reporter: &mut Reporter<'_>,
) -> Result<(Vec<StoredSession>, Option<usize>)> {
    let mut ancestors = Vec::<StoredSession>::new();
    loop {
        let child = ancestors.last().unwrap_or(session);
        let heading = first_rollout_heading(child)?;
        let Some(base) = &heading.base else { return Ok((ancestors, None)) };
        if let Some((holder, _)) = holder::find(store, &heading, child.id())? {
            if [session].into_iter().chain(&ancestors).any(|met| met.id() == holder.id()) {
                return Ok((ancestors, None));
            }
            ancestors.push(holder);
            continue;
        }
        let copy = child.sources.files.iter().rposition(|it| it.link.role == FileRole::Inherited);
        if let Some(file) = copy
            && child.tool_id_and_start(file)?.0 == base.id
        {
            return Ok((ancestors, copy));
        }
        reporter.warn(Warning::BaseMissing { id: base.id.clone(), lines: base.end_ordinal });
        return Ok((ancestors, None));
    }
}

/// What the header of the session's oldest rollout says. It says nothing if the session is not Codex's.
fn first_rollout_heading(session: &StoredSession) -> Result<Heading> {
    let sources = &session.sources;
    let is_codex = sources.format.as_deref() == Some(Format::Codex.name());
    let file = sources.current_files().last().filter(|_| is_codex);
    let record = file.and_then(|file| sources.lines(session.records(), file).next()).transpose()?;
    let header = record.as_ref().and_then(StoredLine::of).and_then(|line| line.object());
    Ok(read_heading(Format::Codex, header.iter().map(|header| header.text().as_bytes())))
}

/// The session that is being exported and its path in the tool's folder, for one of its subagents.
type ExportedParent<'a> = Option<(&'a StoredSession, &'a str)>;

/// A session's own files: its transcripts, newest first, and then its side files.
fn files_of<'a>(
    session: &'a StoredSession,
    parent: ExportedParent<'_>,
    to: Destination<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<OutputFile<'a>>> {
    let mut outputs = Vec::new();
    for file in session.sources.current_files() {
        match mirror_key(session, file).filter(|key| key.subpath.is_some()) {
            Some(key) => outputs.extend(mirrored_subagent(session, &key, file, parent)?),
            None => {
                let name = name_of(session, file, parent, to)?;
                outputs.push(OutputFile::new(session, name, Content::Transcript(file)));
            }
        }
    }
    let Some(newest) = outputs.first().map(|output| output.name.clone()) else {
        return Ok(outputs);
    };
    for (in_folder, blob) in &session.sources.side_files {
        if session.if_intact(&blob.hash, Reader::open_blob, reporter)?.is_some() {
            let name = side_folder::name_in_home(&newest, in_folder);
            outputs.push(OutputFile::new(session, name, Content::Blob(blob.hash)));
        }
    }
    Ok(outputs)
}

/// The key under which the Claude Agent SDK mirrored the lines of `file`, unless an import named the file.
fn mirror_key(session: &StoredSession, file: usize) -> Option<mirror::Key> {
    session.sources.files[file].name.is_none().then(|| mirror::Key::of(&session.reader)).flatten()
}

/// The files that the SDK would write for a subagent: its transcript, and its `.meta.json`.
fn mirrored_subagent<'a>(
    session: &'a StoredSession,
    key: &mirror::Key,
    file: usize,
    parent: ExportedParent<'_>,
) -> Result<impl Iterator<Item = OutputFile<'a>> + use<'a>> {
    let (mut has_lines, mut newest) = (session.view.damage().is_some(), None);
    // Whatever is wrong with the lines is reported when they are written.
    session.for_each_line(file, &mut Reporter::default(), |line| {
        match mirror::metadata(line.bytes) {
            Some(metadata) => newest = Some(metadata),
            None => has_lines = true,
        }
        Ok::<_, Error>(())
    })?;
    let output = |extension, content| {
        OutputFile::new(session, beside_parent(key.name(extension), parent), content)
    };
    let transcript = has_lines.then(|| output("jsonl", Content::Subagent(file)));
    Ok(transcript.into_iter().chain(newest.map(|json| output("meta.json", Content::Json(json)))))
}

/// The path in the tool's folder that a file gets.
fn name_of(
    session: &StoredSession,
    file: usize,
    parent: ExportedParent<'_>,
    to: Destination<'_>,
) -> Result<String> {
    let name = imported_name(session, file, parent)?;
    match session.format() {
        Ok(Format::Claude) if parent.is_some() && name.contains("/subagents/") => {
            Ok(beside_parent(name, parent))
        }
        Ok(format) => to.name(session, name, || usual_name(session, file, format)),
        Err(_) => Ok(name),
    }
}

/// A subagent's `name`, moved into the side folder that its parent has now.
fn beside_parent(name: String, parent: ExportedParent<'_>) -> String {
    let in_folder = name.find("/subagents/").map(|slash| &name[slash + 1..]);
    let moved =
        parent.zip(in_folder).map(|((_, parent), it)| side_folder::name_in_home(parent, it));
    moved.unwrap_or(name)
}

/// The name that a file was imported under. If it had none, this is the name that its tool would give it.
fn imported_name(
    session: &StoredSession,
    file: usize,
    parent: ExportedParent<'_>,
) -> Result<String> {
    if let Some(name) = &session.sources.files[file].name {
        return Ok(name.clone());
    }
    if let Some(key) = mirror_key(session, file) {
        return Ok(key.name("jsonl"));
    }
    let format = session.format()?;
    if let (Format::Claude, Some((parent, name))) = (format, parent) {
        let own = session.id().as_str();
        let own = own.strip_prefix(&format!("{}.", parent.id())).unwrap_or(own);
        return Ok(side_folder::name_in_home(name, &format!("subagents/{own}.jsonl")));
    }
    usual_name(session, file, format)
}

/// What the tool would call `file`, going by the id and the time in its lines.
fn usual_name(session: &StoredSession, file: usize, format: Format) -> Result<String> {
    let (id, start) = session.tool_id_and_start(file)?;
    let id = session_names::from_tool_id(&id);
    Ok(format.layout().file_name(id.as_ref().map_or("session", |id| id.as_str()), start))
}
