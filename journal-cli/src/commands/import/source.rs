//! A transcript that may still be growing, as its non-blank lines.
//!
//! Unlike [`Input`](crate::input::Input), this has to know whether a line was ended, and to keep
//! the spaces at the end of a bad one.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use journal_core::{JsonBuf, MAX_RECORD_BYTES};

use crate::failure::{Failure, Result};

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
    reader: BufReader<Box<dyn Read>>,
    /// `None` for standard input.
    path: Option<PathBuf>,
    opening: VecDeque<SourceLine>,
    unfinished: Option<SourceLine>,
    number: u64,
    ended: bool,
    bytes_read: &'a AtomicU64,
}

impl<'a> Source<'a> {
    /// Opens the file at `path` or, for none or `-`, standard input, and reads its opening.
    pub fn open(path: Option<&Path>, bytes_read: &'a AtomicU64) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let reader: Box<dyn Read> = match path {
            Some(file) => Box::new(File::open(file).map_err(|error| unreadable(path, &error))?),
            None => Box::new(io::stdin()),
        };
        let mut source = Self {
            reader: BufReader::with_capacity(64 << 10, reader),
            path: path.map(Path::to_owned),
            opening: VecDeque::new(),
            unfinished: None,
            number: 0,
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
            let mut bytes = Vec::new();
            let len = (&mut self.reader)
                .take(MAX_RECORD_BYTES as u64)
                .read_until(b'\n', &mut bytes)
                .map_err(|error| unreadable(self.path.as_deref(), &error))?;
            self.bytes_read.fetch_add(len as u64, Relaxed);
            self.number += 1;
            if len == MAX_RECORD_BYTES {
                return Err(too_large().at_line(self.number));
            }
            self.ended = !bytes.ends_with(b"\n");
            while bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            if bytes.starts_with("\u{feff}".as_bytes()) {
                bytes.drain(..'\u{feff}'.len_utf8());
            }
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            let line = SourceLine { number: self.number, bytes };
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
        "too_large",
        "it doesn't fit in the 64 MiB that a record may have; shorten it in a copy of the file, \
         and import that",
    )
}

fn unreadable(path: Option<&Path>, error: &io::Error) -> Failure {
    let name = path.map_or("standard input".into(), Path::to_string_lossy);
    Failure::io(&format!("could not read {name}"), error)
}
