//! Values that are stored as their exact text.
//!
//! A stored object has its keys sorted and its floats respelled. A request that is rebuilt from it
//! differs from the one that was sent, which misses a provider's prompt cache. So a value can be
//! stored as `{"$json":"<its text>"}`, with no other key. No marker counts inside that text.

use std::borrow::Cow;

use super::cursor::VERBATIM_KEY;
use super::{Cursor, Json, JsonBuf, JsonError, Normalizer};
use crate::MAX_RECORD_DEPTH;

impl JsonBuf {
    /// Wraps JSON text so that it comes back byte for byte, from [`Json::exact_text`]. It fails if
    /// `text` is not one JSON value that a record could hold.
    ///
    /// ```
    /// use journal_core::JsonBuf;
    ///
    /// let sent = r#"{"path": "a.rs", "lines": 1e3}"#;
    /// assert_eq!(JsonBuf::verbatim(sent)?.as_json().exact_text(), sent);
    /// assert_eq!(JsonBuf::parse(sent)?.as_json().exact_text(), r#"{"lines":1e3,"path":"a.rs"}"#);
    /// # Ok::<(), journal_core::json::JsonError>(())
    /// ```
    pub fn verbatim(text: &str) -> Result<Self, JsonError> {
        Normalizer::new(MAX_RECORD_DEPTH).keep_order().run(text)?;
        Ok(Self::object([(VERBATIM_KEY, text)]))
    }
}

impl<'a> Json<'a> {
    /// The text inside, if this is a [verbatim](JsonBuf::verbatim) value. Anyone can append the
    /// wrapper, so the text need not be JSON.
    pub fn as_verbatim(self) -> Option<Cow<'a, str>> {
        let mut cursor = Cursor::new(self);
        (self.is_object() && cursor.step().is_some()).then(|| cursor.take_verbatim()?.as_str())?
    }

    /// The JSON text that this value stands for: what is inside a [verbatim](JsonBuf::verbatim)
    /// value, else its own.
    pub fn exact_text(self) -> Cow<'a, str> {
        self.as_verbatim().unwrap_or(Cow::Borrowed(self.text()))
    }

    /// The value inside a [verbatim](JsonBuf::verbatim) one, to look into, with its keys in their
    /// order. It is `None` for any other value, and if the text is not JSON.
    pub fn unwrap_verbatim(self) -> Option<JsonBuf> {
        let inside = Normalizer::new(MAX_RECORD_DEPTH).keep_order().run(&self.as_verbatim()?);
        Some(inside.ok()?.json)
    }
}
