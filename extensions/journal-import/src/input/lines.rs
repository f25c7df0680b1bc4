//! A file or any reader, as numbered lines.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use journal_core::{BlobRef, MAX_RECORD_BYTES};

use super::unpack::{self, Unpacker};
use crate::error::{Error, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const BUFFER_BYTES: usize = 1 << 20;

/// Text to be read a line at a time. A line ends in `\n` and nothing else: U+2028 and its kin are
/// text. Byte-order marks are dropped, and the length of a line is limited.
pub struct Input<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    name: String,
    path: Option<PathBuf>,
    line: Vec<u8>,
    position: ReadPosition,
    is_unpacked: bool,
}

/// How far an input has been read.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(crate) struct ReadPosition {
    pub bytes: u64,
    pub lines: u64,
    /// The CRC-32 of those bytes.
    crc: u32,
}

impl ReadPosition {
    fn advance(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        (self.bytes, self.crc) = (self.bytes + bytes.len() as u64, hasher.finalize());
    }

    /// Whether the file at `path` still starts with the bytes that were read up to here.
    pub fn is_in(self, path: &Path) -> bool {
        let Ok(file) = File::open(path) else { return false };
        let mut start = BufReader::with_capacity(BUFFER_BYTES, file.take(self.bytes));
        let mut reached = Self::default();
        while let Ok(bytes @ [_, ..]) = start.fill_buf() {
            reached.advance(bytes);
            let count = bytes.len();
            start.consume(count);
        }
        (reached.bytes, reached.crc) == (self.bytes, self.crc)
    }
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

    /// Opens a file to go on from a position that an earlier reading reached.
    pub(crate) fn open_at(path: &Path, position: ReadPosition) -> Result<Self> {
        let mut file = File::open(path).map_err(|source| Error::read(path, source))?;
        file.seek(SeekFrom::Start(position.bytes)).map_err(|source| Error::read(path, source))?;
        let input = Self::from_reader(&path.display().to_string(), file);
        Ok(Self { path: Some(path.to_owned()), position, ..input })
    }

    /// Reads from `reader`, which needs no buffer of its own. Errors call it `name`.
    pub fn from_reader(name: &str, reader: impl Read + 'a) -> Self {
        Self {
            source: BufReader::with_capacity(BUFFER_BYTES, Box::new(reader)),
            name: name.to_owned(),
            path: None,
            line: Vec::new(),
            position: ReadPosition::default(),
            is_unpacked: false,
        }
    }

    /// The same input or, if it is compressed with zstd, what that holds.
    pub(crate) fn unpacked(mut self) -> Result<Self> {
        let start = self.source.fill_buf().map_err(|source| unpack::error(&self.name, source))?;
        if self.is_unpacked || self.position.bytes > 0 || !unpack::is_packed(start) {
            return Ok(self);
        }
        let unpacker =
            Unpacker::new(self.source).map_err(|source| unpack::error(&self.name, source))?;
        Ok(Self { path: self.path, is_unpacked: true, ..Self::from_reader(&self.name, unpacker) })
    }

    /// Like [`unpacked`](Self::unpacked), but it reads a compressed file through once, so that a file that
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
    pub(crate) fn position(&self) -> Option<ReadPosition> {
        (!self.is_unpacked).then_some(self.position)
    }

    /// The path of the input, if it is a regular file.
    pub(crate) fn regular_file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.is_file())
    }

    /// The next `count` bytes, or fewer at the end.
    pub(crate) fn next_bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count);
        let read = self.source.by_ref().take(count as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|source| unpack::error(&self.name, source))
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
        self.line.clear();
        if !self.read_line_up_to(MAX_RECORD_BYTES)? {
            return Err(Error::LineTooLong { line: self.position.lines + 1 });
        }
        Ok(self.finish_line())
    }

    /// Like [`next_line`](Self::next_line), for a transcript, whose lines may be as long as a blob.
    pub(crate) fn next_long_line(&mut self) -> Result<Option<InputLine<'_>>> {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES);
        if !self.read_line_up_to(MAX_RECORD_BYTES)? {
            let line = self.position.lines + 1;
            // An input with no newline in sight is no transcript, and must not fill the memory.
            if line == 1 && !self.has_early_newline() {
                return Err(Error::LineTooLong { line });
            }
            if !self.read_line_up_to(BlobRef::MAX_BYTES as usize)? {
                return Err(Error::LineTooLongForBlob { line });
            }
        }
        Ok(self.finish_line())
    }

    /// Whether the input is a file whose first line ends within the size of a blob.
    fn has_early_newline(&self) -> bool {
        let again = self.regular_file().and_then(|path| Self::open(path).ok()?.unpacked().ok());
        let Some(mut start) = again.map(|it| it.source.take(BlobRef::MAX_BYTES)) else {
            return false;
        };
        while let Ok(bytes @ [_, ..]) = start.fill_buf() {
            if memchr::memchr(b'\n', bytes).is_some() {
                return true;
            }
            let count = bytes.len();
            start.consume(count);
        }
        false
    }

    /// Reads on in the current line. Returns whether that ends within `max_bytes`.
    fn read_line_up_to(&mut self, max_bytes: usize) -> Result<bool> {
        let limit = max_bytes + BYTE_ORDER_MARK.len() + b"\r\n".len();
        let mut rest = self.source.by_ref().take((limit - self.line.len()) as u64);
        let read = rest.read_until(b'\n', &mut self.line);
        read.map_err(|source| unpack::error(&self.name, source))?;
        Ok(self.line.len() < limit || self.line.ends_with(b"\n"))
    }

    fn finish_line(&mut self) -> Option<InputLine<'_>> {
        if self.line.is_empty() {
            return None;
        }
        self.position.advance(&self.line);
        self.position.lines += 1;
        // Files that were joined with `cat` have a mark at each seam.
        let bytes = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        Some(InputLine { number: self.position.lines, bytes })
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
