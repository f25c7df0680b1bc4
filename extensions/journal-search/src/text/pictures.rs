//! Finding the pictures in a text, so that nothing is looked for in them.

use std::ops::Range;

use journal_core::{Json, is_picture, picture_len};

const IMAGE_SUBTYPES: [&str; 11] =
    ["png", "jpeg", "jpg", "gif", "webp", "avif", "heic", "bmp", "tiff", "svg+xml", "x-icon"];

/// No picture's base64 is shorter, so most keys and values need no closer look.
const MIN_LEN: usize = 32;

/// Where each picture lies in `text`: all of it, a quoted part of it, or a `data:` URL in it.
pub(super) fn pictures(text: &str) -> impl Iterator<Item = Range<usize>> {
    let openers = memchr::memchr2_iter(b'"', b',', text.as_bytes());
    let starts = [0].into_iter().chain(openers.map(|at| at + 1));
    starts.take_while(|start| start + MIN_LEN <= text.len()).filter_map(|start| {
        let (before, rest) = text.split_at(start);
        let url = if before.ends_with(',') { Some(data_url_start(before)?) } else { None };
        let len = picture_len(rest, url.is_some())?;
        let is_closer = |next: char| next.is_whitespace() || "\"'\\)>".contains(next);
        let is_whole = rest[len..].chars().next().is_none_or(is_closer);
        is_whole.then(|| url.unwrap_or(start)..start + len)
    })
}

/// Whether this member of `object` is the `data` of a picture that the object labels as one, as a
/// model API's content block does.
#[inline]
pub(super) fn is_picture_member(object: Json<'_>, key: &str, value: Json<'_>) -> bool {
    let is_image = |label: Json<'_>| label.as_str().is_some_and(|it| it.starts_with("image/"));
    key == "data"
        && value.as_str().is_some_and(|data| is_picture(&data, true))
        && object.pick(["media_type", "mimeType", "mime_type"]).into_iter().flatten().any(is_image)
}

/// Where the `data:image/…;base64,` that `text` ends in starts.
fn data_url_start(text: &str) -> Option<usize> {
    let text = text.strip_suffix(";base64,")?;
    let strip = |subtype| text.strip_suffix(subtype)?.strip_suffix("data:image/");
    IMAGE_SUBTYPES.into_iter().find_map(strip).map(str::len)
}
