//! What a session says of the secrets that were taken out of its transcript, so that no import brings one back.
//!
//! It says only where something was taken out. It has neither the secret, nor a pattern, nor a hash.

use std::ops::BitOr;

use journal_core::{AgentEvent, Json, JsonBuf, Line};
use serde::{Deserialize, Serialize};

/// This key is `true` in `meta.json`, and in the payload of each source line and side file that was changed.
pub(super) const REDACTED: &str = "redacted";
/// This key is `true` in the same places if an import masks secrets, or has masked some there.
pub(super) const MASKED: &str = "masked";

/// How a session, or one of its source lines or side files, differs from its source on purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    /// Whether it was redacted after it had been stored. Nobody can do that again from the source, so a line or
    /// a side file with this flag is never read again.
    pub is_redacted: bool,
    /// Whether the built-in rules mask its secrets as it is imported.
    pub is_masked: bool,
}

impl Protection {
    /// Only [`is_redacted`](Self::is_redacted).
    pub const REDACTED: Self = Self { is_redacted: true, is_masked: false };
    /// Only [`is_masked`](Self::is_masked).
    pub const MASKED: Self = Self { is_redacted: false, is_masked: true };

    /// Reads the flags of a `meta.json`.
    pub fn of(object: Json<'_>) -> Self {
        let [is_masked, is_redacted] =
            object.pick([MASKED, REDACTED]).map(|it| it.and_then(Json::as_bool) == Some(true));
        Self { is_redacted, is_masked }
    }

    /// Reads the flags of a source line or of a side file.
    pub fn of_record(record: &Line<impl AsRef<str>>) -> Self {
        record.payload().map(Self::of).unwrap_or_default()
    }

    /// Gives these flags to the event of a source line or of a side file.
    pub fn add_to(self, event: AgentEvent) -> AgentEvent {
        self.members().fold(event, |event, (key, value)| event.with(key, value))
    }

    /// The members that say so in a `meta.json` or a payload.
    pub fn members(self) -> impl Iterator<Item = (&'static str, JsonBuf)> {
        let flags = [(MASKED, self.is_masked), (REDACTED, self.is_redacted)];
        flags.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| (key, true.into()))
    }

    /// Whether either flag is set.
    pub fn is_any(self) -> bool {
        self.is_redacted || self.is_masked
    }
}

impl BitOr for Protection {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            is_redacted: self.is_redacted || other.is_redacted,
            is_masked: self.is_masked || other.is_masked,
        }
    }
}
