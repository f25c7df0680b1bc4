//! Telling a picture's base64 from text. Any short pattern occurs in it by chance.
//!
//! A label is not enough, or a secret could pass for a picture. The data must be base64 to its
//! end, and either start as a picture file does, or be labelled as a picture and be longer than
//! any key.

use std::ops::Range;

use crate::Json;

/// How PNG, JPEG, GIF and WebP files start, in base64.
const SIGNATURES: [&str; 4] = ["iVBORw0KGg", "/9j/", "R0lGOD", "UklGR"];

/// No picture file is shorter than this in base64.
const MIN_LEN: usize = 32;

/// The length from which labelled data needs no signature. A 4,096-bit RSA key is 3,200 long.
const MIN_LEN_WITHOUT_SIGNATURE: usize = 4096;

const IMAGE_SUBTYPES: [&str; 11] =
    ["png", "jpeg", "jpg", "gif", "webp", "avif", "heic", "bmp", "tiff", "svg+xml", "x-icon"];

/// Where each picture lies in `text`: all of it, a quoted part of it, or a `data:` URL in it.
pub(super) fn pictures(text: &str) -> impl Iterator<Item = Range<usize>> {
    let openers = memchr::memchr2_iter(b'"', b',', text.as_bytes());
    let starts = [0].into_iter().chain(openers.map(|at| at + 1));
    starts.take_while(|start| start + MIN_LEN <= text.len()).filter_map(|start| {
        let (before, rest) = text.split_at(start);
        let url = if before.ends_with(',') { Some(data_url_start(before)?) } else { None };
        let min_len = match SIGNATURES.iter().any(|signature| rest.starts_with(signature)) {
            true => MIN_LEN,
            false if url.is_some() => MIN_LEN_WITHOUT_SIGNATURE,
            false => return None,
        };
        let len = base64_len(rest);
        let is_closer = |next: char| next.is_whitespace() || "\"'\\)>".contains(next);
        let is_whole = rest[len..].chars().next().is_none_or(is_closer);
        (is_whole && len >= min_len).then(|| url.unwrap_or(start)..start + len)
    })
}

/// Whether all of `data` is a picture's base64, given whether something labels it as one.
pub fn is_picture(data: &str, is_labelled: bool) -> bool {
    let is_signed = SIGNATURES.iter().any(|signature| data.starts_with(signature));
    let is_long = data.len() >= if is_signed { MIN_LEN } else { MIN_LEN_WITHOUT_SIGNATURE };
    (is_signed || is_labelled) && is_long && base64_len(data) == data.len()
}

/// Whether this member of `object` is the `data` of a picture that the object labels as one, as a
/// model API's content block does.
pub fn is_picture_member(object: Json<'_>, key: &str, value: Json<'_>) -> bool {
    let is_image = |label: Json<'_>| label.as_str().is_some_and(|it| it.starts_with("image/"));
    key == "data"
        && value.text().len() >= MIN_LEN_WITHOUT_SIGNATURE
        && value.as_str().is_some_and(|data| base64_len(&data) == data.len())
        && object.pick(["media_type", "mimeType", "mime_type"]).into_iter().flatten().any(is_image)
}

/// Where the `data:image/…;base64,` that `text` ends in starts.
fn data_url_start(text: &str) -> Option<usize> {
    let text = text.strip_suffix(";base64,")?;
    let strip = |subtype| text.strip_suffix(subtype)?.strip_suffix("data:image/");
    IMAGE_SUBTYPES.into_iter().find_map(strip).map(str::len)
}

/// The length of the base64 that `text` starts with.
fn base64_len(text: &str) -> usize {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let digits = text.bytes().take_while(is_digit).count();
    digits + text.bytes().skip(digits).take(2).take_while(|&byte| byte == b'=').count()
}
