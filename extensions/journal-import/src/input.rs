//! A file or any reader, as numbered lines.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use journal_core::MAX_RECORD_BYTES;

use crate::error::{Error, Result};
use crate::unpack::{self, Unpacker};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const BUFFER_BYTES: usize = 1 << 20;

/// Text to be read a line at a time. A line ends in `\n` and nothing else: U+2028 and its kin are
/// text. Byte-order marks are dropped, and no line is held that a record couldn't hold.
pub struct Input<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    name: String,
    path: Option<PathBuf>,
    line: Vec<u8>,
    place: Place,
    is_unpacked: bool,
}

/// How far an input has been read.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    pub bytes: u64,
    pub lines: u64,
}

/// One line of an [`Input`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct InputLine<'a> {
    /// Its number, from 1.
    pub number: u64,
    /// Its bytes, with its newline if it has one.
    pub bytes: &'a [u8],
}

impl<'a> Input<'a> {
    /// Opens a file.
    ///
    /// # Errors
    ///
    /// [`Error::Read`] if it can't be opened, or is a directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        match File::open(path) {
            Ok(_) if path.is_dir() => {
                Err(Error::Read { name, source: io::ErrorKind::IsADirectory.into() })
            }
            Ok(file) => Ok(Self { path: Some(path.to_owned()), ..Self::from_reader(&name, file) }),
            Err(source) => Err(Error::Read { name, source }),
        }
    }

    /// Opens a file to go on from a place that an earlier reading reached.
    pub(crate) fn open_at(path: &Path, place: Place) -> Result<Self> {
        let mut file = File::open(path).map_err(|source| Error::read(path, source))?;
        file.seek(SeekFrom::Start(place.bytes)).map_err(|source| Error::read(path, source))?;
        let input = Self::from_reader(&path.display().to_string(), file);
        Ok(Self { path: Some(path.to_owned()), place, ..input })
    }

    /// Reads from `reader`, which needs no buffer of its own. Errors call it `name`.
    pub fn from_reader(name: &str, reader: impl Read + 'a) -> Self {
        Self {
            source: BufReader::with_capacity(BUFFER_BYTES, Box::new(reader)),
            name: name.to_owned(),
            path: None,
            line: Vec::new(),
            place: Place::default(),
            is_unpacked: false,
        }
    }

    /// The same input or, if it is compressed with zstd, what that holds.
    pub(crate) fn unpacked(mut self) -> Result<Self> {
        let start = self.source.fill_buf().map_err(|source| unpack::error(&self.name, source))?;
        if self.is_unpacked || self.place.bytes > 0 || !unpack::is_packed(start) {
            return Ok(self);
        }
        let unpacker =
            Unpacker::new(self.source).map_err(|source| unpack::error(&self.name, source))?;
        Ok(Self { path: self.path, is_unpacked: true, ..Self::from_reader(&self.name, unpacker) })
    }

    /// Like [`unpacked`](Self::unpacked), but it reads a compressed file through once, so that one that
    /// is cut short or too large is refused before any line is looked at.
    pub(crate) fn unpacked_and_checked(self) -> Result<Self> {
        let input = self.unpacked()?;
        if let Some(path) = input.regular_file().filter(|_| input.is_unpacked) {
            let copied = io::copy(&mut Self::open(path)?.unpacked()?.source, &mut io::sink());
            copied.map_err(|source| unpack::error(&input.name, source))?;
        }
        Ok(input)
    }

    /// How far the file has been read, unless it is compressed.
    pub(crate) fn place(&self) -> Option<Place> {
        (!self.is_unpacked).then_some(self.place)
    }

    /// The path of the input, if it is a regular file.
    pub(crate) fn regular_file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.is_file())
    }

    /// Whether the next line has arrived, so that reading it won't block.
    pub fn has_line(&self) -> bool {
        memchr::memchr(b'\n', self.source.buffer()).is_some()
    }

    /// The next line, or `None` at the end.
    ///
    /// # Errors
    ///
    /// [`Error::Read`], or [`Error::LineTooLong`] as soon as the line passes a record's limit.
    pub fn next_line(&mut self) -> Result<Option<InputLine<'_>>> {
        let limit = MAX_RECORD_BYTES + BYTE_ORDER_MARK.len() + b"\r\n".len();
        self.line.clear();
        let read = self.source.by_ref().take(limit as u64).read_until(b'\n', &mut self.line);
        let len = read.map_err(|source| unpack::error(&self.name, source))?;
        self.place.bytes += len as u64;
        self.place.lines += u64::from(len > 0);
        if len == limit && !self.line.ends_with(b"\n") {
            return Err(Error::LineTooLong { line: self.place.lines });
        }
        // Files that were joined with `cat` have a mark at each seam.
        let bytes = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        Ok((len > 0).then_some(InputLine { number: self.place.lines, bytes }))
    }

    /// The rest of the input as one document. If that is longer than `max_bytes`, it is cut a
    /// little past there.
    ///
    /// # Errors
    ///
    /// [`Error::Read`].
    pub fn into_document(self, max_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let limit = max_bytes.saturating_add(BYTE_ORDER_MARK.len() + 1) as u64;
        let read = self.source.take(limit).read_to_end(&mut bytes);
        read.map_err(|source| Error::Read { name: self.name, source })?;
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(bytes)
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("name", &self.name).finish_non_exhaustive()
    }
}
