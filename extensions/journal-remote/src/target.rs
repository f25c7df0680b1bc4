//! Where one transfer goes, and what it may do there.

use std::collections::BTreeMap;

use journal_core::{JsonBuf, SessionId};
use journal_fs::{Access, Journal, Meta, Options};

use crate::error::{Result, Side};
use crate::session_copy::{COPY_OF, SessionCopy, meta_of};

/// The keys of `meta.json` that describe one copy, and that another copy's values must not change.
const OWN_KEYS: [&str; 7] =
    ["chain", COPY_OF, "created_at", "first_created_at", "replaced", "schema_version", "shared"];

#[derive(Clone, Debug)]
pub struct Target {
    /// The session's name on the side that receives.
    pub name: SessionId,
    pub receiver: Side,
    /// The remote's URL, for errors.
    pub url: String,
    /// Whether a replacement may take the place of an older version.
    pub may_replace: bool,
    /// Whether a name that was removed on purpose may be used again.
    pub may_revive: bool,
}

impl Target {
    pub fn named(&self, name: &SessionId) -> Self {
        Self { name: name.clone(), ..self.clone() }
    }

    /// The `meta.json` that the receiver's copy of `source` gets. Under another name, it says whose copy it is.
    pub fn meta_for(&self, source: &dyn SessionCopy) -> Result<Meta> {
        let meta = source.meta()?;
        if self.name == *source.id() || source.copy_of()?.is_some() {
            return Ok(meta.clone());
        }
        let mut members = BTreeMap::from_iter(
            meta.json().members().map(|(key, value)| (key, JsonBuf::from(value))),
        );
        members.insert(COPY_OF.into(), source.id().as_str().into());
        meta_of(&JsonBuf::object(members))
    }
}

/// The options for a new version of the session that has `old` for its `meta.json`. A shared one stays shared.
pub fn keeping_access(options: Options, old: &Meta) -> Options {
    if old.shared() { options.access(Access::Shared) } else { options }
}

/// Gives a session that takes new records the values that the sender's `meta.json` has by now. An import keeps its
/// title there, and notes on the lines that it has stored.
pub fn update_meta(journal: &Journal, senders: &Meta) -> Result<()> {
    let Ok(ours) = journal.meta() else { return Ok(()) };
    let mut changed = Vec::from_iter(senders.json().members());
    changed.retain(|(key, value)| {
        !OWN_KEYS.contains(&&**key)
            && value.text() != "null"
            && ours.json().get(key).is_none_or(|it| it.text() != value.text())
    });
    if !changed.is_empty() {
        journal.update_meta(changed.iter().map(|(key, value)| (&**key, JsonBuf::from(*value))))?;
    }
    Ok(())
}
