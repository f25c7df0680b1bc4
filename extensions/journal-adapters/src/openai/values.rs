//! Putting a part of an item into an event, so that it comes back exactly and stays readable.
//!
//! | The value | In the event |
//! |---|---|
//! | A string | Itself |
//! | Anything else, and a string with a lone surrogate | A verbatim value, in [exact JSON](crate::exact) |
//! | Either, if it is large | A blob's reference, whose `media` tells the two apart |

use std::borrow::Cow;

use journal_core::{BlobRef, Json, JsonBuf};
use journal_fs::{Journal, Reader};

use crate::error::{Error, Result};
use crate::exact;

/// A longer text goes into a blob.
const MAX_INLINE_BYTES: usize = 1 << 20;
const STRING: &str = "text/plain";
const JSON: &str = "application/json";

/// What stands for `value` in an event. For a large value, this puts a blob.
pub fn pack(journal: &Journal, value: Json<'_>) -> Result<JsonBuf> {
    let put = |text: &str, media| Ok(journal.put_blob(text.as_bytes(), Some(media))?.into());
    match exact::unicode_text(value) {
        Some(text) if text.len() <= MAX_INLINE_BYTES => Ok(value.into()),
        // A search or a redaction may take a blob with a NUL for binary, and pass over it.
        Some(text) if !text.contains('\0') => put(&text, STRING),
        _ if value.text().len() > MAX_INLINE_BYTES => put(value.text(), JSON),
        _ => Ok(exact::verbatim(value.text())),
    }
}

/// The exact JSON of the value that `packed` stands for.
pub fn unpack<'a>(reader: &Reader, packed: Json<'a>) -> Result<Cow<'a, str>> {
    if packed.text().starts_with('"') {
        return Ok(packed.text().into());
    }
    if let Some(text) = packed.as_verbatim() {
        return Ok(text);
    }
    let foreign = || Error::damaged(reader.id(), "has a value that no adapter stored");
    let blob = BlobRef::from_json(packed).ok_or_else(foreign)?;
    let content = reader.read_blob(&blob.hash).map_err(Error::of_needed_blob)?;
    let text = String::from_utf8(content).map_err(|_| foreign())?;
    Ok(match blob.media.as_deref() {
        Some(STRING) => JsonBuf::from(text).into_text().into(),
        _ => text.into(),
    })
}

/// Whether `packed` stands for a value that is in a blob.
pub fn is_blob(packed: Json<'_>) -> bool {
    packed.text().starts_with(r#"{"$blob":"#)
}
