//! Finding a remote's session by the start of its UUID.
//!
//! Other ids are never completed, because a pull writes, and `run-1` must not come to mean `run-12`.

use journal_core::SessionId;

use crate::error::Result;
use crate::other_side::OtherSide;
use crate::session_copy::Slot;

/// An `x` stands for a hex digit.
const UUID: &str = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

/// The one session whose id is a UUID that begins with `start`, if there is any. It fails if there are several.
pub fn complete(remote: &dyn OtherSide, start: &SessionId) -> Result<Option<SessionId>> {
    if !starts_a_uuid(start.as_str()) || start.as_str().len() == UUID.len() {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for id in remote.names(start.as_str())? {
        let is_uuid = id.as_str().len() == UUID.len() && starts_a_uuid(id.as_str());
        if is_uuid && !matches!(remote.open(&id), Ok(Slot::Free | Slot::Removed)) {
            candidates.push(id);
        }
    }
    if candidates.len() > 1 {
        return Err(
            journal_fs::Error::AmbiguousPrefix { prefix: start.to_string(), candidates }.into()
        );
    }
    Ok(candidates.pop())
}

fn starts_a_uuid(text: &str) -> bool {
    let fits = |(char, shape): (char, char)| {
        if shape == 'x' { char.is_ascii_hexdigit() } else { char == shape }
    };
    text.len() <= UUID.len() && text.chars().zip(UUID.chars()).all(fits)
}
