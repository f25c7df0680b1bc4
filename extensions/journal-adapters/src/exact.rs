//! Exact JSON: the spelling in which the adapters pass and store a framework's values.
//!
//! It is JSON whose objects keep their order. A lone surrogate is a `\u` escape, and no other character
//! beyond ASCII is escaped. A value that JSON lacks is an object whose only key is one of [`TAGS`].

use std::borrow::Cow;

use journal_core::{Json, JsonBuf};

/// Marks a float that is not finite, which is spelled as Python spells it.
pub const FLOAT_TAG: &str = "$float";
/// Marks bytes, which are spelled in base64.
pub const BYTES_TAG: &str = "$bytes";
/// Marks a tuple, which is spelled as a list.
pub const TUPLE_TAG: &str = "$tuple";
/// Marks a dict that is spelled as a list of pairs, because one of its keys is not a string, or because
/// the dict would look like a tagged value.
pub const DICT_TAG: &str = "$dict";
/// Every tag.
pub const TAGS: [&str; 4] = [FLOAT_TAG, BYTES_TAG, TUPLE_TAG, DICT_TAG];

/// Checks that `text` is one JSON value. Unlike [`JsonBuf::parse`], it changes nothing, and it accepts lone
/// surrogates and any depth.
pub(crate) fn parse(text: &str) -> Option<JsonBuf> {
    serde_json::from_str(text).ok()
}

/// The text of a string, unless it has a lone surrogate. Any other value has none.
pub(crate) fn unicode_text(value: Json<'_>) -> Option<Cow<'_, str>> {
    let text = value.as_str()?;
    // Decoding replaces a lone surrogate, so the text would then be spelled differently.
    let is_whole =
        !text.contains(char::REPLACEMENT_CHARACTER) || JsonBuf::from(&*text).text() == value.text();
    is_whole.then_some(text)
}

/// The text of a string, with `replacement` for each lone surrogate. Any other value gives its JSON.
pub(crate) fn lossy_text(value: Json<'_>, replacement: &str) -> String {
    let (mut replaced, mut rest) = (String::new(), value.text());
    while let Some((before, after)) = rest.split_once('\\') {
        let unit =
            after.get(..5).and_then(|it| u32::from_str_radix(it.strip_prefix('u')?, 16).ok());
        let is_surrogate = unit.is_some_and(|unit| char::from_u32(unit).is_none());
        let (escape, after) =
            after.split_at_checked(if is_surrogate { 5 } else { 1 }).unwrap_or_default();
        match is_surrogate {
            true => replaced.extend([before, replacement]),
            false => replaced.extend([before, "\\", escape]),
        }
        rest = after;
    }
    replaced.push_str(rest);
    serde_json::from_str(&replaced).unwrap_or(replaced)
}

/// The text of `object`, with `value` for its member `key`. All else stays as it is spelled, and a member
/// that the object lacks is added at the end. It is `None` for a value that is not an object.
pub(crate) fn with_member(object: Json<'_>, key: &str, value: &str) -> Option<String> {
    let whole = object.text();
    if let Some(old) = member(object, key) {
        let start = old.text().as_ptr().addr() - whole.as_ptr().addr();
        return Some([&whole[..start], value, &whole[start + old.text().len()..]].concat());
    }
    let comma = if object.members().next().is_some() { "," } else { "" };
    Some(format!("{}{comma}{}:{value}}}", whole.strip_suffix('}')?, JsonBuf::from(key)))
}

/// Wraps exact JSON as a verbatim value, in which a record's own rules for JSON don't apply.
pub(crate) fn verbatim(text: &str) -> JsonBuf {
    JsonBuf::object([("$json", text)])
}

/// An object's member. Unlike [`Json::get`], it also gives one that is `null`.
pub(crate) fn member<'a>(object: Json<'a>, key: &str) -> Option<Json<'a>> {
    object.members().find_map(|(name, value)| (name == key).then_some(value))
}
