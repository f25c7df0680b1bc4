//! `HEAD`: how far the journal is known to be durable. It may lag the segments, never lead them.

use std::collections::BTreeMap;

use journal_core::{Digest, Json, JsonBuf, Offset};

use crate::Result;
use crate::position::Position;
use crate::session_dir::{HEAD, Permissions, SessionDir};

/// A `HEAD` as it is stored, unknown keys included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HeadFile(JsonBuf);

impl HeadFile {
    pub fn read(session: &SessionDir) -> Result<Option<Self>> {
        Ok(session.sidecar(HEAD)?.map(Self))
    }

    pub fn write(&self, session: &SessionDir, permissions: Permissions) -> Result<()> {
        session.replace(&session.join(HEAD), self.0.text().as_bytes(), permissions)
    }

    /// The `HEAD` for a journal that is durable up to `at`, with the unknown keys of `old`.
    pub fn at(at: &Position, cap: u64, schema_version: &JsonBuf, old: Option<&Self>) -> Self {
        let old = old.into_iter().flat_map(|old| old.0.as_json().members());
        let mut keys: BTreeMap<_, JsonBuf> = old.map(|(key, value)| (key, value.into())).collect();
        keys.insert("offset".into(), at.offset.into());
        keys.insert("segment".into(), at.segment.into());
        keys.insert("segment_cap".into(), cap.into());
        keys.insert("schema_version".into(), schema_version.clone());
        keys.extend(at.hash.map(|hash| ("tip_hash".into(), hash.as_str().into())));
        Self(JsonBuf::object(keys))
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.0.as_json().get(key)?.as_u64()
    }

    pub fn offset(&self) -> Option<Offset> {
        self.number("offset").map(Offset::new)
    }

    pub fn segment(&self) -> Option<u32> {
        self.number("segment")?.try_into().ok()
    }

    pub fn segment_cap(&self) -> Option<u64> {
        self.number("segment_cap").filter(|&cap| cap > 0)
    }

    /// Whether it is a journal's `HEAD`, and not some other program's.
    pub fn is_recognisable(&self) -> bool {
        self.offset().is_some() && self.segment().is_some()
    }

    /// Whether it has a `tip_hash` key, which only a chained journal's does.
    pub fn marks_chain(&self) -> bool {
        self.0.as_json().members().any(|(key, _)| key == "tip_hash")
    }

    /// Whether it pins a chain: it has an offset, and a string for a `tip_hash`.
    pub fn anchors(&self) -> bool {
        self.offset().is_some() && self.0.as_json().get("tip_hash").and_then(Json::as_str).is_some()
    }

    pub fn tip_hash(&self) -> Option<Digest> {
        Digest::from_hex(&self.0.as_json().get("tip_hash")?.as_str()?)
    }
}
