//! Changing `meta.json` after the session has been created.

use std::collections::BTreeMap;

use journal_core::JsonBuf;

use super::journal::Journal;
use crate::error::{Error, Result};
use crate::meta::Meta;
use crate::session_dir::META;

/// The keys of `meta.json` that decide how the session is read, and who may.
const FIXED_KEYS: [&str; 4] = ["chain", "created_at", "schema_version", "shared"];

impl Journal {
    /// Sets keys of `meta.json`, such as `title`, and leaves the others. The file is replaced whole,
    /// and is durable on return. No record changes. Of two calls at once, only one may take effect.
    ///
    /// # Errors
    ///
    /// `invalid_option` for `chain`, `created_at`, `schema_version` or `shared`, or if the file would
    /// pass 1 MiB; and if it can't be read or written.
    pub fn update_meta<'a>(
        &self,
        keys: impl IntoIterator<Item = (&'a str, JsonBuf)>,
    ) -> Result<()> {
        self.while_storing(|permissions| {
            let old = self.meta()?;
            let members = old.json().members().map(|(key, value)| (key, JsonBuf::from(value)));
            let mut members: BTreeMap<_, _> = members.collect();
            for (key, value) in keys {
                if FIXED_KEYS.contains(&key) {
                    return Err(Error::InvalidOption("that key of meta.json never changes"));
                }
                members.insert(key.into(), value);
            }
            let meta = Meta::checked(&JsonBuf::object(members))?;
            match self.outbox() {
                Some(outbox) => outbox.set_meta(meta),
                None => self.session.replace(
                    &self.session.join(META),
                    meta.json().text().as_bytes(),
                    permissions,
                )?,
            }
            Ok(())
        })
    }
}
