//! The `source_line` record, which keeps one line of a transcript with nothing lost.

use std::borrow::Cow;
use std::fmt::Write;

use journal_core::json::Problem;
use journal_core::{AgentEvent, BlobRef, Digest, Json, JsonBuf, Line, MAX_RECORD_DEPTH, Record};

use super::json::{lenient_object, lossless, strict_object};
use super::pictures::{self, NewBlob, digest};

/// The number of the rules by which this version reads a line. It must be raised whenever the same lines
/// come to give other events. Each source line has the number that it was read by, in its [`Provenance`].
pub const READING: u64 = 3;

/// A longer line might not fit in a record once it is escaped.
const MAX_INLINE_BYTES: usize = 10 << 20;
/// What a record has room for, beside its own keys and a list of pictures.
const MAX_ESCAPED_BYTES: usize = 60 << 20;
/// The events of such a line leave out each string that is longer than this.
const MAX_KEPT_STRING_BYTES: usize = 64 << 10;

/// A line of a transcript, on its way into a session.
#[derive(Debug)]
pub struct NewLine<'a> {
    pub(crate) stored: StoredLine<'a>,
    /// The blobs that must be stored with it: its pictures, and the whole line if no record can hold it.
    pub blobs: Vec<NewBlob>,
    /// The line as a parser is shown it, if its tool could read it.
    pub object: Option<JsonBuf>,
    /// Why it is kept as text, if it is.
    pub problem: Option<Problem>,
}

impl<'a> NewLine<'a> {
    /// Takes the pictures out of a line, whatever its size.
    fn inline(bytes: &'a [u8]) -> Self {
        let problem = match journal_core::json::utf8(bytes) {
            Ok(text) => {
                let (marked, pictures) = pictures::take_out(text);
                let blobs: Vec<_> = pictures.iter().map(|picture| picture.blob.clone()).collect();
                match strict_object(&pictures::for_parser(&marked, &blobs)) {
                    Ok(object) => {
                        let stored = StoredLine::Exact(marked, blobs);
                        return Self {
                            stored,
                            blobs: pictures,
                            object: Some(object),
                            problem: None,
                        };
                    }
                    Err(problem) => problem,
                }
            }
            Err(_) => Problem::NotUtf8,
        };
        let (stored, object) = (StoredLine::Bytes(bytes.into()), lenient_object(bytes));
        Self { stored, blobs: Vec::new(), object, problem: Some(problem) }
    }

    /// Prepares a line, which has no newline. A line that no record could hold goes whole into a blob.
    pub fn new(bytes: &'a [u8]) -> Self {
        let line = Self::inline(bytes);
        let fits = match &line.stored {
            // Escaping at most doubles JSON text, whose control characters are escapes already.
            StoredLine::Exact(text, _) => {
                let escaped = || memchr::memchr3_iter(b'"', b'\\', b'\t', text.as_bytes()).count();
                text.len() <= MAX_INLINE_BYTES || text.len() + escaped() <= MAX_ESCAPED_BYTES
            }
            _ => bytes.len() <= MAX_INLINE_BYTES,
        };
        if fits {
            return line;
        }
        let whole = NewBlob::new(bytes.to_owned(), Some("application/json"));
        let object = line.object.filter(|_| line.problem.is_none());
        let object = object.map(|object| abridge(object.as_json()));
        let object = object.filter(|object| object.text().len() <= MAX_INLINE_BYTES);
        let stored = StoredLine::Large(whole.blob.clone(), object.clone());
        // Its events may name its pictures, so those are stored too.
        let blobs = line.blobs.into_iter().chain([whole]).collect();
        Self { stored, blobs, object, problem: line.problem }
    }
}

/// `value` with a note in place of each long string. No part of one is kept, since a redaction
/// could not find a secret that was cut in two.
fn abridge(value: Json<'_>) -> JsonBuf {
    match value.text().len() {
        ..=MAX_KEPT_STRING_BYTES => value.into(),
        _ if value.is_object() => {
            JsonBuf::object(value.members().map(|(key, it)| (key, abridge(it))))
        }
        _ if value.is_array() => value.elements().map(abridge).collect(),
        bytes => format!("[{bytes} bytes, kept in the blob of the source line]").into(),
    }
}

/// The payload of a `source_line`.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoredLine<'a> {
    /// A JSON object's own text, with markers for these pictures.
    Exact(Cow<'a, str>, Vec<BlobRef>),
    /// Any other line.
    Bytes(Cow<'a, [u8]>),
    /// An object with its keys sorted, as version 0.1.0 stored it.
    Sorted(Json<'a>),
    /// A line that is in a blob, and what a parser is shown of it.
    Large(BlobRef, Option<JsonBuf>),
}

impl<'a> StoredLine<'a> {
    /// Reads the payload of a `source_line` record. The result is `None` if it holds no line.
    pub fn of(record: &'a Line<impl AsRef<str>>) -> Option<Self> {
        let keys = ["blob", "line", "pictures", "json", "text", "escaped"];
        let [blob, fields @ ..] = record.payload()?.pick(keys);
        if let Some(blob) = blob.and_then(BlobRef::from_json) {
            return Some(Self::Large(blob, fields[0].and_then(Json::unwrap_verbatim)));
        }
        match fields {
            [Some(line), pictures, ..] => {
                let pictures = pictures.into_iter().flat_map(Json::elements);
                Some(Self::Exact(
                    line.exact_text(),
                    pictures.filter_map(BlobRef::from_json).collect(),
                ))
            }
            [_, _, Some(json), ..] => Some(Self::Sorted(json)),
            [.., Some(text), _] => {
                Some(Self::Bytes(text.as_str()?.into_owned().into_bytes().into()))
            }
            [.., escaped] => Some(Self::Bytes(unescape(&escaped?.as_str()?).into())),
        }
    }

    /// Makes this the payload of `event`.
    pub(crate) fn add_to(&self, event: AgentEvent) -> AgentEvent {
        match self {
            Self::Exact(text, pictures) => {
                // The text has been checked, so it needs no second pass by `JsonBuf::verbatim`.
                let event = event.with("line", JsonBuf::object([("$json", &**text)]));
                match pictures.is_empty() {
                    true => event,
                    false => event.with("pictures", JsonBuf::from_iter(pictures)),
                }
            }
            Self::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => event.with("text", text),
                Err(_) => event.with("escaped", escape(bytes)),
            },
            Self::Sorted(json) => event.with("json", *json),
            Self::Large(blob, abridged) => {
                let line = abridged.as_ref().map(|it| JsonBuf::object([("$json", it.text())]));
                event.with("blob", blob).with("line", line)
            }
        }
    }

    /// The line as a parser is shown it, if its tool could read it.
    pub fn object(&self) -> Option<JsonBuf> {
        match self {
            Self::Exact(text, blobs) => strict_object(&pictures::for_parser(text, blobs)).ok(),
            Self::Bytes(bytes) => lenient_object(bytes),
            Self::Sorted(json) => Some((*json).into()),
            Self::Large(_, abridged) => abridged.clone(),
        }
    }

    /// Whether this is the line with these bytes. The stored line may have its keys sorted, if version
    /// 0.1.0 stored it or if the export of such a session was imported.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        let is_text = |text: &str| match self {
            Self::Exact(stored, blobs) if blobs.is_empty() => stored == text,
            Self::Exact(stored, blobs) => {
                let (marked, pictures) = pictures::take_out(text);
                *stored == marked && pictures.iter().map(|picture| &picture.blob).eq(blobs)
            }
            Self::Bytes(stored) => **stored == *text.as_bytes(),
            Self::Sorted(json) => json.text() == text,
            Self::Large(blob, _) => blob.hash == digest(text.as_bytes()),
        };
        let Ok(text) = str::from_utf8(bytes) else {
            return match self {
                Self::Large(blob, _) => blob.hash == digest(bytes),
                _ => matches!(self, Self::Bytes(stored) if **stored == *bytes),
            };
        };
        is_text(text)
            || lossless(MAX_RECORD_DEPTH).run(text).is_ok_and(|it| is_text(it.json.text()))
    }

    /// The line as its tool wrote it. `read` gives a blob's content.
    ///
    /// # Errors
    ///
    /// The first error of `read`.
    pub fn bytes<E>(
        &self,
        mut read: impl FnMut(&Digest) -> Result<Vec<u8>, E>,
    ) -> Result<Cow<'_, [u8]>, E> {
        Ok(match self {
            Self::Exact(text, blobs) => match pictures::put_back(text, blobs, read)? {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            },
            Self::Bytes(bytes) => (**bytes).into(),
            Self::Sorted(json) => json.text().as_bytes().into(),
            Self::Large(blob, _) => read(&blob.hash)?.into(),
        })
    }
}

/// The `provenance` of a source line and of its events.
#[derive(Debug)]
pub struct Provenance<'a> {
    /// The name of the transcript's format.
    pub format: Cow<'a, str>,
    /// The line that the record came with, among the session's lines. Blank lines don't count, so
    /// that they change no hash.
    pub line: u64,
    /// The [`READING`] that gave the line's events. Only a source line has this, and the first release
    /// stored none.
    pub reading: Option<u64>,
}

impl<'a> Provenance<'a> {
    /// Reads a record's provenance. The result is `None` unless an import wrote the record for a line.
    pub fn of(record: &'a Line<impl AsRef<str>>) -> Option<Self> {
        let [format, line, reading] =
            record.json().get("provenance")?.pick(["format", "line", "reading"]);
        let reading = reading.and_then(Json::as_u64);
        Some(Self { format: format?.as_str()?, line: line?.as_u64()?, reading })
    }

    /// Whether this source line's stored events are the ones that this version would give.
    pub fn is_current_reading(&self) -> bool {
        self.reading == Some(READING)
    }

    pub(crate) fn to_json(&self) -> JsonBuf {
        let members = [("format", JsonBuf::from(&*self.format)), ("line", self.line.into())];
        JsonBuf::object(members.into_iter().chain(self.reading.map(|it| ("reading", it.into()))))
    }
}

/// Whether an import wrote this record to keep a line.
pub fn is_imported_line(record: &Record) -> bool {
    record.is_source_line() && Provenance::of(record).is_some()
}

fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('%', "%25"));
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}

fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2);
        let escape = escape.and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        // A redaction may have cut into an escape.
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    bytes
}
