//! Writing a session's files into a folder, as its tool laid them out.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use journal_core::Digest;
use journal_fs::{BlobError, Store};

use crate::error::{Error, Result};
use crate::export::{Export, blob_or_nothing};
use crate::formats::Format;
use crate::layout;
use crate::sink::{Reporter, Sink, Warning};

/// A file to be written.
struct Target<'a> {
    session: &'a Export,
    /// Its path in the tool's folder, which comes from the session and can't be trusted.
    name: String,
    content: Content,
}

enum Content {
    /// The source file with this number.
    Transcript(usize),
    Blob(Digest),
}

impl Export {
    /// Writes the transcript, its side files and those of its subagents in `store` below `dir`, and
    /// returns their paths. They get the paths that they had in the tool's folder, such as
    /// `projects/-home-dev/ID.jsonl`, less any start of that which `dir` already ends in.
    ///
    /// A file that is there already with the same bytes is left, and listed. The others appear whole,
    /// are durable on return, and can be read only by their owner.
    ///
    /// # Errors
    ///
    /// - [`Error::InTheWay`], before anything is written, if a different file has one of the paths,
    ///   or if a stored name or a symbolic link would lead out of `dir`.
    /// - That of a subagent which is damaged, once the other files have been written.
    /// - [`Error::Write`], and those of [`new`](Self::new) and [`for_each_line`](Self::for_each_line).
    pub fn write_to(
        &self,
        store: &Store,
        dir: impl AsRef<Path>,
        sink: &mut dyn Sink,
    ) -> Result<Vec<PathBuf>> {
        let (dir, reporter) = (dir.as_ref(), &mut Reporter::new(sink));
        let name = self.name_of(self.newest_file()?, None)?;
        let (mut subagents, mut unreadable) = (Vec::new(), None);
        for id in store.subagents()?.of(self.view.id()) {
            match Self::new(&store.reader(id)?) {
                Ok(subagent) => subagents.push(subagent),
                Err(error) => unreadable = unreadable.or(Some(error)),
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

        let (mut paths, mut absent) = (Vec::new(), Vec::new());
        for target in &targets {
            let path = path_in(dir, &target.name)?;
            if !target.is_at(&path, reporter)? {
                absent.push((target, path.clone()));
            }
            paths.push(path);
        }
        // The transcript goes last, so that the tool never finds it without its side files.
        for (target, path) in absent.into_iter().rev() {
            target.create(&path, reporter)?;
        }
        unreadable.map_or(Ok(paths), Err)
    }

    /// The session's own files. If it is a subagent, `parent` is its ancestor and that one's name.
    fn targets(
        &self,
        parent: Option<(&Self, &str)>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<Target<'_>>> {
        let mut targets = Vec::new();
        for file in self.sources.current() {
            let name = self.name_of(file, parent)?;
            targets.push(Target { session: self, name, content: Content::Transcript(file) });
        }
        let Some(name) = targets.first().map(|newest| newest.name.clone()) else {
            return Ok(targets);
        };
        for (in_folder, blob) in &self.sources.side_files {
            if self.reader.blob_len(&blob.hash)?.is_none() {
                reporter.warn(Warning::BlobMissing { hash: blob.hash });
                continue;
            }
            let (name, content) = (layout::side_name(&name, in_folder), Content::Blob(blob.hash));
            targets.push(Target { session: self, name, content });
        }
        Ok(targets)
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

/// Where the file with this name goes. No part of the path below `dir` is a symbolic link.
fn path_in(dir: &Path, name: &str) -> Result<PathBuf> {
    let parts: Vec<_> = Path::new(name).components().collect();
    if parts.is_empty() || parts.iter().any(|part| !matches!(part, Component::Normal(_))) {
        return Err(Error::InTheWay { path: name.into(), why: "would lie outside the folder" });
    }
    let whole = dir
        .canonicalize()
        .or_else(|_| std::path::absolute(dir))
        .map_err(|source| write_error(dir, source))?;
    let is_there = |count: &usize| {
        let start = PathBuf::from_iter(&parts[..*count]);
        whole.ends_with(&start) || dir.ends_with(&start)
    };
    let mut path = dir.to_owned();
    for part in &parts[(1..parts.len()).rfind(is_there).unwrap_or(0)..] {
        path.push(part);
        if path.is_symlink() {
            return Err(Error::InTheWay {
                path,
                why: "is a symbolic link, which could lead out of the folder",
            });
        }
    }
    Ok(path)
}

fn write_error(path: &Path, source: io::Error) -> Error {
    Error::Write { path: path.to_owned(), source }
}

impl Target<'_> {
    /// Hands the content to `write`, piece by piece.
    fn pieces(
        &self,
        reporter: &mut Reporter<'_>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Export { reader, sources, .. } = self.session;
        match &self.content {
            Content::Transcript(file) => {
                self.session.lines_of(*file, reporter, |line| {
                    write(line.bytes)?;
                    write(if line.has_newline { b"\n" } else { b"" })
                })?;
                match &sources.files[*file].rest {
                    Some(rest) => write(&blob_or_nothing(reader, &rest.hash, reporter)?),
                    None => Ok(()),
                }
            }
            Content::Blob(hash) => {
                let (mut blob, mut chunk) = (reader.open_blob(hash)?, vec![0; 64 << 10]);
                loop {
                    match blob.read(&mut chunk).map_err(|error| BlobError::Input(error.into()))? {
                        0 => return Ok(()),
                        count => write(&chunk[..count])?,
                    }
                }
            }
        }
    }

    /// Whether `path` has the content already. It fails if that has anything else.
    fn is_at(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<bool> {
        let different =
            || Error::InTheWay { path: path.to_owned(), why: "is there already, and differs" };
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(write_error(path, error)),
            Ok(file) if !file.is_file() => return Err(different()),
            Ok(_) => {}
        }
        let mut file = BufReader::new(File::open(path).map_err(|error| Error::read(path, error))?);
        let mut next = |count: usize| {
            let mut bytes = Vec::with_capacity(count);
            let read = file.by_ref().take(count as u64).read_to_end(&mut bytes);
            read.map(|_| bytes).map_err(|error| Error::read(path, error))
        };
        self.pieces(
            reporter,
            |piece| if next(piece.len())? == piece { Ok(()) } else { Err(different()) },
        )?;
        if next(1)?.is_empty() { Ok(true) } else { Err(different()) }
    }

    fn create(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<()> {
        let (folder, failed) = (path.parent().unwrap_or(path), |source| write_error(path, source));
        let new_folders = folder.ancestors().take_while(|it| fs::metadata(it).is_err()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
        let mut file = BufWriter::with_capacity(
            1 << 18,
            tempfile::NamedTempFile::new_in(folder).map_err(failed)?,
        );
        self.pieces(reporter, |piece| file.write_all(piece).map_err(failed))?;
        let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
        file.as_file().sync_all().map_err(failed)?;
        match file.persist_noclobber(path) {
            Ok(_) => {}
            Err(_) if self.is_at(path, reporter)? => {}
            Err(error) => return Err(failed(error.error)),
        }
        for folder in folder.ancestors().take(new_folders + 1) {
            File::open(Path::new(".").join(folder)).and_then(|it| it.sync_all()).map_err(failed)?;
        }
        Ok(())
    }
}
