//! The session's name for an id that a framework's user chose, which may be any text at all.

use journal_core::Digest;
use pyo3::prelude::*;
use pyo3::types::PyString;
use sha2::{Digest as _, Sha256};

use crate::error::Result;
use crate::json::encode_exact;

/// The most characters of an id that a name shows.
const MAX_SHOWN: usize = 48;
/// 128 bits, so that nobody can find an id that has another's name.
const HASH_DIGITS: usize = 32;

/// `prefix`, and then `id` if that is safe as it is. Any other id is shown as far as it can be, and
/// followed by `--` and its hash. So is every id that has a `scope`, which goes into the hash too.
///
/// No two ids share a name, even on a file system that ignores case. What is added to `prefix` has
/// no dot, so a dot can join a subagent's name to its parent's.
#[pyfunction]
#[pyo3(signature = (prefix, id, scope=None))]
pub fn session_name(
    prefix: &str,
    id: &Bound<'_, PyString>,
    scope: Option<&Bound<'_, PyString>>,
) -> Result<String> {
    let text = id.to_string_lossy();
    let is_safe = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "_-".contains(it);
    let is_plain = (1..=MAX_SHOWN).contains(&text.len()) && text.chars().all(is_safe);
    if is_plain && !text.contains("--") && scope.is_none() {
        return Ok(format!("{prefix}{text}"));
    }
    let mut hasher = Sha256::new();
    for part in scope.into_iter().chain([id]) {
        hasher.update(encode_exact(part)?);
    }
    let hash = Digest::from_bytes(hasher.finalize().into());
    let shown = text.chars().take(MAX_SHOWN).map(|it| it.to_ascii_lowercase());
    let shown: String = shown.map(|it| if is_safe(it) { it } else { '_' }).collect();
    Ok(format!("{prefix}{shown}--{}", &hash.as_str()[..HASH_DIGITS]))
}
