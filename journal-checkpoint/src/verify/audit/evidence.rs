//! The heads that were kept elsewhere, and reading a list of them.

use std::collections::BTreeMap;

use journal_core::{Digest, Head, Offset, SessionId};
use serde::Deserialize;

use crate::{Error, Result};

/// What a store's sessions held at earlier times. It comes from a [list](Self::from_list), or from the
/// history of a remote.
#[derive(Clone, Debug, Default)]
pub struct Evidence(pub(super) BTreeMap<SessionId, Kept>);

/// The evidence about one session.
#[derive(Clone, Debug, Default)]
pub(super) struct Kept {
    pub heads: Vec<Head>,
    /// The signs that the evidence itself has been changed.
    pub faults: Vec<String>,
}

/// A serialized [`Finding`](super::Finding).
#[derive(Deserialize)]
struct Row {
    session: String,
    offset: Option<Offset>,
    hash: Option<String>,
    error: Option<String>,
}

impl Evidence {
    /// Reads a list in which each line is a [`Finding`](super::Finding): either its
    /// [`list_line`](super::Finding::list_line) or its JSON. Blank lines, and lines that start with `#`, are
    /// passed over. A session may have many lines, so lists of several days can be joined.
    ///
    /// # Errors
    ///
    /// `invalid_list`, with the number of the first line that is anything else.
    pub fn from_list(list: &[u8]) -> Result<Self> {
        let mut evidence = Self::default();
        let list = list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(list);
        for (line, number) in list.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..) {
            if !line.is_empty() && !line.starts_with(b"#") {
                evidence.add_line(line).ok_or(Error::InvalidList(number))?;
            }
        }
        Ok(evidence)
    }

    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let line = str::from_utf8(line).ok()?;
        if !line.starts_with('{') {
            let (session, head) = line.split_once([' ', '\t'])?;
            self.add_head(session.parse().ok()?, head.parse().ok()?);
            return Some(());
        }
        let row: Row = serde_json::from_str(line).ok()?;
        // A session that was damaged when the list was made has no head to keep.
        let Some(hash) = row.hash else { return row.error.map(drop) };
        let head = Head { offset: row.offset?, hash: Digest::from_hex(&hash)? };
        self.add_head(row.session.parse().ok()?, head);
        Some(())
    }

    /// Adds a head that the session must still contain.
    pub fn add_head(&mut self, session: SessionId, head: Head) {
        self.0.entry(session).or_default().heads.push(head);
    }

    /// Adds a sign that the evidence about a session was itself changed, so that it can't vouch for that
    /// session. `fault` is a clause for a person, and becomes part of the finding's reason.
    pub fn add_fault(&mut self, session: SessionId, fault: impl Into<String>) {
        self.0.entry(session).or_default().faults.push(fault.into());
    }

    /// Whether there is any evidence about this session.
    pub fn knows(&self, session: &SessionId) -> bool {
        self.0.contains_key(session)
    }
}
