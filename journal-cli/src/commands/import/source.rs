//! A transcript that may still be growing, as its non-blank lines.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use journal_core::{ErrorKind, JsonBuf};

use crate::failure::{Failure, Result};
use crate::input::Input;

/// How much is read before anything is stored, to learn the format from.
const OPENING_BYTES: usize = 1 << 20;

/// A line that is not blank.
#[derive(Debug)]
pub struct SourceLine {
    /// Its number in the file, as an editor counts.
    pub number: u64,
    /// Its bytes, without a byte-order mark or a line ending.
    pub bytes: Vec<u8>,
}

impl SourceLine {
    /// The line as the tool that wrote it would read it: any JSON object, storable or not.
    pub fn object(&self) -> Option<JsonBuf> {
        let json: JsonBuf = serde_json::from_str(&String::from_utf8_lossy(&self.bytes)).ok()?;
        json.as_json().is_object().then_some(json)
    }
}

pub struct Source<'a> {
    input: Input,
    /// `None` for standard input.
    path: Option<PathBuf>,
    opening: VecDeque<SourceLine>,
    unfinished: Option<SourceLine>,
    ended: bool,
    bytes_read: &'a AtomicU64,
}

impl<'a> Source<'a> {
    /// Opens the file at `path` or, for none or `-`, standard input, and reads its opening.
    pub fn open(path: Option<&Path>, bytes_read: &'a AtomicU64) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let mut source = Self {
            input: Input::open(path)?,
            path: path.map(Path::to_owned),
            opening: VecDeque::new(),
            unfinished: None,
            ended: false,
            bytes_read,
        };
        let mut held = 0;
        while held < OPENING_BYTES
            && let Some(line) = source.read()?
        {
            held += line.bytes.len() + size_of::<SourceLine>();
            source.opening.push_back(line);
        }
        Ok(source)
    }

    /// The first lines. [`next`](Self::next) gives them too.
    pub fn opening(&self) -> &VecDeque<SourceLine> {
        &self.opening
    }

    /// A second pass, if there is more than the opening and the source can be read twice.
    pub fn again(&self) -> Result<Option<Self>> {
        let file = self.path.as_deref().filter(|path| !self.ended && path.is_file());
        file.map(|file| Self::open(Some(file), self.bytes_read)).transpose()
    }

    /// The half-written line that the source ended in.
    pub fn unfinished(&self) -> Option<&SourceLine> {
        self.unfinished.as_ref()
    }

    pub fn next(&mut self) -> Result<Option<SourceLine>> {
        self.opening.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    fn read(&mut self) -> Result<Option<SourceLine>> {
        // Once an end was seen, bytes that the tool writes later would be the middle of a line.
        while !self.ended {
            let line = self.input.next()?;
            self.ended = !line.as_ref().is_some_and(|line| line.whole.ends_with(b"\n"));
            let Some(line) = line.filter(|line| !line.bytes.is_empty()) else { continue };
            self.bytes_read.fetch_add(line.whole.len() as u64, Relaxed);
            let mut bytes = line.whole.to_vec();
            while bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            let line = SourceLine { number: line.number, bytes };
            // A whole object can't be the start of a longer one, so it needs no newline.
            if !self.ended || line.object().is_some() {
                return Ok(Some(line));
            }
            self.unfinished = Some(line);
        }
        Ok(None)
    }
}

pub fn too_large() -> Failure {
    Failure::new(
        ErrorKind::Invalid,
        "too_large",
        "it doesn't fit in the 64 MiB that a record may have; shorten it in a copy of the file, \
         and import that",
    )
}
