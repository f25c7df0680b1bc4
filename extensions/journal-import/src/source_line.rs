//! The `source_line` record, which keeps one line of a transcript with nothing lost.

use std::borrow::Cow;
use std::fmt::Write;

use journal_core::json::{JsonError, Normalizer, Problem};
use journal_core::{Json, JsonBuf, Line, MAX_RECORD_DEPTH};

/// How deep a line may nest. The record and its payload take two levels.
const LINE_DEPTH: usize = MAX_RECORD_DEPTH - 2;

/// Snapshots nest at most 64 deep, and folds put a call's arguments some levels down in them.
const ARGUMENTS_DEPTH: usize = 48;

/// A source line in the form in which it is stored.
#[derive(Debug)]
pub(crate) enum StoredLine {
    /// An object whose every value a record holds intact.
    Json(JsonBuf),
    /// Any other line, and what is wrong with it.
    Text(String, Problem),
    /// A line that is not UTF-8, with `%` and each stray byte written as `%XX`.
    Escaped(String),
}

impl StoredLine {
    pub fn new(bytes: &[u8]) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { return Self::Escaped(escape(bytes)) };
        let problem = match exact(LINE_DEPTH).run(text) {
            Ok(normal) if normal.replaced_surrogates => Problem::LoneSurrogate,
            Ok(normal) if normal.json.as_json().is_object() => return Self::Json(normal.json),
            Ok(_) => Problem::NotObject,
            Err(JsonError { problem, .. }) => problem,
        };
        Self::Text(text.to_owned(), problem)
    }

    /// Why the line is not kept as JSON.
    pub fn problem(&self) -> Option<Problem> {
        match self {
            Self::Json(_) => None,
            Self::Text(_, problem) => Some(*problem),
            Self::Escaped(_) => Some(Problem::NotUtf8),
        }
    }

    /// The payload's one field. Its value is spelled as it will be stored, chained or not.
    pub fn into_field(self) -> (&'static str, JsonBuf) {
        match self {
            Self::Json(json) => ("json", json),
            Self::Text(text, _) => ("text", text.into()),
            Self::Escaped(text) => ("escaped", text.into()),
        }
    }
}

/// A line of an imported transcript, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExportedLine<'a> {
    /// A line that was stored as a value. It has the same values, with its keys sorted.
    Json(Json<'a>),
    /// Any other line, byte for byte. It may not be UTF-8.
    Bytes(Vec<u8>),
}

impl<'a> ExportedLine<'a> {
    /// The line, as it would be written to a file.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Json(json) => json.text().as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    pub(crate) fn from_payload(payload: Json<'a>) -> Option<Self> {
        match payload.pick(["json", "text", "escaped"]) {
            [Some(json), ..] => Some(Self::Json(json)),
            [_, Some(text), _] => Some(Self::Bytes(text.as_str()?.into_owned().into_bytes())),
            [.., escaped] => Some(Self::Bytes(unescape(&escaped?.as_str()?))),
        }
    }
}

/// The `provenance` of every record that an import writes.
#[derive(Debug)]
pub(crate) struct Provenance<'a> {
    pub format: Cow<'a, str>,
    /// The line that the record came with. Blank lines don't count, so that they change no hash.
    pub line: u64,
}

impl<'a> Provenance<'a> {
    pub fn of(record: &'a Line<impl AsRef<str>>) -> Option<Self> {
        let [format, line] = record.json().get("provenance")?.pick(["format", "line"]);
        Some(Self { format: format?.as_str()?, line: line?.as_u64()? })
    }

    pub fn to_json(&self) -> JsonBuf {
        JsonBuf::object([("format", JsonBuf::from(&*self.format)), ("line", self.line.into())])
    }
}

/// A call's arguments as a value or, if a record or a snapshot can't hold that, as their text.
pub(crate) fn storable_arguments(text: &str) -> JsonBuf {
    exact(ARGUMENTS_DEPTH).run(text).map_or_else(|_| text.into(), |normal| normal.json)
}

/// Spells floats as a chain does, and refuses one that a chain would round.
fn exact(max_depth: usize) -> Normalizer {
    Normalizer::new(max_depth).floats(|float, out| {
        let spelled = journal_chain::canonical(float).map_err(|error| error.problem)?;
        // Both name the same double, so equal digits mean equal numbers.
        if digits(float) != digits(&spelled) {
            return Err(Problem::FloatTooPrecise);
        }
        out.push_str(&spelled);
        Ok(())
    })
}

/// The significant digits of a float.
fn digits(float: &str) -> String {
    let mantissa = float.split(['e', 'E']).next().unwrap_or(float);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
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
