//! Exact JSON: the spelling in which the adapters pass and store a framework's values.
//!
//! It is JSON whose objects keep their order. A lone surrogate is a `\u` escape, and no other character
//! beyond ASCII is escaped. A value that JSON lacks is an object whose only key is one of [`TAGS`].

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
