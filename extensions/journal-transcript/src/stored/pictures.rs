//! Taking the pictures out of a line, so that each is stored once, as a blob.
//!
//! The stored line has `$picture:N;` in place of the base64 of its picture number N. A parser is
//! shown `$blob:HASH:BYTES` there, which it can turn into a [`reference`].

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use journal_core::is_picture;
use journal_core::{BlobRef, Digest, JsonBuf};
use regex::Regex;
use sha2::{Digest as _, Sha256};

pub(super) const MARKER: &str = "$picture:";

/// What comes before a picture's base64: the start of a `data:` URL, or a key that the tools use.
/// A picture in the middle of a longer text is part of that text, and stays.
static OPENER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#""data:(image/[a-z.+-]+);base64,|"(?:data|base64|result)" ?: ?""#).ok()
});

/// A blob that is still to be stored, such as a picture that was taken out of a line.
#[derive(Debug)]
pub struct NewBlob {
    /// The reference by which records name it.
    pub blob: BlobRef,
    /// Its bytes.
    pub content: Vec<u8>,
}

impl NewBlob {
    /// Hashes `content`, which has this `media` type if that is known.
    pub fn new(content: Vec<u8>, media: Option<&str>) -> Self {
        Self { blob: BlobRef::new(digest(&content), content.len() as u64, media), content }
    }
}

/// The hash that a blob with this content has.
pub(super) fn digest(content: &[u8]) -> Digest {
    Digest::from_bytes(Sha256::digest(content).into())
}

/// `line` with markers in place of its pictures, and those pictures, each once. Only base64 that
/// encodes to the same text again is taken out.
pub(crate) fn take_out(line: &str) -> (Cow<'_, str>, Vec<NewBlob>) {
    let (mut marked, mut copied, mut pictures) = (String::new(), 0, Vec::<NewBlob>::new());
    let mut numbers = std::collections::HashMap::new();
    let mut has_label = None;
    for opener in OPENER.iter().flat_map(|opener| opener.captures_iter(line)) {
        let (start, media) = (opener.get_match().end(), opener.get(1).map(|it| it.as_str()));
        let Some((data, _)) = line[start..].split_once('"') else { break };
        let is_labelled =
            media.is_some() || *has_label.get_or_insert_with(|| line.contains("\"image/"));
        if !is_picture(data, is_labelled) {
            continue;
        }
        let Ok(content) = STANDARD.decode(data) else { continue };
        let picture = NewBlob::new(content, media);
        let number = *numbers.entry(picture.blob.hash).or_insert(pictures.len());
        if number == pictures.len() {
            pictures.push(picture);
        }
        marked.extend([&line[copied..start], MARKER, &number.to_string(), ";"]);
        copied = start + data.len();
    }
    // A line that spells a marker itself could not be put together again.
    if pictures.is_empty() || line.contains(MARKER) {
        return (line.into(), Vec::new());
    }
    ((marked + &line[copied..]).into(), pictures)
}

/// `marked` with what `fill` gives in place of each marker.
fn replace_markers<'a, E>(
    marked: &'a str,
    pictures: &[BlobRef],
    mut fill: impl FnMut(&BlobRef) -> Result<String, E>,
) -> Result<Cow<'a, str>, E> {
    if pictures.is_empty() {
        return Ok(marked.into());
    }
    let mut pieces = marked.split(MARKER);
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let named = piece.split_once(';');
        match named
            .and_then(|(number, rest)| Some((pictures.get(number.parse::<usize>().ok()?)?, rest)))
        {
            Some((picture, rest)) => line.extend([&fill(picture)?, rest]),
            // A redaction may have cut into a marker.
            None => line.extend([MARKER, piece]),
        }
    }
    Ok(line.into())
}

/// The line as its tool wrote it. `read` gives a picture's content.
pub(crate) fn put_back<'a, E>(
    marked: &'a str,
    pictures: &[BlobRef],
    mut read: impl FnMut(&Digest) -> Result<Vec<u8>, E>,
) -> Result<Cow<'a, str>, E> {
    replace_markers(marked, pictures, |picture| Ok(STANDARD.encode(read(&picture.hash)?)))
}

/// The line as a parser is shown it.
pub(crate) fn for_parser<'a>(marked: &'a str, pictures: &[BlobRef]) -> Cow<'a, str> {
    let Ok(line) = replace_markers::<std::convert::Infallible>(marked, pictures, |picture| {
        Ok(format!("$blob:{}:{}", picture.hash, picture.bytes.unwrap_or(0)))
    });
    line
}

/// The `$blob` value for a string of a parser's line that stands for a picture, bare or as a
/// `data:` URL. `media` is the type that the line gives beside it.
pub(crate) fn reference(text: &str, media: Option<&str>) -> Option<JsonBuf> {
    let url = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let (media, marker) = url.map_or((media, text), |(media, marker)| (Some(media), marker));
    let (hash, bytes) = marker.strip_prefix("$blob:")?.split_once(':')?;
    Some(BlobRef::new(Digest::from_hex(hash)?, bytes.parse().ok()?, media).into())
}
