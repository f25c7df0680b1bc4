//! Searching a blob that is text, a window at a time.

use std::io::Read;
use std::ops::ControlFlow::{self, Break, Continue};

use journal_core::{BlobRef, Digest, Offset};
use journal_fs::{Blob, BlobError, Reader};

use crate::excerpt::Excerpts;
use crate::query::Query;
use crate::{Hit, Matcher};

/// The label of a hit in a blob.
pub(crate) const BLOB: &str = "blob";

/// How much of a blob is read at a time.
const CHUNK_BYTES: u64 = 1 << 20;
/// How much of its end a window leaves to the next. A longer match may be missed where they meet.
const OVERLAP_BYTES: usize = 16 << 10;
/// How much a window keeps before the place where it takes over, for a hit to show.
const CONTEXT_BYTES: usize = 16 << 10;

/// Searches a blob, if it is there and is text: valid UTF-8. Its hits are at `offset`. `emit` is
/// also called with `None` before each window, so that it can stop a search that finds nothing.
pub(crate) fn search_blob(
    query: &Query,
    reader: &Reader,
    hash: &Digest,
    offset: Offset,
    emit: &mut dyn FnMut(Option<Hit>) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, BlobError> {
    let (matcher, excerpts) = (&query.matcher, query.excerpts(offset));
    let mut search = Search { matcher, hash, excerpts, from: 0, is_line_reported: false };
    let searched = if reader.blob_len(hash)?.is_none_or(|len| len <= CHUNK_BYTES) {
        let text = reader.read_blob_text(hash);
        text.map(|text| text.map_or(Continue(()), |text| search.window(&text, text.len(), emit)))
    } else {
        search.in_windows(reader, emit)
    };
    match searched {
        Err(BlobError::Missing { .. }) => Ok(Continue(())),
        searched => searched,
    }
}

struct Search<'a> {
    matcher: &'a Matcher,
    hash: &'a Digest,
    excerpts: Excerpts<'a>,
    /// Where in its text the next window takes over.
    from: usize,
    /// Whether the line at that place has had its hit.
    is_line_reported: bool,
}

impl Search<'_> {
    fn in_windows(
        &mut self,
        reader: &Reader,
        emit: &mut dyn FnMut(Option<Hit>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, BlobError> {
        // No hit may be given before all of it is known to be text.
        let mut chunks = Chunks::new(reader.open_blob(self.hash)?);
        while !chunks.is_over {
            if chunks.next()?.is_none() {
                return Ok(Continue(()));
            }
        }
        let (mut chunks, mut text) = (Chunks::new(reader.open_blob(self.hash)?), String::new());
        while let Some(chunk) = chunks.next()? {
            text += &chunk;
            if chunks.is_over {
                return Ok(self.window(&text, text.len(), emit));
            }
            let end = boundary(&text, text.len() - OVERLAP_BYTES);
            if self.window(&text, end, emit).is_break() {
                return Ok(Break(()));
            }
            let kept = boundary(&text, end - CONTEXT_BYTES);
            self.excerpts.forget_start(&text, kept);
            text.drain(..kept);
            self.from = end - kept;
        }
        Ok(Continue(()))
    }

    /// Reports the matches that start before `end`, and that no earlier window has dealt with.
    fn window(
        &mut self,
        text: &str,
        end: usize,
        emit: &mut dyn FnMut(Option<Hit>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        emit(None)?;
        let mut from = self.from;
        if self.is_line_reported {
            from = self.matcher.next_hit_from(text, &(from..from));
        }
        let matches = self.matcher.first_of_each_line(text);
        for (index, found) in matches.iter().enumerate() {
            if (from..end).contains(&found.start) {
                from = self.matcher.next_hit_from(text, found);
                let hit = self.excerpts.hit(text, found, matches.get(index + 1));
                let (label, field) = (BLOB.to_owned(), BlobRef::path_of(self.hash));
                emit(Some(Hit { label, field, ..hit }))?;
            }
        }
        self.is_line_reported = from > end;
        Continue(())
    }
}

/// The last start of a character at or before `at`.
fn boundary(text: &str, at: usize) -> usize {
    (0..=at).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
}

/// A blob's content, cut between characters.
struct Chunks {
    blob: Blob,
    /// The start of a character that the last read cut through.
    rest: Vec<u8>,
    is_over: bool,
}

impl Chunks {
    fn new(blob: Blob) -> Self {
        Self { blob, rest: Vec::new(), is_over: false }
    }

    /// The next chunk, or `None` if it is not text.
    fn next(&mut self) -> Result<Option<String>, BlobError> {
        let mut bytes = std::mem::take(&mut self.rest);
        let read = self.blob.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes);
        let count = read.map_err(|error| BlobError::Input(error.into()))?;
        self.is_over = (count as u64) < CHUNK_BYTES;
        if let Err(error) = str::from_utf8(&bytes)
            && error.error_len().is_none()
            && !self.is_over
        {
            self.rest = bytes.split_off(error.valid_up_to());
        }
        Ok(String::from_utf8(bytes).ok())
    }
}
