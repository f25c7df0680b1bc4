//! Writing a session's files into a folder, as its tool laid them out.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use journal_fs::Store;

use super::mirror;
use crate::error::{Error, Result};
use crate::export::lines::Export;
use crate::export::target::{Content, Target};
use crate::input::lines::Input;
use crate::input::opening::Opening;
use crate::input::transcript::{OPENING_BYTES, Transcript};
use crate::report::warning::{Reporter, Sink, Warning};
use crate::session::holder;
use crate::tools::names as layout;
use journal_transcript::FileRole;
use journal_transcript::Format;
use journal_transcript::StoredLine;

impl Export {
    /// Writes the transcript, its side files and those of its subagents in `store` below `dir`, and
    /// returns their paths. They get the paths that they had in the tool's folder, such as
    /// `projects/-home-dev/ID.jsonl`, less any start of that which `dir` already ends in. A Codex fork
    /// that only points at its parent's rollout comes with that.
    ///
    /// A file that is there already with the same bytes, compressed or not, is left and listed. The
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
        let (dir, reporter) = (dir.as_ref(), &mut Reporter::new(sink));
        let name = self.name_of(self.newest_file()?, None)?;
        let mut subagents = Vec::new();
        for id in store.subagents()?.of(self.view.id()) {
            match Self::new(&store.reader(id)?) {
                Ok(subagent) => subagents.push(subagent),
                Err(error) => reporter.leave_out(error),
            }
        }
        subagents.sort_by_cached_key(|it| {
            Reverse(it.reader.meta().ok().and_then(|meta| meta.created_at()))
        });
        let mut targets = self.targets(None, reporter)?;
        let mut names: HashSet<_> = targets.iter().map(|target| target.name.clone()).collect();
        for subagent in &subagents {
            for target in subagent.targets(Some((self, &name)), reporter)? {
                match names.insert(target.name.clone()) {
                    true => targets.push(target),
                    false => {
                        reporter.warn(Warning::SameFile { session: subagent.view.id().clone() })
                    }
                }
            }
        }

        let (ancestors, copy) = self.ancestors(store, reporter)?;
        let mut starts = Vec::new();
        for ancestor in &ancestors {
            starts.extend(ancestor.targets(None, reporter)?);
        }
        if let Some(file) = copy {
            let session = ancestors.last().unwrap_or(self);
            let (id, start) = session.origin(file)?;
            let own = layout::usual_name(Format::Codex, &id, start);
            let name = layout::rollout_beside(&name, &own);
            starts.push(Target {
                session,
                name,
                content: Content::Transcript(file),
                may_have_grown: true,
            });
        }
        let starts = starts.into_iter().filter(|target| names.insert(target.name.clone()));
        targets.extend(starts.map(|target| Target { may_have_grown: true, ..target }));

        let (mut files, mut absent) = (Vec::new(), Vec::new());
        for target in &targets {
            let path = target.path_in(dir)?;
            let existing = target.existing(&path, reporter)?;
            if existing.is_none() {
                absent.push((target, path.clone()));
            }
            files.push(existing.unwrap_or(path));
        }
        // The transcript goes last, so that the tool never finds it without the files that it needs.
        for (target, path) in absent.into_iter().rev() {
            target.create(&path, reporter)?;
        }
        match reporter.first_loss.take() {
            Some(loss) => Err(Error::PartlyExported { files, source: Box::new(loss) }),
            None => Ok(files),
        }
    }

    /// The sessions whose rollouts hold the start of this one's conversation, the nearest first. If the
    /// store lacks the next, the last of them may have a copy of its lines. The second result is then
    /// the number of that file.
    fn ancestors(
        &self,
        store: &Store,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Vec<Self>, Option<usize>)> {
        let mut ancestors = Vec::<Self>::new();
        loop {
            let child = ancestors.last().unwrap_or(self);
            let Some(opening) = child.first_opening()? else { break };
            let Some(base) = &opening.heading.base else { break };
            if let Some((holder, _)) = holder::find(store, &opening, child.view.id())? {
                let is_known = |other: &Self| other.view.id() == holder.view.id();
                if is_known(self) || ancestors.iter().any(is_known) {
                    break;
                }
                ancestors.push(holder);
                continue;
            }
            let copy =
                child.sources.files.iter().rposition(|it| it.link.role == FileRole::Inherited);
            match copy {
                Some(file) if child.origin(file)?.0 == base.id => {
                    return Ok((ancestors, Some(file)));
                }
                _ => reporter
                    .warn(Warning::BaseMissing { id: base.id.clone(), lines: base.end_ordinal }),
            }
            break;
        }
        Ok((ancestors, None))
    }

    /// What the header of the oldest of the session's rollouts says, if it holds any.
    fn first_opening(&self) -> Result<Option<Opening>> {
        let is_codex = self.sources.format.as_deref() == Some(Format::Codex.name());
        let Some(file) = self.sources.current_files().last().filter(|_| is_codex) else {
            return Ok(None);
        };
        let record = self.sources.lines(self.records(), file).next().transpose()?;
        let header = record.as_ref().and_then(StoredLine::of).and_then(|line| line.object());
        let Some(header) = header else { return Ok(None) };
        let input = Input::from_reader("the header", header.text().as_bytes());
        let transcript = Transcript::open(input, OPENING_BYTES, &mut Reporter::new(&mut ()))?;
        Ok(Opening::of(&transcript, Some(Format::Codex)).ok().flatten())
    }

    /// The session's own files. If it is a subagent, `parent` is its ancestor and that one's name.
    fn targets(
        &self,
        parent: Option<(&Self, &str)>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<Target<'_>>> {
        let target = |name, content| Target { session: self, name, content, may_have_grown: false };
        let mut targets = Vec::new();
        for file in self.sources.current_files() {
            let files = match self.mirror_key(file) {
                Some(key) => self.mirrored_files(&key, file)?,
                None => vec![(self.name_of(file, parent)?, Content::Transcript(file))],
            };
            targets.extend(files.into_iter().map(|(name, content)| target(name, content)));
        }
        let Some(name) = targets.first().map(|newest| newest.name.clone()) else {
            return Ok(targets);
        };
        for (in_folder, blob) in &self.sources.side_files {
            if self.open_blob(&blob.hash, reporter)?.is_some() {
                targets.push(target(layout::side_name(&name, in_folder), Content::Blob(blob.hash)));
            }
        }
        Ok(targets)
    }

    /// The key under which the Claude Agent SDK mirrored the lines of `file`, unless an import named it.
    fn mirror_key(&self, file: usize) -> Option<mirror::Key> {
        self.sources.files[file].name.is_none().then(|| mirror::Key::of(&self.reader)).flatten()
    }

    /// The files that the SDK would write for the lines of `file`, with their names.
    fn mirrored_files(&self, key: &mirror::Key, file: usize) -> Result<Vec<(String, Content)>> {
        if key.subpath.is_none() {
            return Ok(vec![(key.name("jsonl"), Content::Transcript(file))]);
        }
        let (mut has_lines, mut newest) = (self.view.damage().is_some(), None);
        // Whatever is wrong with the lines is reported when they are written.
        self.lines_of(file, &mut Reporter::new(&mut ()), |line| {
            match mirror::metadata(line.bytes) {
                Some(metadata) => newest = Some(metadata),
                None => has_lines = true,
            }
            Ok::<_, Error>(())
        })?;
        let transcript = has_lines.then(|| (key.name("jsonl"), Content::Subagent(file)));
        let sidecar = newest.map(|metadata| (key.name("meta.json"), Content::Json(metadata)));
        Ok(transcript.into_iter().chain(sidecar).collect())
    }

    /// The name that a file was imported under or, if it had none, the one that its tool would give it.
    fn name_of(&self, file: usize, parent: Option<(&Self, &str)>) -> Result<String> {
        if let Some(name) = &self.sources.files[file].name {
            // The parent's file may have been moved since, and its side folder with it.
            let in_folder = name.find("/subagents/").map(|slash| &name[slash + 1..]);
            let moved =
                parent.zip(in_folder).map(|((_, parent), it)| layout::side_name(parent, it));
            return Ok(moved.unwrap_or_else(|| name.clone()));
        }
        if let Some(key) = self.mirror_key(file) {
            return Ok(key.name("jsonl"));
        }
        let format = self.sources.format.as_deref().and_then(Format::from_name);
        let format = format.ok_or_else(|| Error::NotImported(self.view.id().clone()))?;
        if let (Format::Claude, Some((parent, name))) = (format, parent) {
            let own = self.view.id().as_str();
            let own = own.strip_prefix(&format!("{}.", parent.view.id())).unwrap_or(own);
            return Ok(layout::side_name(name, &format!("subagents/{own}.jsonl")));
        }
        let (id, start) = self.origin(file)?;
        Ok(layout::usual_name(format, &id, start))
    }
}
