//! Session names.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// The longest file name that common file systems take.
const MAX_LEN: usize = 255;
const MAX_LISTED: usize = 10;

/// The name of a session, known to be safe as one directory name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct SessionId(String);

/// Text that can't name a session.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a session id: use 1 to {MAX_LEN} of the characters A-Z a-z 0-9 . _ - \
     (and neither \".\" nor \"..\")"
)]
pub struct InvalidSessionId(String);

impl SessionId {
    /// Checks `id`.
    pub fn new(id: &str) -> Result<Self, InvalidSessionId> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(id, "" | "." | "..") || id.len() > MAX_LEN || !id.bytes().all(allowed) {
            return Err(InvalidSessionId(id.chars().take(MAX_LEN + 1).collect()));
        }
        Ok(Self(id.to_owned()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Lists `ids` for a message, as in `a, b, c`. Past the tenth, it only says how many more there are.
    pub fn list_some(ids: &[Self]) -> String {
        let listed = ids.iter().take(MAX_LISTED).map(Self::as_str).collect::<Vec<_>>().join(", ");
        match ids.len().saturating_sub(MAX_LISTED) {
            0 => listed,
            more => format!("{listed} and {more} more"),
        }
    }
}

impl AsRef<str> for SessionId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionId {
    type Err = InvalidSessionId;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        Self::new(id)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
