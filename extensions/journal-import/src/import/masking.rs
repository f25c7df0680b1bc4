//! Masking secrets before they are stored.

use journal_core::SessionId;

use crate::error::{Error, Result};

/// Gives a line, a side file or a title without its secrets, or `None` if it has none. JSON must stay JSON.
/// `journal_redact::mask_bytes` is such a function.
pub type Masker = fn(&[u8]) -> Option<Vec<u8>>;

/// What an importer has been told about secrets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Masking {
    pub masker: Option<Masker>,
    /// Whether it masks in every session, and not only in those that ask for it.
    pub is_always: bool,
}

impl Masking {
    /// What to mask with in `session`, if anything. `is_asked` says whether the session asks for masking.
    pub fn in_session(self, session: &SessionId, is_asked: bool) -> Result<Option<Masker>> {
        let masker = || self.masker.ok_or_else(|| Error::NoMasker(session.clone()));
        (self.is_always || is_asked).then(masker).transpose()
    }
}

/// `text` without its secrets, if there is a `masker` and it finds any.
pub(crate) fn masked_text(masker: Option<Masker>, text: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&masker?(text.as_bytes())?).into_owned())
}
