//! What was decided about a call that needs an approval.

use std::fmt;

use serde::Serialize;

pub(crate) const ALLOWING: &str = "accept accepted allow allow_always allow_once allowed approve approved \
    approved_for_session grant granted true yes";

pub(crate) const DENYING: &str = "abort aborted block blocked cancel canceled cancelled decline declined denied \
    deny disallow expired false no refused reject reject_always reject_once rejected timed_out timeout";

/// The answer to a request for approval. Only an explicit `Allow` lets a call start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The call may run.
    Allow,
    /// The call must not run.
    Deny,
}

impl Decision {
    /// What a word such as `approved` or `Rejected` means, if it is known to mean one of the two.
    pub fn from_word(word: &str) -> Option<Self> {
        let is_in = |words: &str| words.split(' ').any(|known| known.eq_ignore_ascii_case(word));
        match (is_in(ALLOWING), is_in(DENYING)) {
            (true, _) => Some(Self::Allow),
            (_, true) => Some(Self::Deny),
            _ => None,
        }
    }
}

/// `allow` or `deny`.
impl AsRef<str> for Decision {
    fn as_ref(&self) -> &str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_ref())
    }
}
