//! Writing the small files beside a journal: `meta.json`, and caches.

use std::collections::BTreeMap;

use journal_core::JsonBuf;

use super::journal::Journal;
use crate::error::{Error, Result};
use crate::meta::Meta;
use crate::options::Options;
use crate::read::Reader;
use crate::session_dir::{CACHE_SUFFIX, Contents, META, Permissions};

/// The keys of `meta.json` that decide how the session is read, and who may.
const FIXED_KEYS: [&str; 4] = ["chain", "created_at", "schema_version", "shared"];

/// A larger cache is taken to be absent.
const MAX_CACHE_BYTES: usize = 64 << 20;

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
            self.session.replace(
                &self.session.join(META),
                meta.json().text().as_bytes(),
                permissions,
            )
        })
    }

    /// Stores the file `NAME.cache`, for something that can be worked out again. It is not synced,
    /// so a crash may leave anything in it, and no copy of the session takes it along.
    #[doc(hidden)]
    pub fn put_cache(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.while_storing(|permissions| self.write_cache(name, bytes, permissions))
    }
}

impl Reader {
    /// Like [`Journal::put_cache`], for a program that has no writer. It is the one call of a reader
    /// that writes. It takes no lock, so the content must tell which state of the journal it is of.
    #[doc(hidden)]
    pub fn put_cache_unlocked(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write_cache(name, bytes, Options::default().permissions(Some(&self.meta()?)))
    }

    fn write_cache(&self, name: &str, bytes: &[u8], permissions: Permissions) -> Result<()> {
        let path = self.session.join(&format!("{name}{CACHE_SUFFIX}"));
        let written = self.session.write_beside(&path, permissions, |file| {
            file.put(bytes, 0).map_err(|(error, _)| error)
        });
        written?.replace(&path)
    }

    /// What [`Journal::put_cache`] stored under this name, if it can be read.
    #[doc(hidden)]
    pub fn cache(&self, name: &str) -> Option<Vec<u8>> {
        let path = self.session.join(&format!("{name}{CACHE_SUFFIX}"));
        match self.session.read(&path, MAX_CACHE_BYTES) {
            Ok(Contents::Bytes(bytes)) => Some(bytes),
            _ => None,
        }
    }
}
